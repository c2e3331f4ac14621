"""The checkpoints of VoteNet, MLCVNet, 3DRM, ARM3D and the attention study, in our names.

They hold no settings, so everything is read from the names and shapes of their tensors.
"""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from torch import Tensor

from ... import scannet, sunrgbd
from ...models import DETECTOR
from ...scenes.inputs import InputConfig
from ...utils.errors import InputError
from ...utils.settings import flags_of, updated
from ..recipes import SCANNET_INPUTS
from .card import Card

# An attention block's prefix, with our name for it.
BLOCKS = {
    "nl": "non_local",
    "cc": "criss_cross",
    "se": "se",
    "cbam_ca": "cbam",
    "cbam_sa": "cbam",
    "pam": "dual",
    "cam": "dual",
    "sc": "a_scn",
    "pa": "point_attention",
    "caa": "caa",
    "oa": "offset",
    "pt": "point_transformer",
}
BLOCK = re.compile(rf"backbone_net\.({'|'.join(BLOCKS)})([1-6])\.(.+)")

# Rules rewrite the start of a name; the first that matches is used. None drops the tensor.
Rules = dict[str, str | None]

CONTEXT: Rules = {"t": "query", "p": "key", "g": "value", "z": "out", "gn": "norm"}
THREE_LAYERS: Rules = {
    "conv1": "0.linear",
    "bn1": "0.norm",
    "conv2": "1.linear",
    "bn2": "1.norm",
    "conv3": "2",
}
RELATION: Rules = {
    r"sa1\.(v_conv|trans_conv|after_norm)": None,  # computed, then never used
    r"sa1\.q_conv": "query",
    r"sa1\.k_conv": "key",
    r"local_conv(\d)": r"pair\1.linear",
    r"local_bn(\d)": r"pair\1.norm",
    "gu_conv": "widen",
    "gu_bn": "norm",
    "rn_conv1": "out",
    "rn_conv2": "shared",
    **{
        f"rn_{theirs}{suffix}": f"classifiers.{kind}.{ours}"
        for kind, suffix in (("semantic", ""), ("spatial", "_1"))
        for theirs, ours in (
            ("bn1", "norm"),
            ("conv3", "hidden.linear"),
            ("bn2", "hidden.norm"),
            ("conv4", "out"),
        )
    },
}
SELF_ATTENTION: Rules = {
    r"bn\d": None,  # each norm is stored twice
    "gamma|alpha": "gate",
    **{
        rf"({theirs})\.{index}": f"{ours}.{part}"
        for theirs, ours in (
            ("cov1|conv1|query_conv", "query"),
            ("cov2|conv2|key_conv", "key"),
            ("cov3|conv3|value_conv", "value"),
            ("out_conv", "out"),
        )
        for index, part in enumerate(("linear", "norm"))
    },
}
BLOCK_RULES: dict[str, Rules] = {
    **dict.fromkeys(("nl", "cc", "sc", "pa", "caa"), SELF_ATTENTION),
    "se": {"excitation": "excite"},
    "cbam_ca": {"mlp": "excite"},
    "cbam_sa": {"conv1": "spatial.linear", "bn": "spatial.norm"},
    "pam": {"gamma": "position_gate", "conv1": "query", "conv2": "key", "conv3": "value"},
    "cam": {"gamma": "channel_gate"},
    "oa": {
        "q_conv": "query_and_key",
        "k_conv": None,  # the same tensor
        "bn1": "query_norm",
        "bn2": "key_norm",
        "v_conv": "value.linear",
        "bn3": "value.norm",
        "trans_conv": "out.linear",
        "after_norm": "out.norm",
    },
    "pt": {
        "conv_theta1": "position.0",
        "conv_theta2": "position.1",
        "bn_conv_theta": "position_norm",
        "conv_phi": "query",
        "conv_psi": "key",
        "conv_alpha": "value",
        "conv_gamma1": "score.0",
        "conv_gamma2": "score.1",
        "bn_conv_gamma": "score_norm",
    },
}
SHARED_MLP: Rules = {
    r"mlp(?:_module)?\.layer(\d)\.conv": r"mlp.\1.linear",
    r"mlp(?:_module)?\.layer(\d)\.bn\.bn": r"mlp.\1.norm",
}
# Their module, then ours and the rules inside it. Inner modules come before outer ones.
MODULES: dict[str, tuple[str, Rules]] = {
    **{f"backbone_net.sa{i + 1}.": (f"backbone.down.{i}.", SHARED_MLP) for i in range(4)},
    **{f"backbone_net.fp{i + 1}.": (f"backbone.up.{i}.", SHARED_MLP) for i in range(2)},
    **{
        f"backbone_net.{prefix}{place}.": (f"backbone.attention.{place}.", rules)
        for prefix, rules in BLOCK_RULES.items()
        for place in range(1, 7)
    },
    "vgen.sa1.": ("voting.context.", CONTEXT),
    "vgen.": ("voting.mlp.", THREE_LAYERS),
    "pnet.vote_aggregation.": ("aggregation.", SHARED_MLP),
    "pnet.sa1.": ("context.objects.0.", CONTEXT),
    "pnet.sa2.": ("context.objects.1.", CONTEXT),
    "pnet.gs_conv1.": ("context.scene.", {}),
    "pnet.onet.": ("relation.objectness.", THREE_LAYERS),
    "pnet.rnet.": ("relation.", RELATION),
    "pnet.": ("head.mlp.", THREE_LAYERS),
}


