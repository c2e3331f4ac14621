"""The ten attention blocks against values recorded from the study's code."""

import pytest
import torch
from building import configured, network_of
from recorded import CASES, TOLERANCE, arrays, assert_near, gradient_errors, under, weights

from votelab.engine.checkpoints import authors
from votelab.models import ATTENTION, DETECTOR
from votelab.pointnet2 import plain_layers
from votelab.utils.settings import updated

PARAMETERS_IN_A_BACKBONE = {
    "non_local": 175_910,
    "criss_cross": 433_606,
    "se": 86_016,
    "cbam": 86_040,
    "dual": 431_852,
    "a_scn": 433_600,
    "point_attention": 433_600,
    "caa": 2_069_894,
    "offset": 740_288,
    "point_transformer": 1_290_496,
}


def in_a_backbone(block, key, place=1):
    """The name that a recorded tensor would have in one of the study's checkpoints."""
    if block in ("cbam", "dual"):
        prefix, key = key.split(".", 1)
    else:
        prefix = next(prefix for prefix, name in authors.BLOCKS.items() if name == block)
    return f"backbone_net.{prefix}{place}.{key}"


def rename(block, key):
    """A norm that has two names is recorded under the one that we drop."""
    state = weights(f"attention/{block}")
    twins = [other for other in state if other == key or torch.equal(state[other], state[key])]
    ours = next(filter(None, (authors.our_name(in_a_backbone(block, twin)) for twin in twins)))
    return ours.removeprefix("backbone.attention.1.")


@pytest.mark.parametrize("plain", [False, True], ids=["fast", "plain"])
@pytest.mark.parametrize("name", CASES["attention"])
def test_block_matches_the_study(name, plain):
    block = ATTENTION[name](128, **({"points": 56} if name == "caa" else {}))
    state = {in_a_backbone(name, key): x for key, x in weights(f"attention/{name}").items()}
    block.load_state_dict(under(authors.convert(state), "backbone.attention.1."))
    assert sum(p.numel() for p in block.parameters()) == CASES["attention"][name]["parameters"]
    given = {key: torch.from_numpy(x) for key, x in arrays("attention/input.npz").items()}
    recorded, tolerance = arrays(f"attention/{name}.npz"), TOLERANCE["attention"]

    features = given["features"].requires_grad_()
    with plain_layers(plain):
        assert_near(
            block.eval()(given["xyz"], features), recorded["eval/output"], tolerance["output"]
        )
        output = block.train()(given["xyz"], features)
    recorded = under(recorded, "train/")
    assert_near(output, recorded["output"], tolerance["output"])
    for key, expected in under(recorded, "bn/").items():
        assert_near(block.get_buffer(rename(name, key)), expected, tolerance["bn"], key)
    output.backward(given["output_grad"])
    assert_near(features.grad, recorded["features_grad"], tolerance["features_grad"])
    errors = gradient_errors(block, recorded, lambda key: rename(name, key))
    assert errors.max() < tolerance["grad_norm_relative"]


@pytest.mark.parametrize("name", ATTENTION)
def test_parameter_counts_in_a_backbone_match(name):
    blocks = network_of(configured(f"--recipe paper --attention {name}")).backbone.attention
    assert sum(p.numel() for p in blocks.parameters()) == PARAMETERS_IN_A_BACKBONE[name]


@pytest.mark.parametrize("name", [name for name in ATTENTION if name != "caa"])
def test_a_checkpoint_with_a_block_describes_itself(name):
    state = weights("models/votenet_scannet")
    state |= {in_a_backbone(name, key): x for key, x in weights(f"attention/{name}").items()}
    card, ours = authors.import_checkpoint(state)
    flags = {"attention": name, "attention_after": (1,), "cluster_sampling": "seed_fps"}
    assert card.detector() == updated(DETECTOR, flags)
    card.build().load_state_dict(ours)
