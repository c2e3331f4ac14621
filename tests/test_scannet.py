import shutil

import numpy as np
import pytest
from building import open_dataset
from downloads import write_scannet_scan

from votelab import scannet
from votelab.engine.preparation import PrepareOptions, prepare
from votelab.scannet.benchmark import split_of
from votelab.scannet.download import read_label_table
from votelab.scenes.scans import read_points
from votelab.utils.errors import InputError
from votelab.utils.transforms import transformed

WINDOW = [(2.573568, -3.565701, 1.191057), (3.234344, -3.394977, 1.862593)]
WINDOW_BOX = (2.903956, -3.480339, 1.526825, 0.660777, 0.170724, 0.671536, 0)
POINTS = np.array([*WINDOW, (0, 0, 0), (1, 2, 1), (5, 5, 0), (5, 5, 3), (9, 9, 9)])
SEGMENTS = [70, 81336, 3, 3, 12, 12, 500]
GROUPS = [("window", [70, 81336]), ("wall", [12]), ("stack of chairs", [3])]


def prepared(root, split="train"):
    prepare(
        PrepareOptions(dataset="scannet", source=root / "raw", data_dir=root / "out", workers=1)
    )
    return open_dataset("scannet", root / "out", split)


def test_a_scan_is_aligned_and_its_objects_bounded(tmp_path):
    write_scannet_scan(tmp_path / "raw", "scene0000_00", POINTS, SEGMENTS, GROUPS)
    scenes = prepared(tmp_path)
    scene = scenes[0]
    np.testing.assert_allclose(scene.xyz, POINTS, atol=2e-6)
    np.testing.assert_allclose(scene.colors, [(1, 0.2, 0)] * 7)
    np.testing.assert_allclose(scene.boxes, [WINDOW_BOX, (0.5, 1, 0.5, 1, 2, 1, 0)], atol=2e-6)
    assert [scenes.classes[label] for label in scene.labels] == ["window", "chair"]
    assert scene.instances.tolist() == [0, 0, 2, 2, -1, -1, -1]
    assert not scenes.oriented


def test_a_prepared_scan_leads_back_to_its_mesh(tmp_path):
    folder = write_scannet_scan(tmp_path / "raw", "scene0000_00", POINTS, SEGMENTS, GROUPS)
    scene, mesh = prepared(tmp_path)[0], read_points(folder / "scene0000_00_vh_clean_2.ply")
    np.testing.assert_allclose(transformed(mesh.xyz, scene.transform), POINTS, atol=2e-6)


def test_later_groups_take_vertices_from_earlier_ones(tmp_path):
    groups = [*GROUPS, *GROUPS, ("wall", [3])]
    write_scannet_scan(tmp_path / "raw", "scene0217_00", POINTS, SEGMENTS, groups)
    scene = prepared(tmp_path, "val")[0]
    np.testing.assert_allclose(scene.boxes, [WINDOW_BOX], atol=2e-6)
    assert scene.instances.tolist() == [3, 3, -1, -1, -1, -1, -1]


def test_every_point_is_kept_even_with_no_objects(tmp_path):
    xyz = np.random.default_rng(0).random((60_000, 3))
    write_scannet_scan(tmp_path / "raw", "scene0000_00", xyz, np.zeros(60_000, int), [])
    scene = prepared(tmp_path)[0]
    assert (scene.xyz.shape, scene.boxes.shape) == ((60_000, 3), (0, 7))


def test_scans_go_to_their_official_splits(tmp_path, caplog):
    for name in ("scene0010_01", "scene0011_00", "scene0011_01", "scene0707_00"):
        write_scannet_scan(tmp_path / "raw", name, POINTS, SEGMENTS, GROUPS)
    assert prepared(tmp_path, "val").names == ["scene0011_00", "scene0011_01"]
    assert open_dataset("scannet", tmp_path, "train").names == ["scene0010_01"]
    assert "train: 1 of the official 1,201" in caplog.text
    assert sum(split_of(f"scene{space:04d}_00") == "val" for space in range(807)) == 142


