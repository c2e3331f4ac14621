"""What a detector's result offers: its boxes one by one, selections, and each object's points."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
import torch
from commands import rooms_with
from depth_rooms import ROOM, Camera, look_around, pose_at
from scipy.spatial.transform import Rotation

from votelab import synthetic
from votelab.engine import DepthFusion, Detector, ScanOptions
from votelab.scenes import segmenter
from votelab.scenes.scans import Scan, load_scan
from votelab.utils.boxes import BoxSet, wrap_angle
from votelab.utils.errors import InputError
from votelab.utils.transforms import transformed


@pytest.fixture(scope="module")
def detector():
    return Detector.load()


@pytest.fixture(scope="module")
def room():
    return synthetic.simulate_room(rooms_with("chair", 1, least=6)[0])


@pytest.fixture(scope="module")
def found(detector, room):
    return detector(room.xyz)


def median_iou(instances, truth):
    """Of each found object's points with those of the true object that it holds most of."""
    masks = (instances == row for row in np.unique(instances[instances >= 0]))
    objects = truth == np.arange(truth.max() + 1)[:, None]
    return np.median([((m & objects).sum(1) / (m | objects).sum(1)).max() for m in masks])


def test_a_result_is_iterated_and_indexed(found):
    assert [box.label for box in found] == found.labels and len(found) > 3
    last = found[-1]
    assert (*last.center, *last.size, last.yaw, last.score) == (*found.boxes[-1], found.scores[-1])
    assert found[np.int64(1)].score == found.scores[1]
    for rows in (slice(1, 3), [1, 2], np.isin(np.arange(len(found)), [1, 2])):
        np.testing.assert_array_equal(found[rows].boxes, found.boxes[1:3])
    assert len(found[[]]) == 0
    assert len(found.only(last.label)) == found.labels.count(last.label)
    with pytest.raises(IndexError):
        found[len(found)]


def test_instances_follow_the_inputs_rows_whatever_is_dropped_or_turned(detector, room):
    rng = np.random.default_rng(0)
    xyz = room.xyz @ np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0]]) * 1000
    spoilt = rng.permutation(len(xyz))[:2000]
    xyz[spoilt[3:]], xyz[spoilt[:3]] = np.nan, 1e6
    instances = detector(xyz, ScanOptions(up="y", unit="mm")).instances
    assert instances.shape == (len(xyz),) and (instances[spoilt] == -1).all()
    assert median_iou(np.delete(instances, spoilt), np.delete(room.instances, spoilt)) > 0.7


def test_points_that_were_thinned_away_have_their_object_too(detector, room, found):
    rng = np.random.default_rng(0)
    row = found.labels.index("chair")
    crowd = rng.choice(room.xyz[found.instances == row], 200_000)
    xyz = np.vstack([room.xyz, crowd + rng.normal(0, 0.002, crowd.shape)])
    scan = load_scan(xyz)
    instances = segmenter.with_points(found, scan).instances
    assert scan.thinned > 100_000 and (instances[len(room.xyz) :] == row).mean() > 0.9


def test_a_depth_image_has_an_object_for_each_pixel():
    camera, pose = Camera(160, 120, 140), pose_at((-1, -0.8, 1.5), -90)
    depth = camera.millimetres(pose)
    without = camera.depth(pose, np.delete(ROOM, 2, axis=0))
    seen = camera.depth(pose) < without
    depth[::7], seen[::7] = 0, False
    scan = load_scan(depth, ScanOptions(intrinsics=camera.intrinsics, pose=pose))
    block = BoxSet.named(np.array([[*ROOM[2].mean(0), *np.ptp(ROOM[2], axis=0), 0]]), ["block"])
    mask = segmenter.with_points(block, scan).instances.reshape(depth.shape) == 0
    assert not mask[::7].any() and (mask & seen).sum() > 0.9 * (mask | seen).sum() > 0


