import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from votelab.scenes.labels.box_file import read_box_file, write_box_file
from votelab.utils.boxes import BoxSet
from votelab.utils.errors import InputError

CHAIR = {"label": "chair", "center": [1.2, 0.3, 0.45], "size": [0.6, 0.5, 0.9], "yaw": 0.25}
CLEAN = json.dumps({"boxes": [CHAIR]}, indent=1)

places, lengths = st.floats(-1e7, 1e7), st.floats(0, 100)
names = st.text('aZ é椅"\\<$', min_size=1).map(str.strip).filter(bool)
detections = st.tuples(
    st.tuples(*[places] * 3, *[lengths] * 3, st.floats(-3.14, 3.14)), names, st.floats(0, 1)
)
json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(max_size=2), inner),
    max_leaves=6,
)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("boxes") / "room.json"


@given(st.lists(detections, min_size=1, max_size=4))
def test_what_is_written_reads_back(path, found):
    boxes, labels, scores = zip(*found, strict=True)
    write_box_file(path, BoxSet.named(np.array(boxes), list(labels), np.array(scores)))
    read = read_box_file(path)
    np.testing.assert_allclose(read.boxes, boxes, rtol=0, atol=1e-6)
    assert (tuple(read.labels), tuple(read.scores), read.transform) == (labels, scores, None)


def test_both_spellings_of_an_accent_are_one_class(path):
    path.write_text(CLEAN.replace("chair", r"canape\u0301"))
    assert read_box_file(path).labels == ["canap\u00e9"]


def test_no_boxes_is_a_valid_file(path):
    write_box_file(path, BoxSet.named(np.empty((0, 7)), [], np.empty(0)))
    assert json.loads(path.read_text()) == {"format_version": 1, "boxes": []}
    assert read_box_file(path).boxes.shape == (0, 7)


def test_corners_are_in_the_scans_own_frame(path):
    y_up_mm = np.array([[1e-3, 0, 0, 0], [0, 0, -1e-3, 0], [0, 1e-3, 0, 0], [0, 0, 0, 1]])
    write_box_file(
        path, BoxSet.named(np.array([[1, 2, 3, 2, 2, 2, 0]]), ["crate"], transform=y_up_mm)
    )
    (box,) = json.loads(path.read_text())["boxes"]
    assert np.min(box["corners"], axis=0).tolist() == [0, 2000, -3000]
    assert np.max(box["corners"], axis=0).tolist() == [2000, 4000, -1000]
    assert "score" not in box
    np.testing.assert_array_equal(read_box_file(path).transform, y_up_mm)


def test_a_box_added_to_detections_needs_no_score(path):
    path.write_text(json.dumps({"boxes": [CHAIR | {"score": 0.5}, CHAIR]}))
    assert read_box_file(path).scores.tolist() == [0.5, 1]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n\r\n").encode(),
        CLEAN.replace("boxes", "Boxes").replace("yaw", "YAW").encode(),
        CLEAN.replace("0.25", '"0.25", "score": null, "note": "old"').encode(),
        CLEAN.replace('"chair"', '" chair "').encode(),
    ],
)
def test_a_file_as_people_save_it_reads_like_the_clean_one(path, content):
    path.write_bytes(content)
    read = read_box_file(path)
    assert read.boxes.tolist() == [[1.2, 0.3, 0.45, 0.6, 0.5, 0.9, 0.25]]
    assert (read.labels, read.scores) == (["chair"], None)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("0.25", "90", "looks like degrees"),
        ("0.25", "NaN", 'box 1: "yaw" must be a finite number'),
        ("0.25", '0, "pitch": 0.35', "tilted"),
        ("0.25", '0, "Yaw": 1', "repeats one of its keys"),
        ("0.25", "0.25,", "not valid JSON.*line"),
        ("yaw", "heading", '"yaw".*heading'),
        ("center", "position", '"center".*position'),
        ("0.6", "-0.6", "none negative"),
        ("0.6,", "", '"size" must be 3 finite numbers'),
        ('"chair"', '""', "name of a class"),
        ("chair", r"two\nlines", "name of a class"),
        ('"boxes"', '"items"', 'needs "boxes"'),
        ('"boxes"', '"format_version": 2, "boxes"', "Upgrade"),
        ('"boxes"', f'"transform": {[[1, 0, 0, 1]] * 4}, "boxes"', "invertible"),
    ],
)
def test_a_doubtful_file_is_refused_with_its_cause(path, old, new, cause):
    path.write_text(CLEAN.replace(old, new))
    with pytest.raises(InputError, match=rf"room\.json.*{cause}"):
        read_box_file(path)


@given(st.sampled_from([*CHAIR, "score", "pitch"]), json_values)
def test_any_value_is_read_as_finite_or_refused_in_one_line(path, key, value):
    path.write_text(json.dumps({"boxes": [CHAIR | {key: value}]}))
    try:
        assert np.isfinite(read_box_file(path).boxes).all()
    except InputError as error:
        assert "\n" not in str(error)


def test_facing_is_written_and_read_only_for_objects_with_a_front(tmp_path):
    boxes = np.array([[0, 0, 0, 1, 1, 1, 0.0]] * 2)
    write_box_file(path := tmp_path / "a.json", BoxSet.named(boxes, "ab", facing=[np.nan, -2.5]))
    assert path.read_text().count("facing") == 1
    np.testing.assert_array_equal(read_box_file(path).facing, [np.nan, -2.5])
