import shutil

import numpy as np
import pytest
from building import open_dataset
from downloads import BED, BED_BOX, encoded, sunrgbd_files, write_sunrgbd
from scipy.io import loadmat, savemat

from votelab.engine.preparation import PrepareOptions, prepare
from votelab.sunrgbd.download import member_path
from votelab.sunrgbd.frame import upright_points
from votelab.sunrgbd.trainval import read_labels
from votelab.utils.errors import InputError
from votelab.utils.transforms import transformed

MIRROR = ("dresser_mirror", (0, 3, 0), (1, 1, 1), (1, 0, 0))
# Whole numbers are stored as uint8, and half sizes can be negative.
CHAIR = ("chair", np.uint8([1, 2, 0]), np.uint8([1, 200, 3]), np.uint8([0, 1, 0]))
DESK = ("desk", (0, 1, 0), (-0.25, 0.5, 0.5), (1, 0, 0))
BED_LINE = "bed 328 152 3.46e+02 320 1.047307 4.168696 -0.246859 0.943792 1.151035 0.984807 -0.124529 -0.992216"  # noqa: E501


@pytest.fixture(scope="module")
def files():
    depth = np.zeros((302, 502), np.uint16)
    depth[300, 500] = 16000
    images = encoded(depth, "PNG"), encoded(np.full((302, 502, 3), 51, np.uint8), "JPEG")
    return sunrgbd_files([
        ("val", *images, [BED], [BED, MIRROR, CHAIR, DESK]),
        ("val", *images, [], [MIRROR]),
        ("train", *images, [DESK], []),
    ])  # fmt: skip


def run(source, data_dir, workers=1):
    prepare(PrepareOptions(dataset="sunrgbd", source=source, data_dir=data_dir, workers=workers))
    return data_dir


@pytest.mark.parametrize(("zipped", "workers"), [(True, 2), (False, 1)])
def test_the_download_gives_the_worked_point_and_box(tmp_path, files, zipped, workers):
    out = run(write_sunrgbd(tmp_path / "raw", files, zipped=zipped), tmp_path / "out", workers)
    v1, v2 = (open_dataset("sunrgbd", out, "val", sunrgbd_v2=v2) for v2 in (False, True))
    assert (v1.label_version, v2.label_version) == ("v1-full", "v2-full")
    assert v1.names == ["000001", "000002"]
    np.testing.assert_allclose(v1[0].xyz, [(0.55567, 1.97410, -0.27664)] * 50_000, atol=1e-5)
    in_camera = np.array([(501 - 365) / 529.5, (301 - 265) / 529.5, 1]) * 2
    np.testing.assert_allclose(transformed(in_camera, v1[0].transform), v1[0].xyz[0], atol=1e-5)
    np.testing.assert_allclose(v1[0].colors, 0.2)
    np.testing.assert_allclose(v1[0].boxes, [BED_BOX], atol=1e-6)
    others = [(1, 2, 0, 400, 2, 6, np.pi / 2), (0, 1, 0, 1, 0.5, 1, 0)]
    np.testing.assert_allclose(v2[0].boxes, [BED_BOX, *others], atol=1e-6)
    assert [v2.classes[label] for label in v2[0].labels] == ["bed", "chair", "desk"]
    assert v1[1].boxes.shape == v2[1].boxes.shape == (0, 7)
    assert open_dataset("sunrgbd", out, "train").names == ["000003"]


def test_depth_is_rotated_by_three_bits_and_clamped():
    values = np.array([8 * 1234, 1, 65535], np.uint16)
    xyz = upright_points(values, np.zeros(3), np.zeros(3), np.eye(3), np.eye(3))
    assert xyz[:, 1].tolist() == [1.234, 8, 8]


@pytest.mark.parametrize("zipped", [True, False])
def test_a_truncated_depth_image_is_named_and_alone_redone(tmp_path, files, caplog, zipped):
    member = "SUNRGBD/kv1/data/frame/depth/1_abs.png"
    source, out = tmp_path / "raw", tmp_path / "out"
    write_sunrgbd(source, files | {member: files[member][:150]}, zipped=zipped)
    with pytest.raises(InputError, match=r"1 of 3 scenes failed.*000002"):
        run(source, out)
    assert f"{member} is cut short" in caplog.text
    done = {path: path.stat().st_ino for path in (out / "scenes").rglob("*.*")}
    assert sorted(path.stem for path in done) == ["000001", "000003"]

    zip_members = {path: content for path, content in files.items() if "/" in path}
    write_sunrgbd(source, zip_members if zipped else {member: files[member]}, zipped=zipped)
    run(source, out)
    assert done == {path: path.stat().st_ino for path in done}
    assert open_dataset("sunrgbd", out, "val").names == ["000001", "000002"]


def test_v2_labels_can_be_added_later(tmp_path, files):
    v1_files = {member: content for member, content in files.items() if "v2.mat" not in member}
    out = run(write_sunrgbd(tmp_path / "raw", v1_files, zipped=True), tmp_path / "out")
    with pytest.raises(InputError, match="only v1 labels"):
        open_dataset("sunrgbd", out, "val", sunrgbd_v2=True)
    run(write_sunrgbd(tmp_path / "raw", files, zipped=True), out)
    assert len(open_dataset("sunrgbd", out, "val", sunrgbd_v2=True)[0].boxes) == 3


