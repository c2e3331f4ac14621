"""The 3D page, used in a browser as people use it."""

import json
import math
import re
import shutil
from dataclasses import replace
from io import BytesIO
from itertools import combinations

import numpy as np
import pytest
import torch
from browsing import PHONE
from commands import call, history, rooms_with
from PIL import Image

from votelab import synthetic
from votelab.engine.checkpoints import read_checkpoint, write_weights
from votelab.engine.demo.page import content, write_page
from votelab.engine.demo.result import ScanResult
from votelab.engine.inference import TileEvidence
from votelab.scenes.labels.box_file import read_box_file
from votelab.scenes.scans import Scan
from votelab.utils.boxes import BoxSet, corners
from votelab.utils.colors import class_colors
from votelab.utils.outcomes import mark
from votelab.utils.transforms import transformed

pytestmark = pytest.mark.slow

HOSTILE = "</script><img src=x onerror=alert(1)>$title"
CLASSES = ("chair", "table", "sofa", "bed")
MAP = np.array([512_345.0, 5_412_345.0, -48.0])
SMALL = {"viewport": {"width": 800, "height": 480}}
BOXES = BoxSet(
    boxes=np.array(
        [
            [1.0, 1.0, 0.45, 0.5, 0.6, 0.9, 0.0],
            [3.0, 2.0, 0.4, 1.6, 0.9, 0.8, 0.0],
            [5.0, 1.0, 0.45, 0.5, 0.5, 0.9, 0.3],
            [1.2, 3.3, 0.4, 1.8, 0.8, 0.8, 0.0],
            [5.0, 3.0, 0.45, 0.5, 0.5, 0.9, 0.0],
            [3.0, 3.4, 0.3, 1.0, 0.8, 0.6, 0.0],
        ]
    ),
    class_ids=np.array([0, 1, 0, 2, 0, 3]),
    classes=CLASSES,
    scores=np.array([0.9346, 0.8, 0.7, 0.6, 0.3, 0.2]),
    facing=np.array([math.pi / 2, np.nan, 0.3, np.nan, np.nan, np.nan]),
)


def room(boxes=BOXES):
    """A floor of 6 m by 4 m, two walls, and points in each box."""
    rng = np.random.default_rng(0)
    planes = [rng.random((1500, 3)) * span for span in ((6, 4, 0), (6, 0, 2.5), (0, 4, 2.5))]
    planes[1][:, 1] = 4
    things = [box[:3] + (rng.random((100, 3)) - 0.5) * box[3:6] for box in boxes.boxes]
    return np.concatenate(planes + things)


def shifted(boxes, by):
    return replace(boxes, boxes=boxes.boxes + np.pad(by, (0, 4)))


def result_of(boxes=BOXES, xyz=None, threshold=0.5, **others):
    return ScanResult(
        **{"title": "room.ply", "scan": Scan(xyz=room() if xyz is None else xyz)} | others,
        stem="room",
        found=boxes.take(boxes.scores > threshold),
        faint=boxes.take(boxes.scores <= threshold),
        threshold=threshold,
    )


def two_storeys():
    """In map coordinates. The first box is upstairs, where the floor is 3 m higher."""
    boxes = shifted(BOXES, MAP)
    boxes.boxes[0, 2] += 3
    return result_of(boxes, np.concatenate([room(), room() + np.array([0, 0, 3])]) + MAP)


@pytest.fixture
def show(visit, tmp_path):
    def open_result(result=None, **settings):
        write_page(tmp_path / "room.html", result or result_of())
        return drawn(visit(tmp_path / "room.html", **SMALL | settings))

    return open_result


def drawn(page):
    page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
    return page


def picture(page):
    """(H, W, 3) of the view."""
    shot = drawn(page).screenshot(clip=page.locator("#view").bounding_box())
    return np.asarray(Image.open(BytesIO(shot)).convert("RGB")).astype(int)


def pixels_of(page, label):
    color = class_colors(CLASSES)[label]
    return (np.abs(picture(page) - color).max(axis=2) < 30).sum()


