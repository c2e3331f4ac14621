"""What a detector is made of. Each field is a flag of train.py."""

from dataclasses import dataclass
from typing import Literal

ClusterSampling = Literal["vote_fps", "seed_fps", "random", "foreground_fps"]
Pairing = Literal["random", "nearest", "farthest"]
RelationKinds = Literal["semantic", "spatial", "both"]


@dataclass(frozen=True, kw_only=True)
class ModelConfig:
    """The network."""

    model: Literal["votenet", "boxnet", "mlcvnet"] = "votenet"
    """The detector."""
    relation: str = "none"
    """none, 3drm, arm3d, or MODULE:CLASS for your own."""
    attention: str = "none"
    """none, non_local, criss_cross, se, cbam, dual, a_scn, point_attention, caa, offset,
    point_transformer, or MODULE:CLASS for your own."""
    attention_after: tuple[int, ...] = ()
    """The backbone layers, from 1 to 6, that a block follows. None given: as published."""
    attention_reduction: int = 8
    """How many times narrower a block's queries, keys and gates are than its input."""
    backbone: Literal["pointnet2", "compact"] = "pointnet2"
    """The papers' PointNet++, or a deeper and cheaper one that pools before its layers."""
    head: Literal["binned", "direct"] = "binned"
    """Size templates and heading bins, or direct boxes with scores that predict their IoU."""
    num_target: int = 256
    """Proposals for each scene. The compact backbone adds more for a large room."""
    vote_factor: int = 1
    """Votes for each seed."""
    cluster_sampling: ClusterSampling = "vote_fps"
    """How the votes that become proposals are picked. foreground_fps needs the direct head."""
    num_pairs: int = 8
    """Partners for each proposal in a relation module."""
    pairing: Pairing = "random"
    """How partners are chosen."""
    relation_kinds: RelationKinds = "both"
    """The relations that pairs are trained to tell."""
    no_objectness_module: bool = False
    """ARM3D pairs all proposals, not only those that it takes for objects."""
    no_relation_attention: bool = False
    """ARM3D weighs all partners alike."""


@dataclass(frozen=True, kw_only=True)
class LossConfig:
    """The relation loss."""

    semantic_weights: tuple[float, ...] = (0.3, 0.7)
    """Weights of unrelated and of related pairs."""
    spatial_weights: tuple[float, ...] = (0.2, 0.8)
    """Weights of unrelated and of related pairs."""
    spatial_label: Literal["code", "paper"] = "code"
    """ARM3D's released rule on predicted boxes, or its paper's Eq. 4 on true ones."""
    relation_loss: Literal["code", "paper"] = "code"
    """Average over pairs of two objects, as released, or over all pairs, as in Eq. 7."""
