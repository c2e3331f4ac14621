"""The evaluation report, as a browser shows it."""

import base64
import io
import re
from collections import Counter
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from browsing import PHONE
from commands import call, metrics, on_two_processes
from PIL import Image
from scipy import ndimage

from votelab import synthetic
from votelab.engine.datasets import SOURCES
from votelab.engine.evaluation.options import EvalOptions
from votelab.engine.evaluation.report import report_page, stairs, threshold_text
from votelab.engine.evaluation.scoring import Scores, Truth, judge
from votelab.engine.signatures import is_result
from votelab.scenes.labels.box_file import read_box_file, write_box_file
from votelab.scenes.scene import Scene, SceneSet
from votelab.utils.boxes import BoxSet
from votelab.utils.metrics import Curve, short_number_between
from votelab.utils.outcomes import MARK_COLORS, mark

slow = pytest.mark.slow
FLOOR = np.random.default_rng(0).uniform(0, (10, 10, 0.01), (8_000, 3))
LONG = "<b>a_very_long_name_with_no_place_to_break_it_{{7*7}}"


def cubes(rows):
    """Each row is a label, x, y and perhaps a score."""
    boxes = np.array([[x, y, 0.25, 0.5, 0.5, 0.5, 0] for _, x, y, *_ in rows]).reshape(-1, 7)
    scores = np.array([row[3] for row in rows]) if rows and len(rows[0]) > 3 else None
    return BoxSet.named(boxes, [row[0] for row in rows], scores)


def evaluated(folder, truth, found):
    """The report on one scene."""
    for name in ("data/val", "found"):
        (folder / name).mkdir(parents=True)
    np.save(folder / "data/val/hall.npy", FLOOR)
    write_box_file(folder / "data/val/hall.json", cubes(truth))
    write_box_file(folder / "found/hall.json", cubes(found))
    data = "--dataset", "custom", "--data_dir", folder / "data"
    call("eval", *data, "--predictions", folder / "found", "--dump_dir", folder)
    return folder / "report.html"


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """Every kind of error. Rounded to three decimals, the chairs' lowest score would go up."""
    truth = [("chair", x, 1) for x in range(1, 7)] + [("stool", x, 3) for x in range(1, 4)]
    truth += [("table", 1, 5), (LONG, 3, 5)]
    found = [("chair", 1, 1, 0.95), ("chair", 1.02, 1, 0.94), ("chair", 8, 8, 0.93)]
    found += [("chair", 2.35, 1, 0.92), ("chair", 3, 1, 0.9), ("chair", 4, 1, 0.8996)]
    found += [("chair", 1, 3, 0.8994), ("chair", 2, 3, 0.7), ("chair", 3, 3, 0.6)]
    found += [("chair", x, 7, 0.5) for x in range(1, 5)] + [("chair", 5, 1, 0.1)]
    found += [("table", 1, 5, 0.97), ("lamp", 3, 5, 0.8)]
    return evaluated(tmp_path_factory.mktemp("report"), truth, found)


def table(page, name):
    """By the first cell of each row, then by column."""
    script = "table => [...table.rows].map(row => [...row.cells].map(cell => cell.textContent))"
    (_, *columns), *rows = page.locator(f"#{name}").evaluate(script)
    return {first: dict(zip(columns, cells, strict=True)) for first, *cells in rows}


def counts(row):
    return {name: int(cell) for name, cell in row.items() if cell not in ("", "0")}


def picture_mask(image, color):
    data = base64.b64decode(image.get_attribute("src").split(",")[1])
    return np.abs(np.array(Image.open(io.BytesIO(data)), int) - color).max(axis=2) < 45


@slow
def test_the_worst_scene_is_coloured_by_outcome_and_listed(report, visit):
    scene = visit(report).locator("article")
    assert [" ".join(text.split()) for text in scene.locator("li").all_inner_texts()] == [
        "1 stool called chair 0.90 (wrong class)",
        "2 stool called chair 0.70 (wrong class)",
        "3 stool called chair 0.60 (wrong class)",
        f"4 {LONG} called lamp 0.80 (wrong class)",
        "5 chair: poor box, IoU 0.18 (missed)",
        "6 chair: scored too low, 0.10 (missed)",
        "7 chair: never found (missed)",
        "8 chair 0.94: duplicate (false)",
        "9 chair 0.93: background (false)",
        "10 chair 0.92: poor box, IoU 0.18 (false)",
    ]
    assert scene.locator(".key span").all_inner_texts() == [
        *("4 found", "4 wrong class", "3 false", "3 missed")
    ]
    plan = scene.locator("img").first
    masks = {name: picture_mask(plan, color) for name, color in MARK_COLORS.items()}
    height, width = masks["found"].shape
    metre = (height - 88) / 10

    def marks_at(x, y):
        row, column = int(height / 2 - (y - 5) * metre), int(width / 2 + (x - 5) * metre)
        window = np.s_[row - 17 : row + 18, column - 17 : column + 18]
        return {name for name, mask in masks.items() if mask[window].sum() > 30}

    assert [marks_at(*place) for place in [(1, 5), (2, 3), (8, 8), (6, 1), (2, 7)]] == [
        *({"found"}, {"wrong class"}, {"false"}, {"missed"}, set())
    ]


