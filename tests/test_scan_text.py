import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from votelab.scenes.scans import ScanOptions, read_points
from votelab.scenes.scans.formats import text
from votelab.utils.errors import InputError

RNG = np.random.default_rng(0)
XYZ, RGB = RNG.uniform(-3, 3, (300, 3)).round(4), RNG.integers(0, 256, (300, 3))
HEADER = "x,y,z,red,green,blue\n"


def rows(form="{x},{y},{z},{r},{g},{b}\n"):
    return "".join(
        form.format(i=i, x=x, y=y, z=z, r=r, g=g, b=b)
        for i, ((x, y, z), (r, g, b)) in enumerate(zip(XYZ, RGB, strict=True))
    )


def with_line(number, line, table=HEADER + rows()):
    lines = table.splitlines(keepends=True)
    return "".join([*lines[: number - 1], line + "\n", *lines[number - 1 :]])


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", 2000)

    def read(content, encoding="utf-8", name="scan.csv", **flags):
        (tmp_path / name).write_bytes(content.encode(encoding))
        return read_points(tmp_path / name, ScanOptions(**flags))

    return read


SAME = {
    "byte-order mark": "\ufeff" + rows(),
    "windows lines": (HEADER + rows()).replace("\n", "\r\n"),
    "old mac lines": (HEADER + rows()).replace("\n", "\r"),
    "semicolons, decimal commas": (HEADER + rows()).replace(",", ";").replace(".", ","),
    "blanks, decimal commas": rows().replace(",", "  ").replace(".", ","),
    "quoted decimal commas": rows('"{x}","{y}","{z}",{r},{g},{b}\n').replace(".", ","),
    "spaces after commas": (HEADER + rows()).replace(",", ", "),
    "titles": "sep=,\nRoom 12, floor 3\n\n" + HEADER.upper() + "\n" + rows() + "\n\n",
    "numbers above the header": "Day,2024,1,2,,\n" + HEADER + rows(),
    "a long preamble": "# made by a scanner\n" * 150 + HEADER + rows(),
    "prose": "# The points, as x y z and then their colours\n" + rows().replace(",", " "),
    "a row of units": HEADER + "m,m,m,,,\n" + rows(),
    "trailing separators": (HEADER + rows()).replace("\n", ",\n"),
    "an empty row": with_line(150, ",,,,,"),
    "the header again": with_line(150, HEADER.strip()),
    "a comment": with_line(150, "# 1 2 3"),
    "other order": "B,Z,name,Y,X,G,R\n" + rows("{b},{z},a b,{y},{x},{g},{r}\n"),
    "an index": "," + HEADER + rows("{i},{x},{y},{z},{r},{g},{b}\n"),
    "an index, no header": rows("{i},{x},{y},{z},{r},{g},{b}\n"),
    "survey names": "Northing,Easting,Elevation,r,g,b\n" + rows("{y},{x},{z},{r},{g},{b}\n"),
    "veloview": '"intensity","laser_id","Points_m_XYZ:0","Points_m_XYZ:1","Points_m_XYZ:2",r,g,b\n'
    + rows("{g},{b},{x},{y},{z},{r},{g},{b}\n"),
    "three unknown names": "Rechts,Hoch,Höhe,R,G,B\n" + rows(),
    "pixels, once named": "row column x y z r g b\n" + rows("7 {i} {x} {y} {z} {r} {g} {b}\n"),
    "normals first": rows("{x} {y} {z} -0.6 0 0.8 {r} {g} {b}\n"),
    "a control character": rows("{x} {y}\x10{z} {r} {g} {b}\n"),
    "typeset minus": rows().replace("-", "\u2212"),
}


@pytest.mark.parametrize("variant", SAME)
def test_a_table_as_people_save_it_reads_like_the_clean_one(read, variant):
    cloud = read(SAME[variant])
    assert np.array_equal(cloud.xyz, XYZ)
    np.testing.assert_allclose(cloud.colors, RGB / 255, atol=1e-7)


@pytest.mark.parametrize("cell", ["", "nan", "n/a", "#N/A", "#DIV/0!", "1.#QNAN"])
@pytest.mark.parametrize("line", [2, 200])
def test_a_missing_value_gives_a_point_that_is_not_finite(read, cell, line):
    xyz = read(with_line(line, f"{cell},1,2,0,0,0")).xyz
    assert np.isnan(xyz[line - 2, 0])
    assert np.array_equal(np.delete(xyz, line - 2, axis=0), XYZ)


def test_a_last_line_that_was_cut_off_is_not_a_point(read):
    xyz = read(rows() + "1.5,2.5,0.1").xyz
    assert np.array_equal(xyz[:-1], XYZ) and np.isnan(xyz[-1]).all()


