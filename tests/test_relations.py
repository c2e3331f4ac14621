import pytest
import torch

from votelab.models import ARM3D, Relations, total_loss
from votelab.models.draws import draw_below
from votelab.models.relation.losses import RelationLoss, paper_spatial_labels, spatial_labels


def partners_among(selected, **settings):
    eligible = torch.zeros(1, 200, dtype=torch.bool)
    eligible[0, selected] = True
    centres = torch.arange(200.0).square()[None, :, None].expand(-1, -1, 3)
    return ARM3D(config=ARM3D.Config(**settings)).choose_partners(
        eligible, centres, torch.tensor([5])
    )[0]


def test_random_partners_are_uniform_over_the_selected_proposals():
    chosen, counts = partners_among(range(100, 200, 10)).unique(return_counts=True)
    assert chosen.tolist() == list(range(100, 200, 10))
    assert counts.min() > 120 and counts.max() < 200


def test_with_too_few_selected_they_take_the_places_of_the_first_proposals():
    chosen = partners_among([50, 60, 70]).unique().tolist()
    assert min(chosen) == 3 and len(chosen) > 190


def test_nearest_and_farthest_partners_are_selected_ones_other_than_itself():
    selected = range(0, 200, 10)
    assert partners_among(selected, pairing="nearest", num_pairs=2)[100].tolist() == [90, 110]
    assert partners_among(selected, pairing="farthest", num_pairs=2)[100].tolist() == [190, 180]


def test_draws_follow_a_scenes_key_alone():
    together = draw_below(1000, torch.tensor([7, 8, 9]), 500)
    assert torch.equal(together[1], draw_below(1000, torch.tensor([8]), 500)[0])
    assert abs(torch.corrcoef(together.float()).triu(1)).max() < 0.15


def test_a_cup_in_the_middle_of_a_table_is_related_only_by_the_papers_rule():
    table, cup = [0, 0, 0.35, 2, 2, 0.7, 0], [0, 0, 0.8, 0.1, 0.1, 0.2, 0]
    twin, far = [2.05, 0, 0.35, 2, 2, 0.7, 0], [9, 0, 0.35, 2, 2, 0.7, 0]
    boxes, partners = (
        torch.tensor([[table, cup, twin, far]]),
        torch.tensor([1, 2, 3]).expand(1, 4, 3),
    )
    assert spatial_labels(boxes, partners)[0, 0].tolist() == [False, True, False]
    assert paper_spatial_labels(boxes, partners)[0, 0].tolist() == [True, True, False]


@pytest.mark.parametrize(("rule", "weight"), [("code", 0.7), ("paper", (0.7 + 3 * 0.3) / 4)])
def test_equation_7_averages_over_all_pairs_and_the_code_over_pairs_of_objects(rule, weight):
    partners = torch.zeros(1, 4, 1, dtype=torch.long)
    relations = Relations(None, partners, {"semantic": torch.zeros(1, 4, 1, 2)})
    labels = torch.tensor([[0, 1, 1, 1]])
    terms = RelationLoss(relation_loss=rule)(relations, labels == 0, labels, None)
    assert total_loss(terms)["semantic_relation"].item() == pytest.approx(
        weight * 0.693147, rel=1e-5
    )
