"""IoU, NMS and average precision: against the authors' values, and by their properties."""

import json
import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from building import numbered
from hypothesis import given
from hypothesis import strategies as st
from recorded import FOLDER, TOLERANCE, arrays, assert_near

from votelab.engine.inference.postprocessing import PUBLISHED, PostProcessing, detections, select
from votelab.models import Proposals
from votelab.utils.boxes import contains, rotate
from votelab.utils.iou import box_iou, volume
from votelab.utils.metrics import class_curves, compare, pairwise_iou
from votelab.utils.nms import Suppression, suppress
from votelab.utils.occupancy import occupied

HARD = json.loads((FOLDER / "iou_hard_cases.json").read_text())
SEEDS = st.integers(0, 2**31)


@pytest.fixture(params=["aligned", "rotated"])
def recorded(request):
    return {key: torch.from_numpy(x) for key, x in arrays(f"metrics_{request.param}.npz").items()}


def random_boxes(seed, count):
    values = torch.rand(
        count, 7, dtype=torch.float64, generator=torch.Generator().manual_seed(seed)
    )
    return values * torch.tensor([2, 2, 1, 2, 2, 1, 7]) + torch.tensor(
        [0, 0, 0, 0.1, 0.1, 0.1, -3.5]
    )


def mean_ap(found, truth, threshold=0.25):
    curves = class_curves([compare(*pair) for pair in zip(found, truth, strict=True)], threshold)
    return np.mean([curve.average_precision for curve in curves.values()])


@pytest.mark.parametrize("precision", ["float64", "float32"])
def test_iou_of_the_hard_cases(precision):
    for case in HARD["cases"]:
        a, b = (torch.tensor(case[key], dtype=getattr(torch, precision)) for key in "ab")
        if precision == "float64" or a[:3].abs().max() < 1e4:
            for iou in box_iou(a, b), box_iou(b, a):
                assert iou == pytest.approx(case["iou"], abs=HARD["tolerance"][precision]), case


def test_the_compiled_iou_of_the_hard_cases():
    for case in HARD["cases"]:
        a, b = (np.array([case[key]], float) for key in "ab")
        for iou in pairwise_iou(a, b), pairwise_iou(b, a):
            assert iou[0, 0] == pytest.approx(case["iou"], abs=HARD["tolerance"]["float64"]), case


@given(SEEDS, st.booleans())
def test_the_compiled_iou_equals_its_definition(seed, on_a_lattice):
    boxes = random_boxes(seed, 20)
    if on_a_lattice:  # edges coincide, and some sizes are 0
        boxes = (2 * boxes).round() / 2 * boxes.new_tensor([1, 1, 1, 1, 1, 1, math.pi / 2])
    boxes[::3, 3] *= -1
    found = pairwise_iou(boxes.numpy(), boxes.numpy())
    np.testing.assert_allclose(found, box_iou(boxes[:, None], boxes), atol=1e-9)


@pytest.mark.parametrize("precision", ["float64", "float32"])
def test_iou_matches_the_authors(recorded, precision):
    boxes = [recorded[key].to(getattr(torch, precision)) for key in ("boxes", "gt_boxes")]
    real, tolerance = recorded["gt_classes"][:, None] >= 0, TOLERANCE["metrics"][f"iou_{precision}"]
    flat = torch.tensor([2, 5])  # with one height and level, IoU is that of the footprints
    for key, (a, b) in ("iou", boxes), ("iou_bev", [x.index_fill(-1, flat, 1) for x in boxes]):
        assert_near(
            box_iou(a[:, :, None], b[:, None]) * real, (recorded[key] * real).numpy(), tolerance
        )


def test_point_counts_match_the_authors(recorded):
    assert torch.equal(
        contains(recorded["boxes"], recorded["points"]).sum(-1), recorded["point_count"]
    )
    for boxes, xyz, expected in zip(
        *map(recorded.get, ("boxes", "points", "nonempty")), strict=True
    ):
        assert torch.equal(occupied(boxes, xyz, 5), expected)


@pytest.mark.parametrize("measure", ["iou", "cover"])
@pytest.mark.parametrize("variant", ["bev", "3d", "3d_class"])
def test_nms_matches_the_authors(recorded, variant, measure):
    rule = Suppression(
        shape="aabb_from_above" if variant == "bev" else "aabb",
        measure=measure,
        across_classes=None if variant == "3d_class" else 0.25,
    )
    for scene, expected in enumerate(recorded[f"nms/{variant}_{measure}"]):
        labels = recorded["class_probs"][scene].argmax(dim=1)
        kept = suppress(recorded["boxes"][scene], recorded["objectness"][scene], labels, rule)
        assert sorted(kept.tolist()) == expected.nonzero()[:, 0].tolist()


PROTOCOLS = {
    "published": PUBLISHED,
    "keep_empty": PostProcessing(suppression=PUBLISHED.suppression, drop_empty=False),
    "top_class": PostProcessing(
        suppression=Suppression(shape="aabb", across_classes=0.25), per_class=False
    ),
    "raw": PostProcessing(
        suppression=Suppression(threshold=2), conf_thresh=0, drop_empty=False, per_class=False
    ),
}


