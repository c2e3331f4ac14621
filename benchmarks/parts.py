"""Single operations, each beside its best peer or its plain form."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch
from harness import header, milliseconds, resampled, rooms, row, run_sections, samples
from torch import Tensor, nn

from votelab import pointnet2
from votelab.engine import Detector, make_input
from votelab.engine.devices import pick_device
from votelab.engine.inference.postprocessing import PUBLISHED, PostProcessing, detections
from votelab.models import ATTENTION
from votelab.utils.boxes import BoxSet
from votelab.utils.metrics import class_curves, compare

DEVICE = pick_device("auto")


def searches(_: Path) -> None:
    """2,048 farthest points, and their balls of 64 within 0.2 m."""
    header("Room", "Points", "Sampling, ms", "Peer", "Ratio", "Ball query, ms", "Peer", "Ratio")
    for name, room in rooms().items():
        for count in (5_000, 40_000, 400_000):
            xyz = torch.tensor(resampled(room, count), device=DEVICE)[None]
            sample = partial(pointnet2.furthest_point_sample, xyz, 2048)
            centres = pointnet2.gather_rows(xyz, sample())
            query = partial(pointnet2.ball_query, 0.2, 64, xyz, centres)
            ours = milliseconds(sample), milliseconds(query)
            peers = (_cpu_peers if xyz.is_cpu else _gpu_peers)(xyz, centres)
            cells = (
                x for own, peer in zip(ours, peers, strict=True) for x in (own, peer, peer / own)
            )
            row(name, f"{count:,}", *cells)


def _cpu_peers(xyz: Tensor, centres: Tensor) -> tuple[float, float]:
    """fpsample at its best setting, and SciPy's tree with its build, likewise."""
    import fpsample
    from scipy.spatial import cKDTree

    cloud, places = xyz[0].numpy(), centres[0].numpy()
    settings = [partial(fpsample.bucket_fps_kdline_sampling, h=h) for h in range(3, 11)]
    sampling = min(milliseconds(partial(f, cloud, 2048, start_idx=0), 3) for f in settings)

    def query(leaf: int) -> None:
        tree = cKDTree(cloud, leaf, compact_nodes=False, balanced_tree=False)
        tree.query_ball_point(places, 0.2, workers=torch.get_num_threads(), return_sorted=True)

    return sampling, min(milliseconds(partial(query, leaf), 3) for leaf in (16, 64))


def _gpu_peers(xyz: Tensor, centres: Tensor) -> tuple[float, float]:
    if not find_spec("pointnet2_ops"):
        return np.nan, np.nan
    peer = import_module("pointnet2_ops.pointnet2_utils")
    sampling = milliseconds(lambda: peer.furthest_point_sample(xyz, 2048))
    return sampling, milliseconds(lambda: peer.ball_query(0.2, 64, xyz, centres))


@torch.no_grad()
def decoding(_: Path) -> None:
    """From the head's outputs to detections: boxes, empty boxes, NMS and scores."""
    header("Room", "Proposals", "Published protocol, ms", "Rotated NMS, ms")
    folder = samples()
    detector = Detector.load(folder and folder / "trained/votenet_scannet.tar", DEVICE)
    for name, room in rooms().items():
        points = make_input(detector.card, room).points.to(DEVICE)
        proposals = detector.model(points[None]).proposals.of_scene(0)
        work = partial(detections, proposals, points[:, :3])
        times = (milliseconds(partial(work, steps), 50) for steps in (PUBLISHED, PostProcessing()))
        row(name, len(proposals.boxes), *times)


def scoring(_: Path) -> None:
    """ScanNet's validation set at its most: 256 boxes in each of 18 classes, around 15 objects."""
    header("Scenes", "Detections in each", "Both thresholds, s")
    rng, scenes, classes = np.random.default_rng(0), [], tuple(map(str, range(18)))
    for _scene in range(312):
        boxes = rng.uniform([0, 0, 0, 0.3, 0.3, 0.3, -3], [6, 6, 1, 2, 1, 1.5, 3], (15, 7))
        near = boxes[rng.integers(15, size=256)] + rng.normal(0, 0.1, (256, 7))
        found = BoxSet(near.repeat(18, axis=0), np.arange(4608) % 18, classes, rng.random(4608))
        scenes.append((found, BoxSet(boxes, rng.integers(18, size=15), classes)))

    def score() -> None:
        comparisons = [compare(*scene) for scene in scenes]
        for threshold in (0.25, 0.5):
            sum(curve.average_precision for curve in class_curves(comparisons, threshold).values())

    row(312, "4,608", milliseconds(score, 3) / 1e3)


def attention(_: Path) -> None:
    """The first block of a backbone: forward and backward on 8 × 2,048 points of 128 channels."""
    header("Block", "ms", "Plain", "Ratio", "MB kept for backward", "Plain", "Ratio")
    xyz = torch.tensor(resampled(rooms()["simulated"], 8 * 2048), device=DEVICE).view(8, -1, 3)
    features = torch.randn(8, 2048, 128, device=DEVICE).relu().requires_grad_()
    for name, kind in ATTENTION.items():
        block = kind(128, **({"points": 2048} if name == "caa" else {})).to(DEVICE)
        (ours, own_mb), (plain, plain_mb) = (_cost(block, xyz, features, p) for p in (False, True))
        row(name, ours, plain, plain / ours, own_mb, plain_mb, own_mb / plain_mb)


def attention_kernel(_: Path) -> None:
    """Forward and backward on 8 × 2,048 points, beside PyTorch's kernel with padded heads."""
    header("Query width", "Value width", "ms", "scaled_dot_product_attention", "Ratio")
    for narrow, wide in (16, 16), (16, 128), (32, 256):
        shapes = [(8, 2048, width) for width in (narrow, narrow, wide)]
        inputs = [torch.randn(shape, device=DEVICE).relu().requires_grad_() for shape in shapes]
        ours, padded = (
            milliseconds(partial(_forward_and_backward, attend, inputs), 3)
            for attend in (pointnet2.attend, _attend_with_padded_heads)
        )
        row(narrow, wide, ours, padded, padded / ours)


def _attend_with_padded_heads(*inputs: Tensor) -> Tensor:
    """PyTorch's blocked CPU kernel needs queries and keys that are as wide as the values."""
    width = inputs[2].shape[2]
    queries, keys, values = (nn.functional.pad(x, (0, width - x.shape[2]))[:, None] for x in inputs)
    return nn.functional.scaled_dot_product_attention(queries, keys, values, scale=1)


def _forward_and_backward(function: Callable[..., Tensor], inputs: list[Tensor]) -> None:
    function(*inputs).square().sum().backward()


def _cost(block: nn.Module, xyz: Tensor, features: Tensor, plain: bool) -> tuple[float, float]:
    kept = {}

    def note(tensor: Tensor) -> Tensor:
        kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor.detach()

    gradient = torch.randn_like(features)
    with pointnet2.plain_layers(plain):
        with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
            block(xyz, features)
        time = milliseconds(lambda: block(xyz, features).backward(gradient), 3)
    return time, sum(kept.values()) / 2**20


if __name__ == "__main__":
    from votelab.engine.devices import reuse_memory

    reuse_memory()  # as train.py does
    run_sections([searches, decoding, scoring, attention, attention_kernel])
