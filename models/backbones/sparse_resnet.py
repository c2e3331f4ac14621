"""TR3D's backbone: a ResNet on sparse voxels, with room for attention after each stage."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from ...pointnet2 import BatchNorm
from ...sparse import Convolution, NormedConvolution, SparseTensor, max_pool, voxelise
from ...utils.errors import InputError, require_positive
from ..adaptation import Axis
from ..attention import (
    CrissCross,
    DualAttention,
    NonLocal,
    OffsetAttention,
    PointAttention,
    ShapeContext,
)
from ..interface import Task
from .pyramid import Pyramid, build_block

STAGES = (1, 2, 3, 4)
STEM_WIDTH = 64
ALL_PAIRS = NonLocal, CrissCross, DualAttention, ShapeContext, PointAttention, OffsetAttention
NOMINAL_SITES = 1024  # a block's number of neighbours is that for a cloud of this size
LEAST_SITES = 32  # more than a block's neighbours


class SparseResNet(nn.Module):
    """A stem of stride 4, then four stages that each double the stride."""

    @dataclass(frozen=True, kw_only=True)
    class Config(Pyramid.Config):
        """The sparse ResNet. A list has a number for each of its four stages."""

        grid_size: float = 0.01
        """The side of the network's voxels, in metres."""
        stage_blocks: tuple[int, ...] = (3, 4, 6, 3)
        """The residual blocks of a stage."""
        stage_widths: tuple[int, ...] = (64, 128, 128, 128)
        """The width of its features."""
        attention_after: tuple[int, ...] = ()
        """The stages, from 1 to 4, that a block follows. None given: all that its cost allows."""

        def __post_init__(self) -> None:
            require_positive(self, "grid_size")
            self.require_levels(len(STAGES), "stage_blocks", "stage_widths")

    def __init__(self, task: Task, config: Config) -> None:
        super().__init__()
        self.grid_size = config.grid_size
        # Without colours, a column of ones shows where the points are.
        self.marks_points = "color" not in task.channels
        channels = [*task.channels, *["occupied"] * self.marks_points]
        self.stem = NormedConvolution(Convolution(len(channels), STEM_WIDTH, stride=2))
        self.named_axes = {"stem.conv.kernel": Axis(0, channels * len(self.stem.conv.slices))}

        widths = config.stage_widths
        self.stages = nn.ModuleList(
            nn.Sequential(
                BasicBlock(inputs, width, stride=2),
                *(BasicBlock(width, width) for _ in range(blocks - 1)),
            )
            for inputs, width, blocks in zip(
                (STEM_WIDTH, *widths[:-1]), widths, config.stage_blocks, strict=True
            )
        )
        self.attention, self.gates = nn.ModuleDict(), nn.ParameterDict()
        for stage in _attended_stages(config):
            self.attention[str(stage)] = build_block(config, widths[stage - 1], NOMINAL_SITES)
            if config.attention_gates:
                self.gates[str(stage)] = nn.Parameter(torch.zeros(1))

    def forward(self, points: Tensor) -> list[SparseTensor]:
        """Each stage's output, from (B, N, 3 + F) points."""
        xyz, features = points[..., :3], points[..., 3:]
        if self.marks_points:
            features = torch.cat([features, torch.ones_like(xyz[..., :1])], dim=-1)
        x, outputs = max_pool(self.stem(voxelise(xyz, features, self.grid_size))), []
        for number, stage in zip(STAGES, self.stages, strict=True):
            x = self._attend(str(number), stage(x))
            outputs.append(x)
        return outputs

    def locations(self, x: SparseTensor) -> Tensor:
        """(N, 3) in metres. As published, a site stands for the lowest corner of its cell."""
        return x.sites.coordinates[:, 1:].to(self.stem.conv.kernel.dtype) * self.grid_size

    def _attend(self, stage: str, x: SparseTensor) -> SparseTensor:
        """Scenes differ in their numbers of sites, so the block is given one at a time."""
        if stage not in self.attention:
            return x
        block, counts = self.attention[stage], x.sites.counts
        for module in block.modules():
            if isinstance(module, BatchNorm):  # processes may differ in their numbers of scenes
                module.synchronised = False
        scenes = zip(self.locations(x).split(counts), x.features.split(counts), strict=True)
        attended = torch.cat([_on_one_scene(block, *scene) for scene in scenes])
        if self.gates:
            attended = x.features + self.gates[stage] * (attended - x.features)
        return x.with_features(attended)


class BasicBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int = 1) -> None:
        super().__init__()
        self.first = NormedConvolution(Convolution(inputs, outputs, stride=stride))
        self.second = NormedConvolution(Convolution(outputs, outputs), relu=False)
        self.shortcut: nn.Module = nn.Identity()
        if stride > 1:
            # As published, this reads only the site at a cell's corner, which is often absent.
            self.shortcut = NormedConvolution(Convolution(inputs, outputs, 1, stride), relu=False)

    def forward(self, x: SparseTensor) -> SparseTensor:
        y = self.second(self.first(x))
        return y.with_features((y.features + self.shortcut(x).features).relu_())


def _on_one_scene(block: nn.Module, xyz: Tensor, features: Tensor) -> Tensor:
    """A tiny scene is repeated whole, which changes no mean or softmax over its sites."""
    copies = -(-LEAST_SITES // len(xyz))
    return block(xyz.repeat(1, copies, 1), features.repeat(1, copies, 1))[0, : len(xyz)]


def _attended_stages(config: SparseResNet.Config) -> tuple[int, ...]:
    if not (block := config.attention):
        return ()
    if "points" in config.block_needs:
        raise InputError(
            f"--attention {block.name} has weights for a fixed number of points, and every scene "
            "has another number of sites. Choose another block, or --model votenet."
        )
    affordable = STAGES[1:] if issubclass(block.cls, ALL_PAIRS) else STAGES
    for stage in config.attention_after:
        if stage not in STAGES:
            raise InputError(f"--attention_after {stage} is no stage. Use 1 to 4.")
        if stage not in affordable:
            raise InputError(
                f"--attention {block.name} compares all pairs of sites, and stage {stage} has tens "
                "of thousands in a room. Give --attention_after stages from 2 to 4."
            )
    return config.attention_after or affordable