def captions(page):
    """Each one's text and rectangle. They follow the boxes, and so show where the camera is."""
    measure = "all => all.map(one => [one.textContent, one.getBoundingClientRect().toJSON()])"
    return dict(drawn(page).locator(".caption").evaluate_all(measure))


def middle_of(page, selector):
    place = drawn(page).locator(selector).first.bounding_box()
    return np.array([place["x"] + place["width"] / 2, place["y"] + place["height"] / 2])


def drag(page, start, stop, button="left"):
    page.mouse.move(*start)
    page.mouse.down(button=button)
    page.mouse.move(*stop, steps=2)
    page.mouse.up(button=button)


def touch(page, starts, stops):
    """Fingers that each go from a start to a stop."""
    device = page.context.new_cdp_session(page)
    for kind, places in (("touchStart", starts), ("touchMove", stops), ("touchEnd", [])):
        points = [{"x": x, "y": y} for x, y in places]
        device.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})


def type_into(page, field, text):
    page.locator("#fields").get_by_label(field).fill(text)
    page.keyboard.press("Enter")


def counts(page, group):
    rows = page.locator(f"#{group} li:visible label").all_inner_texts()
    return {name: int(count or 0) for name, _, count in (row.partition("\n") for row in rows)}


def listed(page):
    return page.locator("#list .name").all_inner_texts()


def download(page, folder):
    with page.expect_download() as started:
        page.click("#download")
    file = folder / started.value.suggested_filename
    started.value.save_as(file)
    return file


def test_nothing_can_leave_the_page_and_names_stay_text(show, tmp_path):
    boxes = replace(BOXES, classes=(HOSTILE, *CLASSES[1:]))
    page = show(result_of(boxes, title=HOSTILE, truth=boxes))
    page.click("#box0")
    assert page.title() == page.inner_text("h1") == listed(page)[0] == HOSTILE
    assert page.inner_text("#selected-name") == f"{HOSTILE} 0.93"
    assert f"{HOSTILE} 0.93 ✓" in captions(page) and HOSTILE in counts(page, "classes")
    assert not page.locator("img, a, form, iframe").count()
    assert read_box_file(download(page, tmp_path)).labels[0] == HOSTILE
    assert not re.search("https?:", (tmp_path / "room.html").read_text("utf-8"))

    # In a second tab, since the browser logs its refusal as an error.
    other = page.context.new_page()
    other.goto(page.url)
    refusal = """new Promise(done => {
        addEventListener("securitypolicyviolation", event => done(event.effectiveDirective));
        fetch("data:,room").then(() => done("fetched"), () => {});
    })"""
    assert other.evaluate(refusal) == "connect-src"


def test_hovering_describes_a_box_and_a_click_or_the_list_selects_it(show):
    page = show()
    assert listed(page) == ["chair", "table", "chair", "sofa"]
    plain = pixels_of(page, "table")
    page.click("#box1")
    on_table = middle_of(page, ".handle.move")
    assert pixels_of(page, "table") > 1.3 * plain

    page.keyboard.press("Escape")
    assert page.is_hidden("#inspector")
    page.uncheck("[name=showsCaptions]")
    assert captions(page) == {}
    page.mouse.move(*on_table)
    assert page.inner_text("#tooltip") == "table 0.80\n1.60 × 0.90 × 0.80 m"
    page.mouse.click(*on_table)
    assert page.get_attribute("#box1", "aria-selected") == "true"
    assert page.get_by_label("Length").input_value() == "1.60"


