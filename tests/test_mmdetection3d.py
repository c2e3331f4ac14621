import pickle
from fractions import Fraction

import numpy as np
import pytest
from building import open_dataset
from downloads import ALIGNMENT, BED_BOX

from votelab.utils.errors import InputError

WINDOW_BOX = (2.903956, -3.480339, 1.526825, 0.660777, 0.170724, 0.671536, 0)
S3DIS_BOX = (2.308, 2.4175, 0.5495, 0.882, 0.869, 0.697, 0)


def write(folder, file, layout, name, boxes, labels, xyz=((1, 2, 3),), alignment=None, masks=None):
    """One scene in an info file of the old or the new layout."""
    arrays = {"points": np.pad(np.float32(xyz), ((0, 0), (0, 3)), constant_values=1)}
    entry = {}
    for kind, mask in (masks or {}).items():
        arrays[f"{kind}_mask"] = np.int64(mask)
        entry[f"pts_{kind}_mask_path"] = f"{kind}_mask/" * (layout == "old") + f"{name}.bin"
    for kind, array in arrays.items():
        (folder / kind).mkdir(exist_ok=True)
        array.tofile(folder / kind / f"{name}.bin")
    matrix = {} if alignment is None else {"axis_align_matrix": alignment}
    if layout == "old":
        annos = {"gt_boxes_upright_depth": np.array(boxes), "class": np.array(labels)}
        annos = {"gt_num": len(boxes), "name": np.array([])} | (annos if boxes else {}) | matrix
        infos = [entry | {"pts_path": f"points/{name}.bin", "annos": annos}]
    else:
        objects = zip(boxes, labels, strict=True)
        entry["instances"] = [{"bbox_3d": b, "bbox_label_3d": np.int64(c)} for b, c in objects]
        entry["lidar_points"] = {"lidar_path": f"{name}.bin"}
        infos = {"metainfo": {}, "data_list": [entry | matrix]}
    (folder / file).write_bytes(pickle.dumps(infos, protocol=2))


@pytest.mark.parametrize(
    ("dataset", "folder", "row", "box", "label"),
    [
        ("scannet", "scannet", 1, WINDOW_BOX, "window"),
        ("sunrgbd", "sunrgbd", 0, BED_BOX, "bed"),
        ("s3dis", "s3dis", 0, S3DIS_BOX, "chair"),
    ],
)
def test_the_real_infos_give_the_worked_boxes(samples, dataset, folder, row, box, label):
    scenes = open_dataset(dataset, samples / "mmdetection3d" / folder, "train")
    np.testing.assert_allclose(scenes[0].boxes[row], box, atol=1e-6)
    assert scenes.classes[scenes[0].labels[row]] == label
    assert 0.3 < scenes[0].colors.max() <= 1


@pytest.mark.parametrize("layout", ["old", "new"])
def test_scannets_points_are_aligned_and_its_boxes_left_alone(tmp_path, layout):
    scene = ("scene0000_00", [WINDOW_BOX[:6]] * 2, [6, -1], [(1, 2, 3)] * 2, ALIGNMENT)
    masks = {"instance": [5, 6], "semantic": [9, 1]}
    write(tmp_path, "scannet_infos_train.pkl", layout, *scene, masks)
    write(tmp_path, "scannet_infos_val.pkl", layout, "scene0011_00", [], [])
    (train,), (val,) = (open_dataset("scannet", tmp_path, split) for split in ("train", "val"))
    np.testing.assert_allclose(train.xyz[0], (-3.787735, -1.306310, 2.935650), atol=1e-6)
    assert train.boxes.tolist() == [list(WINDOW_BOX)]
    np.testing.assert_array_equal(train.transform, ALIGNMENT)
    assert val.transform is None
    assert train.instances.tolist() == [5, -1]
    assert (val.xyz.tolist(), val.boxes.shape) == ([[1, 2, 3]], (0, 7))


def test_a_mask_of_another_length_is_refused(tmp_path):
    masks = {"instance": [5, 6], "semantic": [9, 1]}
    write(tmp_path, "scannet_infos_val.pkl", "new", "scene0011_00", [], [], masks=masks)
    with pytest.raises(InputError, match=r"scene0011_00.*masks"):
        open_dataset("scannet", tmp_path, "val")[0]


@pytest.mark.parametrize("layout", ["old", "new"])
@pytest.mark.parametrize("sign", [1, -1])
def test_the_first_frame_tells_which_way_headings_turn(tmp_path, layout, sign):
    bed = (*BED_BOX[:6], sign * BED_BOX[6])
    write(tmp_path, "sunrgbd_infos_val.pkl", layout, "000001", [bed], [0])
    write(tmp_path, "sunrgbd_infos_train.pkl", layout, "005051", [(*bed[:6], sign * 0.5)], [0])
    np.testing.assert_allclose(open_dataset("sunrgbd", tmp_path, "val")[0].boxes, [BED_BOX])
    assert open_dataset("sunrgbd", tmp_path, "train")[0].boxes[0, 6] == pytest.approx(0.5)


@pytest.mark.parametrize("sign", [1, -1])
def test_without_it_the_points_tell_unless_a_file_does(tmp_path, sign):
    diagonal = np.linspace((-1, -1, 0), (1, 1, 0), 200)
    box = (0, 0, 0, 3, 0.2, 1, sign * np.pi / 4)
    write(tmp_path, "sunrgbd_infos_val.pkl", "new", "000002", [box], [2], diagonal)
    assert open_dataset("sunrgbd", tmp_path, "val")[0].boxes[0, 6] == pytest.approx(np.pi / 4)
    (tmp_path / "sunrgbd_yaw.txt").write_text("Clockwise\n")
    assert open_dataset("sunrgbd", tmp_path, "val")[0].boxes[0, 6] == pytest.approx(-box[6])


@pytest.mark.parametrize(
    ("content", "cause"),
    [(pickle.dumps([Fraction(1, 2)]), "would run fractions.Fraction"), (b"", "EOFError")],
)
def test_an_info_file_may_hold_only_plain_values_and_arrays(tmp_path, content, cause):
    (tmp_path / "scannet_infos_val.pkl").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        open_dataset("scannet", tmp_path, "val")


def test_s3dis_is_a_data_set_of_its_own_with_area_5_held_out(tmp_path):
    for area in (1, 5):
        write(tmp_path, f"s3dis_infos_Area_{area}.pkl", "new", f"Area_{area}_a", [S3DIS_BOX], [1])
    train, val = (open_dataset("s3dis", tmp_path, split) for split in ("train", "val"))
    assert (train.names, val.names, val.any_size) == (["Area_1_a"], ["Area_5_a"], True)
    assert val[0].boxes.tolist() == [list(S3DIS_BOX)]
    with pytest.raises(InputError, match=r"holds S3DIS\. Give --dataset s3dis\.$"):
        open_dataset("custom", tmp_path, "train")
