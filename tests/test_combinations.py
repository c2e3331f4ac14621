"""Every part combines with every other: it takes a step, is saved, reloads and detects."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from building import ROOMS, batch_of, configured, network_of

from votelab.engine import Detector
from votelab.engine.checkpoints import write_weights
from votelab.engine.training import parse_flags
from votelab.engine.training.start import make_card
from votelab.engine.training.step import Step
from votelab.models import ATTENTION

PAPER = [
    *(
        f"--model {model} --relation {relation}"
        for model in ("votenet", "boxnet", "mlcvnet")
        for relation in ("none", "3drm", "arm3d")
    ),
    *(f"--attention {block}" for block in ATTENTION),
]
MODERN = [
    "",
    "--model mlcvnet --relation arm3d --attention caa --attention_reduction 4",
    "--model boxnet --relation 3drm --pairing farthest --attention se --attention_after 2,6",
    "--relation arm3d --no_objectness_module --relation_kinds semantic --num_pairs 2",
    "--relation arm3d --no_relation_attention --pairing nearest --num_target 512",
    "--relation arm3d --spatial_label paper --relation_loss paper --vote_factor 2 --no_height",
    "--head binned --cluster_sampling random --vote_factor 3 --accumulate 2",
    "--backbone pointnet2 --aggregation pooling --assigner nearest --level_widths 64,64,96,96",
    "--aggregation set_abstraction --assigner surface --blocks 0,1,0,0,2 --head_width 64",
    "--relation arm3d --no_replace_objectness --attention se --attention_gates",
    "--relation arm3d --attention offset --attention_after 3,4 --precision bf16",
    "--attention point_transformer --attention_after 4 --precision bf16 --model mlcvnet",
]


@pytest.mark.parametrize(
    "flags",
    [pytest.param(f"--recipe paper {flags}", marks=pytest.mark.slow) for flags in PAPER] + MODERN,
)
def test_a_step_reaches_every_parameter_and_the_result_detects(flags, tmp_path):
    config = configured(f"--num_point 3000 {flags}")
    card, network = make_card(config, ROOMS), network_of(config)
    for name, parameter in network.named_parameters():
        if name.endswith("gate") or ".gates." in name:  # a closed gate gives its branch zeros
            parameter.data.fill_(0.1)
    batch = batch_of(config, [0, 1])
    # Objects on the first seeds, so that some proposals are positive from the start.
    with torch.no_grad():
        places = network(batch.points, keys=batch.keys).clusters.xyz[:, :60]
    batch.targets.boxes[:, :60] = torch.cat([places, torch.rand(2, 60, 4) + 0.3], dim=-1)
    batch.targets.labels[:, :60] = torch.arange(60) % 3
    batch.targets.facing[:, :60] = torch.rand(2, 60)

    step = Step(network, config)
    terms = step([batch], 1e-3)
    assert not terms["skipped"] and terms["loss"] > 0
    for name, parameter in network.named_parameters():
        # A norm or a softmax after a bias cancels its gradient.
        assert parameter.grad.isfinite().all() and (parameter.grad.any() or "bias" in name), name

    # Untrained attention blows up on any input that the norms' statistics do not come from.
    xyz, detector = ROOMS[0].xyz, Detector(network, card)
    step.start_epoch(momentum=1)
    detector(xyz)
    network.eval()
    write_weights(tmp_path / "any name", card, network.state_dict())
    expected = detector(xyz, conf_thresh=0)
    found = Detector.load(tmp_path / "any name")(xyz, conf_thresh=0)
    assert len(found) and found.labels == expected.labels
    np.testing.assert_array_equal(found.boxes, expected.boxes)


def test_each_model_defaults_to_its_published_recipe():
    arm3d = parse_flags(["--dataset", "scannet", "--relation", "arm3d"])
    assert (arm3d.recipe, arm3d.inputs.num_point) == ("paper", 40_000)
    assert (arm3d.schedule.half_batch_epochs, arm3d.schedule.batch_size) == (80, 8)
    mlcvnet = parse_flags(
        ["--dataset", "scannet", "--relation", "arm3d", "--model", "mlcvnet"]
    ).schedule
    assert (mlcvnet.max_epoch, mlcvnet.learning_rate, mlcvnet.half_batch_epochs) == (250, 0.01, 0)
    sunrgbd = parse_flags(
        ["--dataset", "sunrgbd", "--lr_decay_steps", "1,2", "--lr_decay_rates", ".5,.1"]
    )
    assert (sunrgbd.inputs.num_point, sunrgbd.model.config.pair_loss.spatial_weights) == (
        20_000,
        (0.1, 0.9),
    )
    decays = {"lr_decay_steps": (1, 2), "lr_decay_rates": (0.5, 0.1)}
    assert sunrgbd.schedule == replace(configured("--dataset sunrgbd").schedule, **decays)