def test_a_selected_box_shows_its_points_votes_facing_and_partners(show):
    chair, table = BOXES.boxes[:2, :3]
    votes = np.array([chair, chair + 0.1, chair - 0.1, table])
    partners = np.array([[[3, 1, 2, 0.25], [*table, 0.75]], [[*chair, 0.5], [*table, 0.5]]])
    evidence = [TileEvidence(votes + 0.6, votes, np.array([chair, table]), partners)]
    page = show(result_of(evidence=evidence))
    before = picture(page)
    page.check("[name=showsVotes]")
    assert (picture(page) != before).any()
    page.click("#box0")
    assert page.inner_text("#selected-facts") == "3 votes"
    assert page.inner_text("#facing :checked") == "90°"
    rows = page.locator("#partners tbody tr").all_inner_texts()
    assert rows == ["table 0.80\t2.24 m\t0.75", "no box\t2.53 m\t0.25"]

    page.click("#top")
    with_arrow = (picture(page).max(axis=2) < 80).sum()
    page.select_option("#facing", label="none")
    assert (picture(page).max(axis=2) < 80).sum() < with_arrow

    # Points in a box are tinted: the blue of a chair, and not the grey of the others.
    def tinted():
        red, _, blue = picture(page).transpose(2, 0, 1)
        return (blue - red > 70).sum()

    with_points = tinted()
    type_into(page, "Above floor", "1.2")
    assert tinted() < 0.7 * with_points


def test_a_box_shows_its_objects_own_points_until_it_is_moved(show):
    rng = np.random.default_rng(0)
    floor = rng.random((30_000, 3)) * (6, 4, 0)
    seat = rng.random((1000, 3)) * (0.5, 2, 0) + (2, 1, 0.8)  # a quarter of its box's footprint
    chair = BoxSet.named(np.array([[3, 2, 0.39, 2, 2, 0.84, 0]]), ["chair"], np.array([0.9]))
    page = show(result_of(chair, np.concatenate([floor, seat])))
    page.click("#box0")
    page.click("#top")

    def tinted_square_metres():
        ends = drawn(page).get_by_title("Change the length")
        metre = (ends.first.bounding_box()["x"] - ends.last.bounding_box()["x"]) / 2
        red, _, blue = picture(page).transpose(2, 0, 1)
        return (blue - red > 70).sum() / metre**2

    assert 0.7 < tinted_square_metres() < 1.6
    page.select_option("#facing", label="90°")
    page.reload()
    assert 0.7 < tinted_square_metres() < 1.6
    type_into(page, "Height", "0.9")
    assert tinted_square_metres() > 3  # with the floor inside it


def test_the_demo_passes_on_the_votes_and_partners_of_arm3d(visit, tmp_path):
    card, weights, _ = read_checkpoint(None)
    card = replace(card, model=card.model | {"relation": "arm3d", "objectness_module": False})
    state = card.build().state_dict()
    for name, trained in weights.items():  # the relation's features get weights of zero
        state[name].zero_()[tuple(map(slice, trained.shape))] = trained
    write_weights(tmp_path / "weights", card, state)
    call("demo", "--checkpoint_path", tmp_path / "weights", "--dump_dir", tmp_path / "out")

    page = visit(tmp_path / "out/simulated_room.html", **SMALL)
    page.click("#box0")
    assert re.fullmatch(r"[1-9]\d* votes", page.inner_text("#selected-facts"))
    attention = page.locator("#partners td:last-child").all_inner_texts()
    assert len(attention) == 8 and sum(map(float, attention)) == pytest.approx(1, abs=0.04)


def test_without_votes_labels_or_boxes_their_controls_are_absent(show, tmp_path):
    page = show(result_of(BOXES.take(np.arange(0))))
    for control in ("[name=showsVotes]", "[name=showsTruth]", "#comparison", "#storey"):
        assert page.is_hidden(control)
    assert page.inner_text("#count") == "0 boxes" and picture(page).std() > 10
    assert len(read_box_file(download(page, tmp_path))) == 0