@pytest.mark.parametrize(
    ("suffix", "damage", "cause"),
    [
        (".txt", lambda old: b"sceneType = Office\n", "v1 release"),
        (".aggregation.json", lambda old: old.replace(b"wall", b"trashcan"), "'trashcan'"),
        (".aggregation.json", lambda old: old[:-9], "aggregation.json is damaged"),
        ("_vh_clean_2.0.010000.segs.json", lambda old: old.replace(b"70, ", b""), "covers 6"),
        ("_vh_clean_2.ply", lambda old: old[:-200], "_vh_clean_2.ply"),
    ],
)
def test_a_bad_scan_is_named_and_the_rest_finish(tmp_path, caplog, suffix, damage, cause):
    bad = write_scannet_scan(tmp_path / "raw", "scene0000_00", POINTS, SEGMENTS, GROUPS)
    write_scannet_scan(tmp_path / "raw", "scene0001_00", POINTS, SEGMENTS, GROUPS)
    file = bad / f"scene0000_00{suffix}"
    file.write_bytes(damage(file.read_bytes()))
    with pytest.raises(InputError, match=r"1 of 2 scenes failed.*scene0000_00"):
        prepared(tmp_path)
    assert cause in caplog.text
    assert open_dataset("scannet", tmp_path / "out", "train").names == ["scene0001_00"]


def test_a_download_can_be_prepared_in_parts(tmp_path):
    for name in ("scene0000_00", "scene0001_00"):
        write_scannet_scan(tmp_path / "raw", name, POINTS, SEGMENTS, GROUPS)
        scenes = prepared(tmp_path)
        shutil.rmtree(tmp_path / "raw")
    assert scenes.names == ["scene0000_00", "scene0001_00"]


def test_a_missing_label_table_is_asked_for(tmp_path):
    write_scannet_scan(tmp_path / "raw", "scene0000_00", POINTS, SEGMENTS, GROUPS)
    (tmp_path / "raw" / "scannetv2-labels.combined.tsv").unlink()
    with pytest.raises(InputError, match="separate download"):
        prepared(tmp_path)


def test_the_real_label_table_is_read_whole(samples):
    table = read_label_table(samples / "scannet_raw" / "scannetv2-labels.combined.tsv")
    assert len(table) == 607
    assert sum(nyu40 == 39 for nyu40 in table.values()) == 65


@pytest.fixture
def votenet_folder(tmp_path):
    folder = tmp_path / "scannet" / "scannet_train_detection_data"
    folder.mkdir(parents=True)
    for name, boxes in (("scene0000_00", [(*WINDOW_BOX[:6], 9)]), ("scene0011_00", [])):
        np.save(folder / f"{name}_vert.npy", np.full((3, 6), 51, np.float32))
        np.save(folder / f"{name}_sem_label.npy", np.array([9, 1, 0], np.uint32))
        np.save(folder / f"{name}_ins_label.npy", np.array([4, 2, 0], np.uint32))
        np.save(folder / f"{name}_bbox.npy", np.array(boxes))
    return folder


def test_votenets_folder_is_found_from_itself_its_parent_or_by_default(votenet_folder, monkeypatch):
    monkeypatch.chdir(votenet_folder.parents[1])
    for data_dir in (votenet_folder, votenet_folder.parent, None):
        (scene,) = open_dataset("scannet", data_dir, "train")
        assert scene.boxes.tolist() == [list(WINDOW_BOX)]
        assert (scene.labels.tolist(), scene.instances.tolist()) == ([6], [4, -1, -1])
        np.testing.assert_allclose(scene.colors, 0.2)
        assert open_dataset("scannet", data_dir, "val")[0].boxes.shape == (0, 7)


def test_a_damaged_file_in_votenets_folder_is_named(votenet_folder):
    (votenet_folder / "scene0000_00_bbox.npy").write_bytes(b"")
    with pytest.raises(InputError, match="scene0000_00"):
        open_dataset("scannet", votenet_folder, "train")[0]


def test_a_real_scenes_instances_lie_in_its_boxes(samples):
    (scene,) = scannet.open_split(samples / "scannet_prepared", "val")
    objects = [scene.xyz[scene.instances == i] for i in np.unique(scene.instances)[1:]]
    assert len(objects) == len(scene.boxes) == 18
    for points, box in zip(objects, scene.boxes, strict=True):
        assert (abs(points - box[:3]) <= box[3:6] / 2 + 1e-5).all()