@pytest.mark.parametrize("setting", PROTOCOLS)
def test_average_precision_matches_the_authors(recorded, setting):
    objectness = recorded["objectness"].double()
    logits = torch.stack([1 - objectness, objectness], dim=-1).log()
    proposals = Proposals(recorded["boxes"], logits, recorded["class_probs"].double().log())
    scenes = []
    for scene, xyz in enumerate(recorded["points"]):
        given = Proposals(*(values[scene] for values in proposals[:3])), xyz, PROTOCOLS[setting]
        kept = select(*given)[0].sort().values
        assert torch.equal(kept, recorded[f"{setting}/keep"][scene].nonzero()[:, 0])
        truth = numbered(recorded["gt_boxes"][scene].numpy(), recorded["gt_classes"][scene].numpy())
        boxes, class_ids, scores, _ = detections(*given)
        found = numbered(boxes.numpy(), class_ids, scores)
        scenes.append(compare(found, truth.take(truth.class_ids >= 0)))
    for row, threshold in enumerate((0.25, 0.5)):
        curves = class_curves(scenes, threshold).values()
        ours = {
            "ap": [c.average_precision for c in curves],
            "recall": [c.final_recall for c in curves],
        }
        ours |= {"map": np.mean(ours["ap"]), "mean_recall": np.mean(ours["recall"])}
        for key, value in ours.items():
            assert_near(
                value, recorded[f"{setting}/{key}"][row].numpy(), TOLERANCE["metrics"]["ap"], key
            )


@given(SEEDS)
def test_iou_is_symmetric_and_survives_a_rigid_move(seed):
    a, b = random_boxes(seed, 40).chunk(2)
    angle = torch.tensor(seed % 7 * 1.0, dtype=torch.float64)
    moved = (
        torch.cat([rotate(x[:, :3], angle) + 50, x[:, 3:6], x[:, 6:] + angle], 1) for x in (b, a)
    )
    torch.testing.assert_close(box_iou(*moved), box_iou(a, b), atol=1e-11, rtol=0)


@given(SEEDS)
def test_iou_agrees_with_counting_points(seed):
    a, b = random_boxes(seed, 2)
    unit = torch.rand(20_000, 3, dtype=torch.float64, generator=torch.Generator().manual_seed(seed))
    shared = contains(
        b[None], a[:3] + rotate((unit - 0.5) * a[3:6], a[6])
    ).double().mean() * volume(a)
    assert abs(box_iou(a, b) - shared / (volume(a) + volume(b) - shared)) < 0.015


@given(SEEDS)
def test_nms_is_the_greedy_choice(seed):
    boxes, expected = random_boxes(seed, 30), []
    labels, iou = torch.arange(30) % 2, box_iou(boxes[:, None], boxes)
    for i in range(30):
        if all(iou[i, j] <= (0.1 if labels[i] == labels[j] else 0.3) for j in expected):
            expected.append(i)
    rule = Suppression(threshold=0.1, across_classes=0.3)
    assert suppress(boxes, -torch.arange(30.0), labels, rule).tolist() == expected


def test_thin_turned_neighbours_both_survive_outside_the_published_protocol():
    step = 0.3 / math.sqrt(2)
    boxes = torch.tensor(
        [[0, 0, 0, 2, 0.2, 1, math.pi / 4], [-step, step, 0, 2, 0.2, 1, math.pi / 4]]
    )
    given = boxes, torch.tensor([0.9, 0.8]), torch.zeros(2)
    assert suppress(*given, PostProcessing().suppression).tolist() == [0, 1]
    assert suppress(*given, PUBLISHED.suppression).tolist() == [0]


@given(SEEDS)
def test_the_truth_scores_one(seed):
    truth = numbered(random_boxes(seed, 30).numpy(), np.arange(30) % 4)
    assert mean_ap([replace(truth, scores=np.ones(30))], [truth], 0.99) == pytest.approx(
        1, abs=1e-12
    )


def test_an_unfound_class_scores_zero_and_an_absent_one_is_left_out():
    boxes = random_boxes(0, 2).numpy()
    found, nothing = numbered(boxes, np.array([0, 2]), np.ones(2)), np.zeros(2, bool)
    truth = numbered(boxes, np.array([0, 1]))
    assert mean_ap([found, found.take(nothing)], [truth, truth.take(nothing)]) == 0.5


@given(SEEDS)
def test_tied_scores_give_one_result_in_any_order(seed):
    rng = np.random.default_rng(seed)
    truth = numbered(random_boxes(seed, 9).numpy(), np.zeros(9, int))
    found = numbered(
        random_boxes(seed + 1, 40).numpy(), np.zeros(40, int), rng.integers(3, size=40) / 3
    )
    assert mean_ap([found.take(rng.permutation(40))], [truth], 0.1) == mean_ap(
        [found], [truth], 0.1
    )


@pytest.mark.parametrize("turned", [False, True])
def test_the_compiled_gradient_of_the_iou_equals_the_definitions(turned):
    a, b = torch.randn(2, 500, 7, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    scales = torch.tensor([0.3, 0.3, 0.1, 1, 1, 1, 3 * turned])  # some sizes are negative
    a, b, results = (a * scales).requires_grad_(), b * scales, []
    for by_definition in False, True:
        iou = box_iou(a, b.requires_grad_(by_definition))
        results.append([iou, *torch.autograd.grad(iou.sum(), a)])
    assert (iou > 0).sum() > 250
    torch.testing.assert_close(*results)
