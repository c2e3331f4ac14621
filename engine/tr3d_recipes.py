"""TR3D's recipes: the published one for each benchmark, and brief ones for any other data."""

from dataclasses import replace
from typing import NamedTuple

from ..scenes.augmentation import Augmentation
from ..scenes.inputs import BENCHMARK_SPACING, InputConfig
from ..utils.settings import updated
from .checkpoints import Card
from .config import Schedule, TrainConfig
from .datasets import Source
from .fine_tuning import fine_tune as fine_tune_any

# A convolution sums over the neighbours that exist, so a dense scan is thinned to the spacing of
# the benchmarks' points.
INPUTS = InputConfig(
    num_point=1_000_000,
    fixed_size=False,
    voxel_size=BENCHMARK_SPACING,
    height=False,
    color_mean=(0.0, 0.0, 0.0),
)
PUBLISHED_INPUTS = replace(INPUTS, as_stored=True, voxel_size=0, use_color=True)
SAMPLED_INPUTS = replace(PUBLISHED_INPUTS, num_point=100_000, fixed_size=True)
AUGMENTATION = Augmentation(flip_y=0.5, turn=1.146, resize=0.1, shift=0.1, drop_points=0.67)
BRIEF_AUGMENTATION = replace(AUGMENTATION, drop_points=0.3)
SCHEDULE = Schedule(
    optimizer="adamw",
    batch_size=16,
    weight_decay=1e-4,
    clip_norm=10,
    bn_momentum=0.1,
    bn_decay_rate=1.0,
    lr_decay_steps=(),
    lr_decay_rates=(),
)


class Benchmark(NamedTuple):
    inputs: InputConfig
    augmentation: Augmentation
    passes: int  # over the data, in each of the authors' twelve epochs
    large_classes: tuple[str, ...] = ()  # where a class's size might not give its published level
    small_classes: tuple[str, ...] = ()


BENCHMARKS = {
    "scannet": Benchmark(PUBLISHED_INPUTS, AUGMENTATION, passes=15),
    "sunrgbd": Benchmark(
        SAMPLED_INPUTS,
        Augmentation(turn=30, resize=0.15, shift=0.1),
        passes=5,
        small_classes=("dresser", "bathtub"),
    ),
    "s3dis": Benchmark(
        SAMPLED_INPUTS,
        Augmentation(flip_y=0.5, resize=0.05, shift=0.1),
        passes=13,
        large_classes=("table", "sofa", "bookcase"),
        small_classes=("chair", "board"),
    ),
}
ANY_OTHER = Benchmark(INPUTS, AUGMENTATION, passes=15)


def paper(config: TrainConfig, source: Source, weights: Card | None) -> TrainConfig:
    """Other data gets ScanNet's schedule. Our epoch is one pass, so there are more of them."""
    inputs, augmentation, passes, *_ = BENCHMARKS.get(source.name, ANY_OTHER)
    schedule = replace(
        SCHEDULE,
        max_epoch=12 * passes,
        lr_decay_steps=(8 * passes, 11 * passes),
        lr_decay_rates=(0.1, 0.1),
    )
    if weights is not None:  # as S3DIS was trained from ScanNet's
        schedule = replace(schedule, weight_decay=1e-3, slow_parts=("backbone",))
    return replace(
        _with_levels(config, source),
        inputs=_with_channels_of(weights, source, inputs),
        augmentation=augmentation,
        schedule=schedule,
        precision="fp32",
    )


def modern(config: TrainConfig, source: Source, weights: Card | None) -> TrainConfig:
    """Muon, which learns from far fewer scenes than AdamW."""
    return replace(
        _with_levels(config, source),
        inputs=_with_channels_of(
            weights, source, replace(INPUTS, use_color=source.name in BENCHMARKS)
        ),
        augmentation=BRIEF_AUGMENTATION,
        schedule=replace(
            SCHEDULE,
            max_epoch=source.epochs,
            scene_budget=450,
            min_epochs=1 if source.simulated else 60,
            batch_size=4,  # with fewer, the network comes to rely on each batch's own statistics
            optimizer="muon",
            learning_rate=0.004,
            weight_decay=0.01,
            lr_schedule="trapezoid",
        ),
    )


def fine_tune(config: TrainConfig, source: Source, weights: Card | None) -> TrainConfig:
    assert weights is not None
    config = fine_tune_any(_with_levels(config, source), source, weights)
    own_benchmark = weights.inputs.as_stored and weights.dataset == source.name
    inputs = weights.inputs if own_benchmark else weights.inputs.for_any_scan()
    return replace(
        config,
        inputs=_with_channels_of(weights, source, inputs),
        augmentation=BRIEF_AUGMENTATION,
        schedule=replace(
            config.schedule,
            clip_norm=SCHEDULE.clip_norm,
            batch_size=2,
            scene_budget=300,
        ),
    )


def _with_levels(config: TrainConfig, source: Source) -> TrainConfig:
    *_, large, small = BENCHMARKS.get(source.name, ANY_OTHER)
    return updated(config, {"large_classes": large, "small_classes": small})


def _with_channels_of(weights: Card | None, source: Source, inputs: InputConfig) -> InputConfig:
    if weights is None:
        return inputs
    use_color = weights.inputs.use_color and not source.simulated  # whose rooms have none
    return replace(inputs.with_channels_of(weights.inputs), use_color=use_color)