def test_boxes_are_relabelled_deleted_added_moved_resized_and_turned(show, tmp_path):
    page = show(result_of(shifted(BOXES, MAP), room() + MAP))
    page.click("#box3")
    page.keyboard.press("Delete")
    page.click("#box2")
    type_into(page, "Class", " bar\tstool ")
    type_into(page, "Height", "1.2")
    type_into(page, "Width", "-1")  # refused
    page.click("#box1")
    page.click("#top")

    # From above, x runs to the right and y upwards. The table is 1.6 m long.
    ends = page.get_by_title("Change the length")
    metre = (ends.first.bounding_box()["x"] - ends.last.bounding_box()["x"]) / 1.6
    end = middle_of(page, "[title='Change the length']")
    drag(page, end, end + np.array([0.4 * metre, 30]))
    middle = middle_of(page, ".handle.move")
    drag(page, middle, middle + np.array([0, -0.3 * metre]))
    page.click("#add")
    page.mouse.click(*middle + np.array([0, 0.9 * metre]))
    type_into(page, "Class", "SOFA")

    page.click("#box0")
    page.click("#focus")
    middle, knob = middle_of(page, ".handle.move"), middle_of(page, ".handle.turn")
    drag(page, knob, middle + (knob - middle)[::-1] * (1, -1))  # a quarter turn to the left

    saved = read_box_file(download(page, tmp_path))
    assert saved.labels == ["chair", "table", "bar stool", "sofa"] and saved.scores is None
    expected = [
        [1.0, 1.0, 0.45, 0.5, 0.6, 0.9, math.pi / 2],
        [3.2, 2.3, 0.4, 2.0, 0.9, 0.8, 0.0],
        [5.0, 1.0, 0.6, 0.5, 0.5, 1.2, 0.3],
        [3.2, 1.1, 0.4, 2.0, 0.9, 0.8, 0.0],
    ]
    np.testing.assert_allclose(shifted(saved, -MAP).boxes, expected, atol=0.04)
    np.testing.assert_allclose(np.abs(saved.facing), [math.pi, np.nan, 0.3, np.nan], atol=0.04)


def test_what_was_being_typed_goes_to_its_own_box_when_another_is_clicked(show):
    page = show()
    page.click("#box0")
    page.fill("#label", "stool")
    page.click("#box1")
    assert listed(page)[:2] == ["stool", "table"]
    assert page.inner_text("#selected-name") == "table 0.80"


def test_the_download_has_the_kept_boxes_whatever_the_filters_hide(show, tmp_path):
    result = replace(two_storeys(), only_classes=CLASSES[:3])
    page = show(result)
    page.fill("#score", "0.19")
    page.click("#box5")
    page.click("#keep")
    page.fill("#score", "0.65")
    page.select_option("#storey", label="Storey 1")
    page.get_by_label("Only table").click()
    assert page.inner_text("#count") == "1 of 4 boxes"

    file = download(page, tmp_path)
    saved, document = read_box_file(file), json.loads(file.read_text())
    assert file.name == "room.json" and document["format_version"] == 1
    assert document["classes"] == list(CLASSES)
    expected = np.concatenate([result.found.boxes[:3], result.faint.boxes[1:]])
    np.testing.assert_allclose(saved.boxes, expected, rtol=0, atol=1e-6)
    np.testing.assert_allclose(saved.facing, BOXES.facing[[0, 1, 2, 5]], atol=1e-6)


def test_edits_can_be_undone_and_are_not_lost_with_the_tab(show, tmp_path):
    page, warnings = show(), []
    page.on("dialog", lambda dialog: warnings.append(dialog.type))
    page.fill("#score", "0.25")
    page.click("#box1")
    type_into(page, "Class", "desk")
    page.click("#delete")
    page.keyboard.press("Control+z")
    assert listed(page)[1] == "desk" and page.inner_text("#status") == "1 edit, not downloaded"
    page.reload()
    assert warnings == ["beforeunload"]

    other = page.context.new_page()
    other.goto(page.url)
    assert listed(other) == ["chair", "desk", "chair", "sofa", "chair"]
    other.click("#redo")
    page.wait_for_selector("#box1", state="detached")
    other.close()
    page.click("#undo")
    assert np.isnan(read_box_file(download(page, tmp_path)).facing[1])
    assert page.inner_text("#status") == "1 edit, downloaded"
    page.reload()
    page.click("#undo")
    assert listed(page)[1] == "table" and page.is_disabled("#undo") and len(warnings) == 1