def our_name(name: str) -> str | None:
    """None for a tensor that we do not build. An unknown name is kept, to be reported later."""
    module = next((module for module in MODULES if name.startswith(module)), None)
    if name.endswith("num_batches_tracked"):
        return None
    if module is None:
        return name
    (ours, rules), rest = MODULES[module], name.removeprefix(module)
    for pattern, replacement in rules.items():
        if match := re.match(rf"(?:{pattern})\b", rest):
            return replacement and ours + match.expand(replacement) + rest[match.end() :]
    return ours + rest


def convert(theirs: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Rename their tensors, and turn 1 × 1 convolutions into matrices."""
    return {
        ours: tensor.flatten(1) if tensor.dim() > 2 else tensor
        for name, tensor in theirs.items()
        if (ours := our_name(name))
    }


def import_checkpoint(theirs: Mapping[str, Tensor]) -> tuple[Card, dict[str, Tensor]]:
    theirs = {name.removeprefix("module."): tensor for name, tensor in theirs.items()}
    weights = convert(theirs)
    first, last = "backbone.down.0.mlp.0.linear.weight", "head.mlp.2.weight"
    if first not in weights or last not in weights:
        raise InputError("its tensors are not those of a VoteNet-family detector")

    model = _model_flags(theirs, weights)
    outputs = len(weights[last]) + 2 * (model["relation"] == "arm3d")
    features = weights[first].shape[1] - 3
    if outputs not in (97, 79) or features not in (0, 1, 3, 4):
        raise InputError(
            f"its {features} input features and {outputs} outputs are neither ScanNet's nor "
            "SUN RGB-D's, and it does not name its classes"
        )
    source = scannet if outputs == 97 else sunrgbd
    inputs = replace(SCANNET_INPUTS, point_pool=0) if source is scannet else InputConfig()
    card = Card(
        model=model,
        inputs=replace(inputs, use_color=features >= 3, height=features in (1, 4)),
        classes=source.CLASSES,
        mean_sizes=tuple(map(tuple, source.MEAN_SIZES.tolist())),
        oriented=source is sunrgbd,
        quarter_turns=source is scannet,
        dataset=source.SOURCE.name,
        # The authors trained on v1 unless told otherwise.
        label_version="v1" if source is sunrgbd else None,
        recipe="paper",
    )
    return card, weights


def _model_flags(theirs: Mapping[str, Tensor], weights: dict[str, Tensor]) -> dict[str, Any]:
    def has(prefix: str) -> bool:
        return any(name.startswith(prefix) for name in weights)

    blocks = [match for name in theirs if (match := BLOCK.match(name))]
    places = sorted({int(match[2]) for match in blocks})
    narrowing = re.compile(r"backbone\.attention\.\d\.(query|excite\.0)")
    narrow = [w for name, w in weights.items() if narrowing.match(name) and w.dim() == 2]
    reduced = narrow and blocks[0][1] != "pt"
    votes = weights.get("voting.mlp.2.weight")
    flags = {
        "model": "mlcvnet" if has("context.") else "boxnet" if votes is None else "votenet",
        "relation": "arm3d" if has("relation.pair1") else "3drm" if has("relation.") else "none",
        "attention": BLOCKS[blocks[0][1]] if blocks else "none",
        "attention_after": tuple(places),
        "attention_reduction": narrow[0].shape[1] // len(narrow[0]) if reduced else 8,
        "vote_factor": 1 if votes is None else len(votes) // (3 + votes.shape[1]),
        "cluster_sampling": "seed_fps",
    }
    return flags_of(updated(DETECTOR, flags))