@slow
def test_more_than_a_hundred_detections_are_all_drawn_and_listed(tmp_path, visit):
    places = [(0.5 + 0.75 * i, 0.5 + 0.75 * j) for i, j in product(range(13), range(12))]
    truth = [("chair", *place) for place in places[:150]]
    found = [("chair", *place, 0.9) for place in places]
    page = visit(evaluated(tmp_path, truth, found))
    green = picture_mask(page.locator("article img").first, MARK_COLORS["found"])
    outlines, _ = ndimage.label(ndimage.binary_dilation(green, iterations=2))
    assert (np.bincount(outlines.ravel())[1:] > 300).sum() == 150
    assert page.locator("article li.false").count() == 6


@slow
def test_misnamed_objects_are_told_from_faint_ones_and_from_those_never_found(report, visit):
    page = visit(report)
    objects, matrix = table(page, "objects"), table(page, "matrix")
    misses = {"scored too low": 1, "poor box": 1, "never found": 1}
    assert counts(objects["stool"]) == {"wrong class": 3}
    assert counts(objects["chair"]) == {"found": 3} | misses
    assert counts(matrix["stool"]) == {"chair": 3}
    assert counts(matrix["chair"]) == {"chair": 3} | misses
    assert counts(matrix[LONG]) == {"lamp": 1}  # which is no class of the data
    assert "3 stool called chair" in " ".join(page.inner_text("#confusions").split())
    wrong = {"duplicate": 1, "poor box": 1, "background": 1}
    assert counts(table(page, "detections")["chair"]) == {"found": 3} | wrong


@slow
def test_the_best_threshold_is_exact_and_marked_and_never_invented(report, visit):
    page = visit(report)
    rows = table(page, "thresholds")
    assert list(rows["chair"].values()) == ["0.8995", "0.500", "0.500", "0.500"]
    assert set(rows["stool"].values()) == {"–"}

    charts = {
        chart.locator("b").inner_text(): chart for chart in page.locator("#curves figure").all()
    }
    assert "0.8995" in charts["chair"].inner_text()
    assert charts["stool"].locator("circle").count() == 0
    on_curve = """svg => {
        const dot = svg.querySelector("circle");
        const [x, y] = [dot.cx, dot.cy].map(v => v.baseVal.value);
        return [x, y, svg.querySelector(".level0").isPointInStroke(new DOMPoint(x, y))];
    }"""
    assert charts["chair"].locator("svg").evaluate(on_curve) == [100, 100, True]


@slow
def test_the_report_is_named_and_leads_with_map_and_the_worst_classes(report, visit):
    page, scores = visit(report), metrics(report.parent)["0.25"]
    assert page.inner_text("body").startswith(f"mAP {scores['mAP']:.3f} at IoU 0.25")
    facts = page.inner_text("#facts")
    assert str(report.parent / "found") in facts and str(report.parent / "data") in facts
    assert "val: 1 scene, 11 objects, 4 classes" in facts
    assert list(table(page, "scores")) == [LONG, "stool", "chair", "table", "mean"]
    assert page.locator("#headline b").all_inner_texts()[1:3] == [LONG, "stool"]
    assert "%" not in page.inner_text("body") and is_result(report)


@slow
def test_axes_are_labelled_and_equal_curves_both_show(report, visit):
    page = visit(report, device_scale_factor=2)
    assert {"recall", "precision"} < set(page.locator("#axes text").all_text_contents())
    chart = page.locator("#curves figure svg").last
    first, second = (path.get_attribute("d") for path in chart.locator(".curve").all())
    assert first == second and chart.locator("use").bounding_box()["width"] > 100
    pixels = np.array(Image.open(io.BytesIO(chart.screenshot())).convert("RGB"))
    for path in chart.locator(".curve").all():
        stroke = path.evaluate("path => getComputedStyle(path).stroke")
        color = [int(part) for part in re.findall(r"\d+", stroke)]
        assert (pixels == color).all(axis=2).sum() > 500


@slow
def test_the_report_fits_a_phone(report, visit):
    page = visit(report, **PHONE)
    beyond = """[...document.querySelectorAll("body *")]
        .filter(each => each.getBoundingClientRect().right > 390).map(each => each.outerHTML)"""
    assert page.evaluate("innerWidth") == 390 and page.evaluate(beyond) == []


def check_counts_against_saved_predictions(page, folder):
    """Each printed threshold, applied to the box files, gives the printed counts."""
    thresholds, detections = table(page, "thresholds"), table(page, "detections")
    scenes, kept, right = synthetic.SOURCE.simulate("val", 3), Counter(), Counter()
    cuts = {name: row["score above"] for name, row in thresholds.items()}
    for number, name in enumerate(scenes.names):
        scene, found = scenes[number], read_box_file(folder / f"predictions/{name}.json")
        least = [cuts.get(label, "–").replace("–", cuts["one for all"]) for label in found.labels]
        found = found.take(found.scores > np.array(least, float))
        outcomes = mark(found, BoxSet(scene.boxes, scene.labels, scenes.classes))
        kept.update(found.labels)
        right.update(np.array(found.labels)[np.array(outcomes.detection_marks) == "found"])
    assert len(right) > 3 and sum(counts(detections.pop("all")).values()) == kept.total()
    for name, row in detections.items():
        assert (sum(counts(row).values()), int(row["found"])) == (kept[name], right[name])
        if right[name]:
            assert thresholds[name]["precision"] == f"{right[name] / kept[name]:.3f}"
    for name, row in table(page, "matrix").items():
        assert sum(counts(row).values()) == metrics(folder)["0.25"]["classes"][name]["objects"]