def test_a_corrected_file_trains_as_it_is(visit, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    simulated = synthetic.simulate_room(rooms_with("chair", 1)[0])
    to_file = np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0]]) * 1000.0  # millimetres, y up
    (tmp_path / "mine/train").mkdir(parents=True)
    np.save("mine/train/my.room.npy", simulated.xyz[::3] @ to_file)
    call("demo", "mine/train/my.room.npy", "--up", "y", "--unit", "mm")
    found = read_box_file("demo_results/my.room.json")

    page = visit(tmp_path / "demo_results/my.room.html", **SMALL)
    page.click("#box0")
    type_into(page, "Class", "throne")
    type_into(page, "Length", "0.77")
    saved = read_box_file(download(page, tmp_path / "mine/train"))
    page.close()
    assert saved.labels == ["throne", *found.labels[1:]] and saved.boxes[0, 3] == 0.77
    in_scan = transformed(
        corners(torch.tensor(saved.boxes)).numpy(), np.linalg.inv(saved.transform)
    )
    written = json.loads((tmp_path / "demo_results/my.room.json").read_text())["boxes"]
    np.testing.assert_allclose(in_scan[1:], [box["corners"] for box in written[1:]], atol=0.01)

    shutil.copytree("mine/train", "mine/val")
    data = ["--dataset", "custom", "--data_dir", "mine", "--init_from", "bundled"]
    small = ["--max_epoch", 1, "--batch_size", 1, "--num_point", 3000, "--workers", 0]
    call("train", *data, *small, "--device", "cpu", "--precision", "fp32", "--log_dir", "log")
    assert "throne" in read_checkpoint("log/model.safetensors").card.classes
    assert history(tmp_path / "log")


def test_the_slider_opens_at_the_threshold_goes_lower_and_counts_follow(show):
    page = show(result_of(threshold=0.555))
    assert page.inner_text("#score-value") == "0.555" and "chair 0.93" in captions(page)
    assert counts(page, "classes") == {"chair": 2, "sofa": 1, "table": 1}
    page.focus("#score")
    page.keyboard.press("Home")
    assert counts(page, "classes") == {"bed": 1, "chair": 3, "sofa": 1, "table": 1}
    assert pixels_of(page, "bed") > 100
    page.fill("#score", "0.8")  # as in the commands, a score must be above it
    assert counts(page, "classes") == {"chair": 1} and page.inner_text("#count") == "1 box"
    assert pixels_of(page, "bed") == 0


def test_the_camera_stays_after_the_wheel_and_after_a_drag_that_ends_over_the_panel(show):
    page = show()
    middle = middle_of(page, "#view")
    page.mouse.move(*middle)
    moves = (lambda: page.mouse.wheel(0, -100), lambda: drag(page, middle, (700, middle[1])))
    for move in moves:
        before = captions(page)["chair 0.93"]
        move()
        moved = captions(page)["chair 0.93"]
        page.get_by_role("checkbox", name="sofa").click()
        page.mouse.move(*middle)
        assert captions(page)["chair 0.93"] == moved != before


def test_a_storey_is_seen_alone_from_above_with_heights_over_its_floor(show):
    page = show(two_storeys())
    assert re.fullmatch(r"2\.\d\d m above floor", page.inner_text("#cut-value"))
    page.select_option("#storey", label="Storey 2")
    assert listed(page) == ["chair"] and pixels_of(page, "table") == 0
    whole = picture(page)
    page.fill("#cut", "0.5")
    assert (picture(page) < 235).sum() < 0.9 * (whole < 235).sum()

    page.click("#top")
    page.click("#box0")
    assert abs(float(page.locator("#fields").get_by_label("Above floor").input_value())) < 0.02
    page.click("#focus")
    knobs = [middle_of(page, f"[title='Change the {side}']") for side in ("length", "width")]
    along, across = knobs - middle_of(page, ".handle.move")
    np.testing.assert_allclose([along, across] / along[0], [[1, 0], [0, -0.6 / 0.5]], atol=0.04)