def test_fused_frames_are_a_scan_with_an_object_for_each_fused_point(detector):
    camera = Camera(80, 60, 70)
    fusion = DepthFusion(camera.intrinsics)
    for pose in look_around(6):
        fusion.add(camera.millimetres(pose), pose)
    found, count = detector(fusion, conf_thresh=0), len(fusion.cloud().xyz)
    fusion.add(camera.millimetres(pose := pose_at((1, 1, 1.5), 0)), pose)
    assert len(found.instances) == count and found.instances.max() >= 0


@pytest.mark.slow
def test_the_objects_of_a_tiled_floor_have_their_points(detector, room):
    step, count = np.ptp(room.xyz, axis=0) + 0.3, len(room.boxes)
    found = detector(np.vstack([room.xyz + step * (x, 0, 0) for x in range(5)]))
    truth = [np.where(room.instances < 0, -1, room.instances + x * count) for x in range(5)]
    assert median_iou(found.instances, np.concatenate(truth)) > 0.7


def test_a_selection_keeps_each_objects_points_and_gains_none(detector, room, found):
    rows = np.flatnonzero(np.array(found.labels) == "chair")
    expected = np.full(len(room.xyz), -1)
    for number, row in enumerate(rows):
        expected[found.instances == row] = number
    chairs = detector(room.xyz, classes=["Chair"])
    assert chairs.labels == ["chair"] * len(rows) and chairs.classes == found.classes
    for selection in (chairs, detector([room.xyz], classes="chair")[0], found[::-1][::-1][rows]):
        np.testing.assert_array_equal(selection.instances, expected)
    with pytest.raises(InputError, match="no class 'unicorn'"):
        detector(room.xyz, classes=["unicorn"])


def test_corrected_boxes_get_their_own_points(room, found):
    boxes = found.boxes.copy()
    boxes[0, 2] += 10
    assert (found.instances == 0).any() and not (found.moved_to(boxes).instances == 0).any()
    true = replace(BoxSet.named(room.boxes, ["?"] * len(room.boxes)), segmenter=found.segmenter)
    assert (true.instances == room.instances).mean() > 0.85


@pytest.mark.parametrize("kind", [np.array, torch.tensor])
def test_instances_are_found_once_when_asked_for_in_the_points_as_they_were(
    detector, room, found, kind, monkeypatch
):
    expected, calls, assign = found.instances, [], segmenter.assign_points
    monkeypatch.setattr(segmenter, "assign_points", lambda *args: calls.append(1) or assign(*args))
    late = detector(points := kind(room.xyz))
    points[:] = 0
    late = pickle.loads(pickle.dumps(late))
    assert not calls
    np.testing.assert_array_equal(late.instances, expected)
    assert (late[:1].instances == 0).any() and len(calls) == 1


def test_boxes_without_a_scan_have_no_instances(found):
    with pytest.raises(InputError, match="no scan"):
        _ = BoxSet.named(found.boxes, found.labels).instances


@pytest.mark.parametrize("passes", [1, 4])
def test_fronts_are_turned_back_from_the_frames_that_the_network_sees(room, passes):
    def face_the_middle(model, inputs, output):
        points = inputs[0][..., :2]
        x, y = (points.mean(dim=1, keepdim=True) - output.proposals.center[..., :2]).unbind(dim=-1)
        return output._replace(proposals=output.proposals._replace(facing=y.atan2(x)))

    detector = Detector.load()
    detector.model.register_forward_hook(face_the_middle)
    xyz = room.xyz @ Rotation.from_euler("z", 40, degrees=True).as_matrix()
    saved = 1000 * xyz[:, [1, 2, 0]]
    found = detector(saved, ScanOptions(up="y", unit="mm"), passes=passes)

    middle = transformed(saved, found.transform).mean(axis=0)
    x, y, _ = (middle - found.boxes[:, :3]).T
    errors = abs(wrap_angle(found.facing - np.arctan2(y, x)))[np.hypot(x, y) > 1.5]
    assert len(errors) > 3 and np.quantile(errors, 0.9) < 0.35


def test_further_passes_add_no_evidence():
    detector, evidence = Detector.load(), []
    detector.detect(Scan(xyz=np.random.default_rng(0).random((3000, 3)) * 3), None, 5, evidence)
    assert len(evidence) == 1
