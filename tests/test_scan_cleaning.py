import numpy as np
import pytest
from scan_rooms import make_room

from votelab.scenes.scans import ScanOptions, load_scan
from votelab.utils.errors import InputError

XYZ, RGB = make_room(density=300)


def test_a_clean_room_comes_through_untouched(caplog):
    points = np.c_[XYZ, RGB]
    points.flags.writeable = False
    scan = load_scan(points)
    assert np.array_equal(scan.xyz, XYZ) and scan.xyz.dtype == np.float32
    assert (scan.transform, scan.non_finite, scan.strays, scan.thinned) == (None, 0, 0, 0)
    assert not caplog.records


@pytest.mark.parametrize("full", [1, 255, 65535])
def test_colours_of_any_depth_are_the_same(full):
    colors = load_scan(np.c_[XYZ, RGB / 255 * full]).colors
    np.testing.assert_allclose(colors, RGB / 255, rtol=0, atol=1e-7)


def test_normals_are_not_taken_for_colours():
    assert load_scan(np.c_[XYZ, RGB / 128 - 1]).colors is None


def test_bad_points_are_dropped_and_counted():
    bad = np.array([[np.nan, 0, 0], [0, np.inf, 0], [1e9, 0, 0], [0, 0, -3e38], [40, 40, 0]], "f4")
    scan = load_scan(np.insert(np.c_[XYZ, RGB], [0, 5, 5, 900, 9000], np.c_[bad, 0 * RGB[:5]], 0))
    assert np.array_equal(scan.xyz, XYZ) and (scan.non_finite, scan.strays) == (2, 3)
    assert np.array_equal(scan.colors, RGB / np.float32(255))


@pytest.mark.parametrize("unit", [1, 1000])
def test_floating_points_are_dropped_and_the_room_is_kept(unit):
    fog = np.random.default_rng(0).uniform((-4, -3.5, -1), (4, 3.5, 3.6), (len(XYZ) // 20, 3))
    points = np.r_[[[np.nan] * 3], XYZ, fog] * unit
    scan = load_scan(points, labelled=True)
    assert np.array_equal(scan.xyz, points[scan.rows])
    assert np.count_nonzero(scan.rows <= len(XYZ)) == len(XYZ)
    # Those within a hand's breadth or two of a surface stay.
    assert scan.floating > 0.7 * len(fog)


def test_a_sparse_surface_is_not_floating():
    wall = np.random.default_rng(0).uniform((5, -3, 0), (5.01, 3, 3), (300, 3))
    assert load_scan(np.r_[XYZ, wall]).rows is None


@pytest.mark.parametrize("labelled", [False, True])
@pytest.mark.parametrize("saved_as", [np.float32, np.float64])
def test_map_coordinates_that_were_rounded_to_float32_are_refused(labelled, saved_as):
    rounded = (XYZ + np.array([5e5, 5.4e6, 240])).astype(np.float32)
    with pytest.raises(InputError, match=r"its y .* precision is only 0\.5 m"):
        load_scan(rounded.astype(saved_as), labelled=labelled)


def test_float32_is_fine_enough_for_a_site_in_millimetres():
    site = (XYZ * 1000 + np.array([5e5, 5.4e6, 0])).astype(np.float32)
    np.testing.assert_allclose(load_scan(site).xyz, site / 1000, atol=1e-3)


def test_an_array_past_the_limit_is_refused():
    with pytest.raises(InputError, match="60,000,000"):
        load_scan(np.broadcast_to(XYZ[0], (60_000_000, 3)))


def test_missing_returns_at_the_origin_of_a_map_are_strays():
    moved = XYZ + np.array([5e5, 5e6, 0])
    scan = load_scan(np.r_[np.zeros((9000, 3)), moved])
    assert np.array_equal(scan.xyz, moved) and scan.strays == 9000


def test_a_far_room_is_not_a_stray():
    both = np.r_[XYZ, XYZ[:1000] + np.float32([60, 0, 0])]
    assert np.array_equal(load_scan(both).xyz, both)


def test_a_crowded_spot_is_thinned_and_the_rest_is_kept():
    spot = np.random.default_rng(0).uniform((0, 0, 0), (0.5, 0.5, 0.002), (200_000, 3))
    state = np.random.get_state()[1].copy()  # noqa: NPY002
    scan = load_scan(np.r_[XYZ, spot])
    in_spot = (np.abs(scan.xyz - (0.25, 0.25, 0)) < 0.3).all(axis=1)
    assert in_spot.mean() < 0.02 and (~in_spot).sum() > 0.95 * len(XYZ)
    assert scan.thinned == len(XYZ) + len(spot) - len(scan.xyz)
    assert np.array_equal(scan.xyz, load_scan(np.r_[XYZ, spot]).xyz)
    assert np.array_equal(np.random.get_state()[1], state)  # noqa: NPY002


def test_fewer_than_100_finite_points_are_refused_with_their_count():
    assert len(load_scan(XYZ[:100]).xyz) == 100
    with pytest.raises(InputError, match="has 99 finite points"):
        load_scan(np.r_[XYZ[:99], np.full((50, 3), np.nan)])


@pytest.mark.parametrize("array", [XYZ[:, :2], XYZ[0], XYZ.astype(str)])
def test_an_array_that_is_not_points_is_refused(array):
    with pytest.raises(InputError, match="shape"):
        load_scan(array)


UNIT_CUBE = np.random.default_rng(0).random((30_000, 3))
DEGENERATE = {
    "wall": UNIT_CUBE * (4, 0, 2.5),
    "rough wall": UNIT_CUBE * (0.02, 4, 2.5),
    "floor": UNIT_CUBE * (4, 4, 0),
    "line": UNIT_CUBE * (4, 0, 0),
    "one spot": UNIT_CUBE * 0,
    "2 cm ball": (UNIT_CUBE[:1000] - 0.5) * 0.02,
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", DEGENERATE)
@pytest.mark.parametrize("options", [ScanOptions(), ScanOptions(up="z", unit="m")])
def test_what_is_not_a_room_is_left_as_it_is(name, options):
    assert np.array_equal(load_scan(DEGENERATE[name], options).xyz, DEGENERATE[name])