@pytest.mark.parametrize("file", ["SUNRGBD.zip", "SUNRGBDtoolbox.zip", "SUNRGBDMeta3DBB_v2.mat"])
def test_an_unfinished_download_is_named(tmp_path, files, file):
    source = write_sunrgbd(tmp_path / "raw", files, zipped=True)
    (source / file).write_bytes((source / file).read_bytes()[:200])
    with pytest.raises(InputError, match=f"{file}.*Download it again"):
        run(source, tmp_path / "out")


def test_the_real_split_lists_name_every_frame_once(samples):
    lists = loadmat(samples / "sunrgbd_raw" / "allsplit.mat", simplify_cells=True)
    train, val = ({member_path(path) for path in lists[key]} for key in ("alltrain", "alltest"))
    assert (len(train), len(val), len(train | val)) == (5285, 5050, 10335)
    assert "SUNRGBD/kv1/NYUdata/NYU0351" in train | val


def test_a_real_export_prepares_to_votenets_boxes(tmp_path, samples):
    ours = open_dataset("sunrgbd", run(samples / "sunrgbd_raw", tmp_path), "train")
    theirs = open_dataset("sunrgbd", samples / "sunrgbd_prepared", "val", sunrgbd_v2=True)
    assert ours.label_version == theirs.label_version == "v2"
    np.testing.assert_allclose(ours[0].boxes, theirs[0].boxes, atol=1e-12)
    np.testing.assert_array_equal(ours[0].labels, theirs[0].labels)
    np.testing.assert_allclose(ours[0].boxes[0], BED_BOX, atol=1e-6)
    assert len(np.unique(ours[0].xyz, axis=0)) == 50_000


def test_an_export_keeps_both_label_versions(tmp_path):
    export = tmp_path / "sunrgbd_trainval"
    for folder, text in (("label_v1", ""), ("label", BED_LINE), ("depth", None)):
        (export / folder).mkdir(parents=True)
        if text is not None:
            (export / folder / "005051.txt").write_text(text)
    savemat(export / "depth" / "005051.mat", {"instance": np.ones((9, 6), np.float32)})
    out = run(export, tmp_path / "out")
    v1, v2 = (open_dataset("sunrgbd", out, "train", sunrgbd_v2=v2) for v2 in (False, True))
    assert (v1.label_version, len(v1[0].boxes), v2.label_version) == ("v1", 0, "v2")
    np.testing.assert_allclose(v2[0].boxes, [BED_BOX], atol=1e-6)


def test_exported_labels_are_read_whatever_their_spacing_or_refused(tmp_path):
    path = tmp_path / "000001.txt"
    path.write_bytes(b"\xef\xbb\xbf" + BED_LINE.replace(" ", "\t ").encode() + b"\r\n\r\n")
    (label,) = read_labels(path)
    assert (label.name, tuple(label.centroid), tuple(label.coeffs)) == BED[:3]
    for line in (BED_LINE.replace(" ", ","), BED_LINE.replace("328 ", ""), BED_LINE + " 0.9"):
        path.write_text(f"{BED_LINE}\n{line}")
        with pytest.raises(InputError, match="line 2"):
            read_labels(path)


def test_votenets_folders_open_with_the_version_asked_for(tmp_path, monkeypatch):
    def folder(version, split):
        return tmp_path / "sunrgbd" / f"sunrgbd_pc_bbox_votes_50k_{version}_{split}"

    stored = (*BED[1], 1.151035, 0.943792, 0.984807, 1.695649, 0)
    for version, split, name, boxes in [
        ("v1", "val", "000007", [stored]),
        ("v2", "val", "000007", [stored] * 2),
        ("v2", "train", "005051", []),
    ]:
        folder(version, split).mkdir(parents=True)
        np.savez_compressed(folder(version, split) / f"{name}_pc.npz", pc=np.ones((5, 6)))
        np.save(folder(version, split) / f"{name}_bbox.npy", np.array(boxes))

    monkeypatch.chdir(tmp_path)
    np.testing.assert_allclose(open_dataset("sunrgbd", None, "val")[0].boxes, [BED_BOX])
    assert len(open_dataset("sunrgbd", None, "val", sunrgbd_v2=True)[0].boxes) == 2
    sibling = open_dataset("sunrgbd", folder("v2", "val"), "train")
    assert (sibling.label_version, sibling[0].boxes.shape) == ("v2", (0, 7))
    with pytest.raises(InputError, match="no train scenes"):
        open_dataset("sunrgbd", None, "train")


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_a_renamed_folder_is_known_by_its_first_frame(tmp_path, samples, version):
    original = samples / "sunrgbd_prepared" / f"sunrgbd_pc_bbox_votes_50k_{version}_val"
    for file in original.iterdir():
        shutil.copyfile(file, tmp_path / file.name)
    assert open_dataset("sunrgbd", tmp_path, "val").label_version == version
