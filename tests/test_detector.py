"""`Detector`, as a library: what it takes, what it leaves alone, and scans of any size."""

import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from building import numbered
from commands import rooms_with

from votelab import synthetic
from votelab.engine import Detector, ScanOptions
from votelab.engine.inference.postprocessing import PostProcessing, detections
from votelab.engine.inference.threads import side_by_side
from votelab.models import Proposals
from votelab.pointnet2 import backend_name, use_backend
from votelab.scenes.labels.box_file import read_box_file
from votelab.scenes.scans import frame, load_scan
from votelab.scenes.tiles import split_into_tiles, storey_cuts
from votelab.utils.errors import InputError
from votelab.utils.fusion import fuse
from votelab.utils.metrics import pairwise_iou
from votelab.utils.nms import Suppression


@pytest.fixture(scope="module")
def detector():
    return Detector.load()


@pytest.fixture(scope="module")
def room():
    return synthetic.simulate_room(rooms_with("chair", 1, least=6)[0])


def assert_same(found, expected, shift=(0, 0, 0), tolerance=0.0):
    assert found.labels == expected.labels and len(found) > 3
    moved = expected.boxes + np.array([*shift, 0, 0, 0, 0])
    np.testing.assert_allclose(found.boxes, moved, atol=tolerance, rtol=0)


def share_found(found, room, name="chair"):
    truth = room.boxes[room.labels == synthetic.CLASSES.index(name)]
    ours = found.boxes[np.array(found.labels) == name]
    return (pairwise_iou(truth, ours).max(axis=1) > 0.25).mean()


def test_the_authors_detections_in_a_real_room_are_reproduced(samples):
    detector = Detector.load(samples / "trained/votenet_scannet.tar")
    detector.suppression = Suppression(shape="aabb")
    found = detector(load_scan(samples / "labelled/val/scene0609_02.ply").xyz[:40_000])
    expected = read_box_file(samples / "trained/scene0609_02.expected.json")
    gaps = abs(expected.boxes[:, None] - found.boxes).max(axis=2)
    nearest = gaps.argmin(axis=1)
    assert sorted(nearest) == list(range(34)) and len(found) == 34
    assert [found.labels[row] for row in nearest] == expected.labels
    np.testing.assert_allclose(found.scores[nearest], expected.scores, atol=1e-4)
    # Two proposals 1.2 cm apart tie within rounding, so either may be the one that is kept.
    *rest, worst = np.sort(gaps.min(axis=1))
    assert max(rest) < 1e-4 and worst < 0.013


def test_the_bundled_weights_find_the_chairs_and_tables_of_a_real_room(detector, samples):
    found = detector(samples / "labelled/val/scene0609_02.ply")
    truth = read_box_file(samples / "labelled/val/scene0609_02.json")
    right = pairwise_iou(truth.boxes, found.boxes) * np.equal.outer(truth.labels, found.labels)
    assert (right.max(axis=1) > 0.25).mean() >= 2 / 3


@pytest.mark.parametrize("conf_thresh", [0.1, 0.6])
def test_the_pass_that_confirms_a_pose_is_the_result(room, monkeypatch, conf_thresh):
    monkeypatch.setattr(frame, "is_plainly_upright", lambda axes: False)
    monkeypatch.setattr(frame, "FOR_STANDING", 100)  # so that its shape settles nothing
    detector, passes = Detector.load(), []
    detector.model.register_forward_hook(lambda *_: passes.append(1))
    scan = detector.read(room.xyz, ScanOptions())
    assert len(passes) == 1
    found = detector(room.xyz, conf_thresh=conf_thresh)
    assert len(passes) == 2
    assert_same(found, detector.detect(scan, conf_thresh))


def test_tiles_side_by_side_give_the_same_boxes_and_leave_the_threads_alone(detector, room):
    floor = np.concatenate([room.xyz + np.array([x, 0, 0]) for x in (0, 8)])
    before, found = torch.get_num_threads(), []
    try:
        for threads in (1, 2):
            torch.set_num_threads(threads)
            found.append(detector(floor, ScanOptions(up="z")))
            with ThreadPoolExecutor(1) as later:
                assert later.submit(torch.get_num_threads).result() == threads
            assert torch.get_num_threads() == threads
    finally:
        torch.set_num_threads(before)
    assert len(split_into_tiles(floor, 1)) > 1
    assert_same(*found)


