"""Every detector against outputs, losses and gradients recorded from its authors' code."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from building import loss_terms
from recorded import CASES, TOLERANCE, arrays, assert_near, gradient_errors, under, weights

from votelab.engine.checkpoints import Checkpoint, restore
from votelab.engine.checkpoints.authors import import_checkpoint, our_name
from votelab.engine.inference.postprocessing import PUBLISHED, detections, select
from votelab.engine.recipes import SUNRGBD_RELATIONS
from votelab.models import Proposals
from votelab.models.proposals import seed_targets
from votelab.models.relation import losses as relation
from votelab.pointnet2 import ball_query, furthest_point_sample, gather_rows, plain_layers
from votelab.utils.boxes import wrap_angle
from votelab.utils.occupancy import occupied
from votelab.utils.settings import flags_of, updated
from votelab.utils.targets import Targets

MODELS = CASES["models"]
DEAD_PARAMETERS = {"arm3d": 33_280}  # a value branch whose result is never used
PATHS = [
    pytest.param(False, "cpu", id="fast"),
    pytest.param(True, "cpu", id="plain", marks=pytest.mark.slow),
    *([pytest.param(False, "cuda", id="cuda")] if torch.cuda.is_available() else []),
]


class Case:
    def __init__(self, name, mode, device="cpu"):
        self.settings, self.tolerance = MODELS[name], TOLERANCE[mode]
        self.rooms = {
            k: torch.tensor(x, device=device) for k, x in arrays(self.settings["rooms"]).items()
        }
        self.recorded = under(arrays(f"models/{name}.npz"), f"{mode}/")
        card, state = import_checkpoint(weights(f"models/{name}"))
        choices = {"cluster_sampling": self.settings["sampling"]}
        choices["pairing"] = self.settings.get("pairs", "random")
        # Each module's released code applies one set of relation weights to every data set.
        choices |= SUNRGBD_RELATIONS if self.settings["model"] == "3drm" else {}
        card = replace(card, model=flags_of(updated(card.detector(), choices)))
        self.network = restore(Checkpoint(card, state)).train(mode == "train").to(device)

    def run(self):
        points, partners, self.stages = self.rooms["point_clouds"], None, {}
        if self.settings.get("pairs") == "random":
            partners = torch.tensor(self.recorded["pairs"], device=points.device).long()
        layers = [*self.network.backbone.down, self.network.backbone.up[0]]
        for name, layer in zip(["sa1", "sa2", "sa3", "sa4", "fp1"], layers, strict=True):
            layer.register_forward_hook(
                lambda _, __, out, name=name: self.stages.update({name: out})
            )
        return self.network(points, partners=partners)

    def check_outputs(self, output):
        recorded, tolerance = self.recorded, self.tolerance
        assert_near(output.seeds.indices, recorded["sa1_inds"][:, :1024], 0)
        assert_near(output.clusters.indices, recorded["cluster_inds"], 0)
        assert_near(output.clusters.xyz, recorded["cluster_xyz"], tolerance["cluster_xyz"])
        members = ball_query(0.3, 16, output.votes.xyz, output.clusters.xyz)
        assert_near(members, recorded["cluster_members"], 0)
        features = self.stages | {
            "seed": output.seeds.features,
            "cluster": output.clusters.features,
        }
        if self.settings["model"] != "boxnet":
            assert_near(output.votes.xyz, recorded["vote_xyz"], tolerance["vote_xyz"])
            features["vote"] = output.votes.features
        if output.relations is not None:
            features["relation"] = output.relations.features
            assert_near(output.relations.partners.sort().values, np.sort(recorded["pairs"]), 0)
        for name, value in features.items():
            assert_near(
                value[:, ::32, ::8], recorded[f"{name}_features"], tolerance["features"], name
            )
        p = output.proposals
        head = [
            p.objectness_logits,
            p.center - output.clusters.xyz,
            output.box_code,
            p.class_logits,
        ]
        assert_near(torch.cat(head, dim=-1), recorded["head"], tolerance["head"])

    def check_pairs(self, output, values, name, tolerance):
        """Nearest partners may come in any order."""
        ours = output.relations.partners.argsort(stable=True).cpu().numpy()
        theirs = self.recorded["pairs"].argsort(kind="stable")
        rows = tuple(np.indices(ours.shape)[:2])
        assert_near(values.cpu()[*rows, ours], self.recorded[name][*rows, theirs], tolerance, name)

    def targets(self):
        rooms = self.rooms
        points = rooms["point_clouds"][..., :3]
        centres = (points[:, :, None] + rooms["vote_label"].unflatten(-1, (3, 3))).flatten(1, 2)
        votes = torch.arange(centres.shape[1], device=points.device).view(1, -1, 3)
        votes = votes.where(rooms["vote_label_mask"][..., None] > 0, -1)
        labelled = votes.new_ones(len(votes), len(self.network.task.classes), dtype=torch.bool)
        return Targets(rooms["boxes"], rooms["classes"].long(), votes, centres, labelled, None)


@pytest.mark.parametrize(("plain", "device"), PATHS)
@pytest.mark.parametrize("name", MODELS)
def test_evaluation_matches_the_authors(name, plain, device):
    case = Case(name, "eval", device)
    with plain_layers(plain):
        with torch.no_grad():
            case.check_outputs(case.run())
        if "pairs" in case.settings:  # relations are classified only where a loss could follow
            output = case.run()
            for kind, logits in output.relations.logits.items():
                case.check_pairs(output, logits, f"{kind}_logits", case.tolerance["logits"])


@pytest.mark.parametrize(("plain", "device"), PATHS)
@pytest.mark.parametrize("name", MODELS)
def test_training_matches_the_authors(name, plain, device):
    case = Case(name, "train", device)
    network, recorded, tolerance, targets = (
        case.network,
        case.recorded,
        case.tolerance,
        case.targets(),
    )
    with plain_layers(plain):
        output = case.run()
    case.check_outputs(output)
    for key, expected in under(recorded, "bn/").items():
        if ours := our_name(key):
            assert_near(network.get_buffer(ours), expected, tolerance["bn"], key)

    matched = network.assigner.assign_targets(
        output.clusters, seed_targets(output.seeds, targets, 0), targets
    )
    assert_near(matched.positive, recorded["objectness_label"], 0)
    assigned = torch.tensor(recorded["object_assignment"], device=device).long()
    assert torch.equal(matched.boxes, gather_rows(targets.boxes, assigned))
    if case.settings["model"] != "arm3d":  # whose mask does not enter its loss
        assert_near(matched.counted, recorded["objectness_mask"], 0)
    if output.relations is not None:
        partners = output.relations.partners
        labels = {
            "pair_mask": matched.positive[..., None]
            & gather_rows(matched.positive[..., None], partners)[..., 0],
            "semantic_labels": relation.semantic_labels(matched.labels, partners),
            "spatial_labels": relation.spatial_labels(output.proposals.boxes.detach(), partners),
        }
        for key, values in labels.items():
            case.check_pairs(output, values, key, 0)
        for kind, logits in output.relations.logits.items():
            case.check_pairs(output, logits, f"{kind}_logits", tolerance["logits"])

    terms = loss_terms(network, output, targets)
    losses = under(recorded, "loss/")
    for key, value in in_their_terms(terms).items():
        assert value.item() == pytest.approx(losses[key].item(), rel=tolerance["loss_relative"]), (
            key
        )

    terms["loss"].backward()
    # Group norm cancels MLCVNet's key and value maps but for a sign, so their norms are noise.
    skip = ("key.weight", "value.weight") if case.settings["model"] == "mlcvnet" else ()
    errors = gradient_errors(network, recorded, our_name, skip)
    assert errors.max() < tolerance["grad_norm_relative"]
    assert np.median(errors) < tolerance["grad_norm_median_relative"]


def in_their_terms(terms):
    names = {
        "loss": "loss",
        "vote": "vote_loss",
        "objectness": "objectness_loss",
        "heading_class": "heading_cls_loss",
        "heading_residual": "heading_reg_loss",
        "size_class": "size_cls_loss",
        "size_residual": "size_reg_loss",
        "class": "sem_cls_loss",
        "semantic_relation": "semantic_relation_loss",
        "spatial_relation": "spatial_relation_loss",
        "positive_share": "pos_ratio",
    }
    theirs = {names[name]: term for name, term in terms.items() if name in names}
    return theirs | {"center_loss": terms["center"] + terms["coverage"]}


@pytest.mark.parametrize("name", ["votenet_scannet", "votenet_sunrgbd"])
@torch.no_grad()
def test_detections_match_the_authors(name):
    case = Case(name, "eval")
    proposals, expected = case.run().proposals, under(case.recorded, "det/")
    xyz, tolerance = case.rooms["point_clouds"][..., :3], case.tolerance
    error = proposals.boxes.numpy() - expected["boxes"]
    error[..., 6] = wrap_angle(error[..., 6])
    assert abs(error).max() < tolerance["det_boxes"]
    assert_near(
        proposals.objectness_margin.sigmoid(), expected["objectness"], tolerance["det_scores"]
    )
    for room in range(2):
        assert_near(occupied(proposals.boxes[room], xyz[room], 5), expected["nonempty"][room], 0)
        given = Proposals(*(values[room] for values in proposals[:3])), xyz[room], PUBLISHED
        _, labels, scores, _ = detections(*given)
        rows = select(*given)[0].repeat_interleave(proposals.class_logits.shape[-1])
        order, theirs = np.lexsort([rows, labels]), expected["index"][:, 0] == room
        assert_near(np.c_[rows, labels][order], expected["index"][theirs, 1:], 0)
        assert_near(scores[order], expected["score"][theirs], tolerance["det_scores"])


@pytest.mark.parametrize("name", MODELS)
def test_parameter_counts_match(name):
    count = sum(p.numel() for p in Case(name, "eval").network.parameters())
    assert count == MODELS[name]["parameters"] - DEAD_PARAMETERS.get(MODELS[name]["model"], 0)


@pytest.mark.parametrize("name", ["votenet_scannet", "votenet_sunrgbd"])
def test_the_first_sampling_and_balls_match(name):
    case = Case(name, "eval")
    xyz = case.rooms["point_clouds"][..., :3]
    picks = furthest_point_sample(xyz, 2048)
    assert_near(picks, case.recorded["sa1_inds"], 0)
    assert_near(
        ball_query(0.2, 64, xyz, gather_rows(xyz, picks[:, ::16])),
        case.rooms["sa1_ball"].numpy(),
        0,
    )