def test_captions_lie_on_plates_inside_the_view_and_cover_no_other(show):
    crowd = BOXES.take(np.arange(40) % 4)
    crowd.boxes[:, :2] += np.random.default_rng(0).normal(0, 0.3, (40, 2))
    page = show(result_of(replace(crowd, scores=np.linspace(0.99, 0.6, 40))))
    plates, view = captions(page), page.locator("#view").bounding_box()
    assert len(plates) >= 8 and "chair 0.99" in plates
    for a, b in combinations(plates.values(), 2):
        is_beside = a["right"] <= b["left"] or b["right"] <= a["left"]
        assert is_beside or a["bottom"] <= b["top"] or b["bottom"] <= a["top"]
    assert all(0 <= plate["left"] < plate["right"] <= view["width"] for plate in plates.values())
    readable = """all => all.every(one => one.scrollWidth <= one.clientWidth
        && getComputedStyle(one).backgroundColor === "rgb(255, 255, 255)")"""
    assert page.locator(".caption").evaluate_all(readable)


def test_boxes_are_marked_against_the_labels_and_the_marks_follow_edits(show):
    truth = BoxSet.named(BOXES.boxes[[0, 1, 4]], ["Chair", "desk", "chair"])
    page = show(result_of(truth=truth), viewport={"width": 1100, "height": 600})
    assert counts(page, "marks") == {"found": 1, "wrong class": 1, "false": 2, "missed": 1}
    wanted = {"chair 0.93 ✓", "table 0.80 · wrong class", "sofa 0.60 · false", "chair · missed"}
    assert wanted | {"true desk · wrong class"} <= captions(page).keys()
    page.click("#box1")
    assert page.inner_text("#selected-facts") == "wrong class: labelled desk"
    type_into(page, "Class", "desk")
    assert counts(page, "marks") == {"found": 2, "wrong class": 0, "false": 2, "missed": 1}

    page.get_by_label("Only missed").click()
    page.click("#list [role=option]")
    assert listed(page) == ["chair"] and page.is_disabled("#label")
    page.click("#adopt")
    assert counts(page, "marks") == {"found": 3, "wrong class": 0, "false": 2, "missed": 0}


def test_no_box_is_false_if_its_class_is_not_labelled(show):
    truth = BoxSet.named(BOXES.boxes[:2], ["chair", "desk"])
    page = show(result_of(truth=truth, labelled_classes=["Chair", "desk", "lamp"]))
    marks = page.locator("#list .detail").all_inner_texts()
    assert marks[:4] == ["found", "wrong class", "false", "not labelled"]
    assert counts(page, "marks")["not labelled"] == 1


def test_the_marks_are_those_of_the_evaluation(show):
    rng = np.random.default_rng(0)

    def scattered(count):
        boxes = rng.uniform([0, 0, 0.3, 0.5, 0.5, 0.5, -3], [4, 3, 0.7, 1.8, 1.8, 1, 3], (count, 7))
        return BoxSet(boxes, rng.integers(3, size=count), CLASSES, np.sort(rng.random(count))[::-1])

    boxes, truth = scattered(150), scattered(30)
    page = show(result_of(boxes, truth=truth))
    for threshold in (0.1, 0.5, 0.8):
        page.fill("#score", str(threshold))
        outcomes = mark(boxes.take(boxes.scores > threshold), truth)
        marks = page.locator("#list .detail").all_inner_texts()
        assert marks == outcomes.detection_marks + outcomes.object_marks and len(set(marks)) == 4


def test_one_click_shows_one_class_and_after_back_the_controls_and_picture_agree(show):
    page = show()
    page.get_by_label("Only chair").click()
    page.fill("#score", "0.75")
    page.click("#top")
    before = captions(page)
    assert list(before) == ["chair 0.93"]
    page.goto("about:blank")
    page.go_back()
    assert captions(page) == before and page.input_value("#score") == "0.75"
    assert not page.get_by_role("checkbox", name="table").is_checked()
    assert pixels_of(page, "table") == 0 and page.get_attribute("#top", "aria-pressed") == "true"
    page.get_by_label("All classes").click()
    assert listed(page) == ["chair", "table"]