def test_jobs_side_by_side_keep_the_callers_back_end(monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    monkeypatch.setattr(torch, "set_num_threads", lambda count: None)
    with use_backend("torch"):
        assert list(side_by_side(backend_name, [torch.device("cpu")] * 2)) == ["torch"] * 2


def test_arrays_tensors_files_and_lists_give_the_same_boxes(detector, room, tmp_path):
    np.save(tmp_path / "room.npy", room.xyz)
    tensor = torch.tensor(room.xyz, requires_grad=True)
    expected = detector(room.xyz)
    assert share_found(expected, room) >= 2 / 3
    for found in detector([tensor, tmp_path / "room.npy", str(tmp_path / "room.npy")]):
        assert_same(found, expected)


def test_inputs_random_state_and_threads_are_left_alone(room):
    def state():
        numpy_state = np.random.get_state()[1].tolist()  # noqa: NPY002
        return (
            random.getstate(),
            numpy_state,
            torch.get_rng_state().tolist(),
            torch.get_num_threads(),
        )

    before, xyz = state(), room.xyz.copy()
    Detector.load()(xyz, passes=2)
    assert state() == before and np.array_equal(xyz, room.xyz)


def test_threads_may_share_a_detector(detector, room):
    scans = [room.xyz[start:] for start in range(0, 800, 100)]
    with ThreadPoolExecutor(4) as pool:
        for found, expected in zip(pool.map(detector, scans), detector(scans), strict=True):
            assert_same(found, expected, tolerance=1e-4)


def test_a_room_in_map_coordinates_gives_the_same_boxes_moved(detector, room):
    shift = np.array([500_000, 5_000_000, 0.0])
    assert_same(detector(room.xyz + shift), detector(room.xyz), shift, 1e-3)


def test_non_finite_rows_and_a_far_stray_change_nothing(detector, room):
    spoilt = np.vstack([room.xyz, [[np.nan, 0, 0], [1e9, 0, 0], [0, np.inf, 0]]])
    assert_same(detector(spoilt), detector(room.xyz), tolerance=1e-3)


def test_a_bare_wall_has_no_boxes_and_a_few_points_are_refused(detector):
    wall = np.random.default_rng(0).random((20_000, 3)) * [4, 0.004, 2.5]
    for passes in (1, 2):
        assert detector(wall, passes=passes).boxes.shape == (0, 7)
    with pytest.raises(InputError, match="99"):
        detector(wall[:99])


def test_a_box_that_is_unsure_of_its_class_scores_less():
    boxes = torch.tensor([[[0.0, 0, 0, 1, 1, 1, 0], [5, 0, 0, 1, 1, 1, 0]]])
    objectness, classes = torch.tensor([[[1, 9.0], [2, 8]]]), torch.tensor([[[1, 1.0], [1, 3]]])
    proposals = Proposals(boxes[0], objectness[0].log(), classes[0].log())
    for by_class, scores in (False, [0.9, 0.8]), (True, [0.6]):
        protocol = PostProcessing(
            conf_thresh=0.5, drop_empty=False, per_class=False, score_by_class=by_class
        )
        assert detections(proposals, None, protocol)[2].tolist() == pytest.approx(scores)


def test_no_object_has_two_labels(detector, room):
    found = detector(room.xyz, conf_thresh=0.01)
    assert np.triu(pairwise_iou(found.boxes, found.boxes), 1).max() <= 0.5


def test_fused_passes_find_the_chairs(detector, room):
    found = detector(room.xyz, passes=4)
    assert share_found(found, room) >= 2 / 3 and (np.diff(found.scores) <= 0).all()


def test_fusion_averages_a_box_however_its_sides_are_named():
    first = numbered(np.array([[0, 0, 0, 2, 1, 1, 0.1]]), np.array([3]), np.array([0.9]))
    second = numbered(
        np.array([[0.3, 0, 0, 1, 2, 1, 0.1 + np.pi / 2]]), np.array([1]), np.array([0.45])
    )
    fused = fuse([first, second, first.take([])], Suppression(across_classes=0.5))
    np.testing.assert_allclose(fused.boxes, [[0.1, 0, 0, 2, 1, 1, 0.1]], atol=1e-12)
    assert (fused.class_ids.tolist(), fused.scores.tolist()) == ([3], [0.45])


def test_a_floor_of_nine_rooms_has_nine_times_the_boxes_and_none_doubled(detector, room):
    step = np.ptp(room.xyz, axis=0) + 0.3
    floor = np.concatenate([room.xyz + step * (x, y, 0) for x in range(3) for y in range(3)])
    found = detector(floor)
    assert len(found) == pytest.approx(9 * len(detector(room.xyz)), rel=0.2)
    alike = np.equal.outer(found.labels, found.labels)
    assert np.triu(pairwise_iou(found.boxes, found.boxes) * alike, 1).max() <= 0.25


def test_storeys_are_told_from_ceilings_and_tables():
    rng = np.random.default_rng(0)
    sheets = [
        rng.random((30_000, 3)) * [6 * share, 5, 0.01] + [0, 0, z]
        for z, share in ((0, 1), (0.75, 0.4), (2.6, 1))
    ]
    storey = np.concatenate([*sheets, rng.random((20_000, 3)) * [6, 0.01, 2.6]])
    building = np.concatenate([storey + np.array([0, 0, z]) for z in (0, 2.9, 6.8)])
    # A stairwell runs through the hollow above the second ceiling.
    stairs = rng.random((1000, 3)) * [1, 0.5, 1.25] + [0, 0, 5.5]
    assert 6.3 < storey_cuts(np.concatenate([building, stairs]), 1)[-1] < 6.8
    assert [len(tile.rows()) for tile in split_into_tiles(building, 1)] == [len(storey)] * 3


def test_an_upper_storey_is_detected_like_the_ground_floor(detector, room):
    found = detector(
        np.concatenate([room.xyz, room.xyz + np.array([0, 0, 3.5])]), ScanOptions(up="z")
    )
    upstairs = found.boxes[:, 2] > room.xyz[:, 2].min() + 3.4
    assert upstairs.sum() == pytest.approx((~upstairs).sum(), rel=0.3) and upstairs.sum() > 3