def test_a_header_may_state_the_unit(read):
    assert read("X (mm) Y (mm) Z (mm)\n" + rows("{x} {y} {z}\n")).metres == 0.001


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (with_line(200, "about 1,2,3,0,0,0"), "line 200 has 'about 1'"),
        (with_line(200, "1,234.5,2,3,0,0,0"), "line 200 has 7 values"),
        (with_line(200, "1,2"), "line 200 has 2 values"),
        (rows("{x} m,{y},{z},{r},{g},{b}\n"), "line 1 has '0.8218 m'"),
        (HEADER + rows().replace(".", ","), "6 names, but its rows have 9"),
        ("x,y,r,g,b\n" + rows("{x},{y},{r},{g},{b}\n"), "has no z"),
        (rows("{r};2,{i:03};1,500\n"), "thousands or decimals"),
        (HEADER, "0 points"),
        (rows("7 {i} {x} {y} {z}\n"), "'7 0 0.8218 .* Name each column"),
        (rows("{i} 7 {x} {y} {z}\n"), "Name each column"),
        (rows("{g} {x} {y} {z}\n"), "Name each column"),
        ("time,u,v,w\n" + rows("{g}.25,{x},{y},{z}\n"), "time, u, v, w, .* Name each column"),
        ("# POINT3D_ID, X, Y, Z, R, G, B\n" + rows("{g} {x} {y} {z} 0 0 0\n"), "COLMAP .* PLY"),
        ("15\n20\n" + "0 0 1\n" * 4 + "0 0 0 1\n" * 4 + rows("{x} {y} {z} 0.5\n"), "PTX .* PLY"),
        (rows("1 {i:03},5;{y};{z};{r}\n").replace(".", ","), "line 1 has '1 000,5'"),
        (rows("1\xa0{i:03},5;{y};{z};{r}\n").replace(".", ","), "line 1 has '1.xa0000,5'"),
        (rows("1'{i:03}.5;{y};{z};{r}\n"), "line 1 has .1'000.5"),
    ],
    ids=range(17),
)
def test_an_ambiguous_table_is_refused_with_its_cause(read, content, cause):
    with pytest.raises(InputError, match=cause):
        read(content)


def test_whole_millimetres_may_come_before_normals(read):
    cloud = read(rows("{r} {g} {b} 0.48 -0.6 0.64\n"))
    assert np.array_equal(cloud.xyz, RGB)


@pytest.mark.parametrize("scans", [1, 2])
def test_a_pts_file_with_fewer_points_than_it_states_gives_a_warning(read, caplog, scans):
    table = rows("{x} {y} {z}\n")
    assert len(read(("300\n" + table) * scans, name="whole.pts").xyz) == 300 * scans
    assert not caplog.records
    read(("300\n" + table) * (scans - 1) + "600\n" + table, name="cut.pts")
    assert f"states {300 * scans + 300} points but holds {300 * scans}" in caplog.text


def test_too_many_lines_are_refused_before_any_is_parsed(read):
    with pytest.raises(InputError, match="too large"):
        read("not a point\n" * 2000, max_points=100)


def test_utf_16_is_named(read):
    with pytest.raises(InputError, match="UTF-8"):
        read(rows(), "utf-16")


@given(
    points=st.lists(st.tuples(*[st.floats(-1e7, 1e7)] * 3), min_size=1, max_size=20),
    separator=st.sampled_from([" ", "\t", ",", ", ", ";", "|"]),
    header=st.booleans(),
)
def test_any_coordinates_survive_exactly(tmp_path_factory, points, separator, header):
    path = tmp_path_factory.getbasetemp() / "exact.txt"
    lines = [separator.join(map(str, row)) for row in ["xyz"] * header + points]
    path.write_text("\n".join(lines))
    assert np.array_equal(read_points(path).xyz, points)


def table(*columns):
    return "".join(" ".join(map(str, row)) + "\n" for row in np.column_stack(columns).tolist())


STEADY, UNEVEN = np.arange(300) / 30, np.cumsum(RNG.exponential(0.1, 300))  # seconds


@pytest.mark.parametrize("times", [STEADY, RNG.permutation(UNEVEN)], ids=["steady", "shuffled"])
@pytest.mark.parametrize("ids", [(), (np.arange(300),)], ids=["first", "after an id"])
def test_a_column_of_dates_is_not_x(read, times, ids):
    cloud = read(table(*ids, 1_700_000_000 + times, XYZ, RGB))
    np.testing.assert_array_equal(cloud.xyz, XYZ)
    np.testing.assert_allclose(cloud.colors, RGB / 255, atol=1e-6)
    with pytest.raises(InputError, match="lack x, y or z"):
        read(table(*ids, 1_700_000_000 + times, XYZ[:, :2]))


@pytest.mark.parametrize(
    "columns",
    [
        (STEADY, XYZ / 4),
        (UNEVEN, XYZ),
        (UNEVEN, XYZ, RGB),
        (np.repeat(UNEVEN[::30], 30), (1000 * XYZ).round()),
        (400_000 + RNG.permutation(UNEVEN), XYZ, RGB[:, 0]),
    ],
    ids=["steady", "uneven", "coloured", "a frame at a time", "seconds of the week"],
)
def test_a_first_column_that_may_be_a_time_must_be_named(read, columns):
    with pytest.raises(InputError, match=r"more like a time .* Name each column"):
        read(table(*columns))


@pytest.mark.parametrize("offset", [0, (500_000, 5_000_000, 0), (5e8, 5e9, 0)], ids=str)
@pytest.mark.parametrize("rest", [RGB, RGB / 255, RGB[:, 0], XYZ / 3], ids=range(4))
def test_points_that_are_sorted_by_x_are_no_times(read, offset, rest):
    xyz = XYZ[XYZ[:, 0].argsort()] + offset
    np.testing.assert_array_equal(read(table(xyz, rest)).xyz, xyz)


def test_a_regular_grid_with_normals_has_no_times(read):
    xyz = np.c_[STEADY, XYZ[:, 1:]]
    normals = XYZ / np.linalg.norm(XYZ, axis=1, keepdims=True)
    np.testing.assert_array_equal(read(table(xyz, normals)).xyz, xyz)