@slow
def test_the_report_under_the_published_protocol(tmp_path, visit, monkeypatch):
    monkeypatch.setitem(SOURCES, "synthetic", replace(synthetic.SOURCE, published_protocol=True))
    flags = "--val_scenes", 3, "--cluster_sampling", "seed_fps", "--save_predictions"
    call("eval", *flags, "--dump_dir", tmp_path)
    page = visit(tmp_path / "report.html")
    facts = page.inner_text("#facts")
    assert "published (" in facts and "the bundled weights" in facts
    check_counts_against_saved_predictions(page, tmp_path)


@slow
def test_two_processes_write_one_processs_report(tmp_path, visit):
    flags = "--val_scenes", 3, "--batch_size", 1, "--device", "cpu", "--save_predictions"
    call("eval", *flags, "--dump_dir", tmp_path / "one")
    on_two_processes("eval", *flags, "--dump_dir", tmp_path / "two")
    one, two = (tmp_path / name / "report.html" for name in ("one", "two"))
    assert one.read_bytes() == two.read_bytes()
    check_counts_against_saved_predictions(visit(two), tmp_path / "two")


@pytest.mark.parametrize("found", [[], [("table", 5, 5, 0.9)], [("chair", 1, 1, -3.0)]])
def test_any_detections_get_a_report_and_a_table_of_fractions(found, tmp_path, capfd):
    text = evaluated(tmp_path, [("chair", 1, 1)], found).read_text()
    score = "1.000" if found and found[0][0] == "chair" else "0.000"
    assert f"<h1>mAP {score}" in text
    assert re.search(rf"mean +1( +{score}){{4}}", "".join(capfd.readouterr()))


def test_an_incompletely_labelled_class_is_scored_only_on_its_labelled_objects():
    objects = cubes([("stool", 1, 1), ("chair", 3, 3)])
    found = cubes([("chair", 1, 1, 0.9), ("chair", 5, 5, 0.8), ("chair", 3, 3, 0.7)])
    result = judge(Truth(0, objects, np.array([True, False])), found)
    assert Scores(objects.classes, [result]).summary(0.25)["classes"]["chair"]["AP"] == 1
    assert result.found.labels == ["chair", "chair"]  # the first shows what the stool was called


@slow
def test_the_report_stays_small_for_many_scenes_and_classes():
    rng, classes = np.random.default_rng(0), tuple(f"class {n}" for n in range(400))
    boxes = cubes([("", x, y) for x, y in product(range(1, 9), range(1, 5))]).boxes
    labels, results = rng.integers(400, size=(2000, len(boxes))), []
    for number, true in enumerate(labels):
        called = np.where(rng.random(len(true)) < 0.7, true, rng.integers(400, size=len(true)))
        found = BoxSet(boxes, called, classes, rng.random(len(true)))
        results.append(judge(Truth(number, BoxSet(boxes, true, classes), None), found))
    scenes = SceneSet(
        classes=classes,
        mean_sizes=np.ones((400, 3)),
        oriented=False,
        names=[str(number) for number in range(2000)],
        read=lambda name: Scene(name=name, xyz=FLOOR, boxes=boxes, labels=labels[int(name)]),
    )
    scores, facts = Scores(classes, results), ["name", "steps", "model", "dataset", "split"]
    summary = {str(iou): scores.summary(iou) for iou in (0.25, 0.5)}
    summary["protocol"] = dict.fromkeys([*facts, "label_version"], "") | {"scenes": 2000}
    assert len(report_page(EvalOptions(), scenes, scores, summary)) < 2_000_000


def test_a_chart_follows_the_envelope_of_precision():
    right = np.array([1, 0, 1, 1, 0]).cumsum()
    curve = Curve(np.linspace(1, 0, 5), right / np.arange(1, 6), right / 4, objects=4)
    assert stairs(curve) == "M0 0H50V50H150V200"


def test_a_printed_threshold_parts_any_two_scores():
    rng = np.random.default_rng(0)
    highs = [*rng.random(300), 1.0, 0.5, 0.0, -2.0, 1e-30, 1 - 1e-12, 87.0]
    for high, gap in product(highs, [np.inf, 0.01, 1e-5, 1e-13, 0]):
        low = min(high - gap, np.nextafter(high, -np.inf))
        printed = float(threshold_text(short_number_between(low, float(high))))
        assert low <= printed < high and (gap == 0 or low < printed)
    assert threshold_text(short_number_between(0.3, 0.5)) == "0.49"