def test_on_a_phone_the_view_is_large_and_fingers_turn_zoom_select_and_move(show):
    page = show(**PHONE)
    view = page.locator("#view").bounding_box()
    assert view["width"] == page.evaluate("document.documentElement.scrollWidth") == 390
    assert view["height"] > 380

    def spread():
        plates = captions(page)
        return plates["chair 0.70"]["x"] - plates["chair 0.93"]["x"]

    before = spread()
    touch(page, [(145, 250), (245, 250)], [(135, 250), (255, 250)])
    zoomed = spread()
    assert zoomed == pytest.approx(1.2 * before, rel=0.05)
    touch(page, [(150, 400)], [(80, 400)])
    turned = spread()
    page.get_by_role("checkbox", name="sofa").click()  # a tap so soon would only end the fling
    assert spread() == turned != zoomed and "sofa" not in listed(page)

    page.touchscreen.tap(*middle_of(page, ".caption:has-text('table')"))
    assert page.locator("#delete").bounding_box()["y"] < 700
    x, y = middle_of(page, ".handle.move")
    touch(page, [(x, y)], [(x + 40, y)])
    np.testing.assert_allclose(middle_of(page, ".handle.move"), (x + 40, y), atol=2)
    assert page.inner_text("#status") == "1 edit, not downloaded"


def test_the_keyboard_alone_turns_zooms_selects_and_corrects(show):
    page = show()
    for _ in range(2):
        page.keyboard.press("Tab")
    seen = [captions(page)]
    for key in ("ArrowLeft", "ArrowUp", "Shift+ArrowRight", "+", "t"):
        page.keyboard.press(key)
        assert captions(page) not in seen
        seen.append(captions(page))

    page.focus("#list")
    for key in ("ArrowDown", "ArrowDown", "Delete", "a", "Enter"):
        page.keyboard.press(key)
    assert listed(page) == ["chair", "chair", "sofa", "table"]
    assert page.inner_text("#selected-name") == "table added"


def test_the_scan_is_drawn_again_after_the_browser_takes_the_graphics_away(show):
    page = show()
    before = picture(page)
    page.locator("#view").evaluate("""canvas => new Promise(done => {
        const power = canvas.getContext("webgl2").getExtension("WEBGL_lose_context");
        canvas.addEventListener("webglcontextlost", () => setTimeout(() => power.restoreContext()));
        canvas.addEventListener("webglcontextrestored", done);
        power.loseContext();
    })""")
    np.testing.assert_array_equal(picture(page), before)


def test_without_webgl_the_page_says_so_and_boxes_can_still_be_corrected(show):
    page = show()
    page.add_init_script("""const {getContext} = HTMLCanvasElement.prototype;
        HTMLCanvasElement.prototype.getContext = function (kind) {
            return kind === "2d" ? getContext.call(this, kind) : null;
        }""")
    page.reload()
    page.click("#box0")
    type_into(page, "Class", "stool")
    assert "no WebGL 2" in page.inner_text("#hint") and listed(page)[0] == "stool"
    assert page.locator(".handle:visible").count() == 0


def test_the_page_stays_under_ten_megabytes_and_says_what_it_left_out(tmp_path):
    rng = np.random.default_rng(0)
    xyz = rng.random((content.MOST_POINTS + 1000, 3)) * (100, 100, 3)
    many = BOXES.take(np.zeros(content.MOST_BOXES + 1000, int))
    votes, partners = xyz[: content.MOST_VOTES + 1000], rng.random((100, 64, 4))
    evidence = [TileEvidence(votes, votes, xyz[:100], partners)]
    scan = Scan(xyz=xyz, colors=rng.random(xyz.shape))
    write_page(tmp_path / "floor.html", result_of(many, scan=scan, truth=many, evidence=evidence))
    assert (tmp_path / "floor.html").stat().st_size < 10e6
    assert "only 20,000 of the 21,000 detections" in (tmp_path / "floor.html").read_text("utf-8")

    write_page(tmp_path / "corner.html", result_of(xyz=room()[::100]))
    assert (tmp_path / "corner.html").stat().st_size < 100e3
