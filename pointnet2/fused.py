"""Set abstraction without the grouped tensor.

A *row* is one neighbour in one ball. With z1, z2 and z3 the rows after each linear map, a layer is

    max over a ball of relu(norm(z3)),   z3 = act(z2) W3,   z2 = act(z1) W2,

and every norm needs the moments of all rows before any row can go on. So training is three passes
over the rows, each a kernel with its own backward, and autograd handles the norms between them:

    first_moments   z1 → its moments
    hidden          z1 → z2 and its moments
    pool            z2 → the maximum of z3 in each ball, and the sum and Gram matrix of act(z2)

z1 is cheap to gather again and z3's moments follow from the Gram matrix, so only z2 is stored.
*Moments* are (2, C) float64: the sum of the rows and of their squares. An *activation* is (3, C):
scale, shift and floor, for max(z · scale + shift, floor). The floor takes no gradient.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from . import operators
from .backends import kernel_backend
from .first_layer import MOST_NARROW_INPUTS
from .layers import MLP, linear

WIDTH_STEP = 32  # kernels take widths that are multiples of this
MOST_WIDTH = 256
MOST_NEIGHBOURS = 128
CPU_HAS_BFLOAT16 = torch.cpu._is_avx512_bf16_supported()


class Case(NamedTuple):
    """All that decides which kernels a call of the layer needs. The last three are truth values."""

    channels: int
    first_width: int
    second_width: int
    third_width: int
    num_neighbours: int
    narrow: int  # see `FirstLayer`
    training: int  # whether it needs moments or gradients
    bfloat16: int


def abstract(
    mlp: MLP, xyz: Tensor, features: Tensor, centres: Tensor, neighbours: Tensor, radius: float
) -> Tensor | None:
    """Features (B, M, C3) of the balls `neighbours` (B, M, S) around `centres` (B, M, 3).

    The result is None if no kernel takes a layer of this shape on this device.
    """
    case = _case(mlp, [xyz, features, centres], int(neighbours.shape[2]))
    backend = None if case is None else kernel_backend("abstraction", xyz, tuple(case))
    if case is None or backend is None:
        return None
    # On a CPU, casts and a float32 product of the features would be a tenth of the layer's time.
    rounded = case.bfloat16 and backend == "numba" and CPU_HAS_BFLOAT16
    dtype = torch.bfloat16 if rounded else torch.float32
    features = features.to(torch.float32 if case.narrow else dtype)
    with torch.autocast(xyz.device.type, enabled=False):
        weight = mlp.layers()[0].linear.weight
        first = _first_layer(weight, xyz, features, centres, radius, case)
        pooled = _three_layers(backend, neighbours, first, mlp, case)
    return pooled.to(dtype).relu_().unflatten(0, centres.shape[:2])


def _case(mlp: MLP, inputs: list[Tensor], num_neighbours: int) -> Case | None:
    layers, kind = mlp.layers(), inputs[0].device.type
    widths = [layer.linear.out_features for layer in layers]
    if len(widths) != 3 or num_neighbours > MOST_NEIGHBOURS or inputs[0].dtype != torch.float32:
        return None
    if any(width % WIDTH_STEP or width > MOST_WIDTH for width in widths):
        return None
    columns = layers[0].linear.in_features
    narrow = columns <= MOST_NARROW_INPUTS and not any(x.requires_grad for x in inputs)
    training = torch.is_grad_enabled() or any(layer.norm.training for layer in layers)
    bfloat16 = torch.is_autocast_enabled(kind) and torch.get_autocast_dtype(kind) == torch.bfloat16
    first, second, third = widths
    return Case(columns - 3, first, second, third, num_neighbours, narrow, training, bfloat16)


def _first_layer(
    weight: Tensor, xyz: Tensor, features: Tensor, centres: Tensor, radius: float, case: Case
) -> list[Tensor]:
    """The tensors of a `FirstLayer`."""
    weight = torch.cat([weight[:, :3] / radius, weight[:, 3:]], dim=1).T  # (3 + F, C1)
    if case.narrow:
        centres = functional.pad(centres, (0, features.shape[2]))
        return [torch.cat([xyz, features], dim=2), centres, weight.contiguous()]
    # Positions are subtracted only after the map, so they are kept small first.
    origin = centres[:, :1].detach()
    source = linear(features.flatten(0, 1), weight[3:].T.to(features.dtype)).float()
    source.addmm_((xyz - origin).flatten(0, 1), weight[:3])
    return [source.unflatten(0, xyz.shape[:2]), (centres - origin) @ weight[:3]]


def _three_layers(
    backend: str, neighbours: Tensor, first: list[Tensor], mlp: MLP, case: Case
) -> Tensor:
    """The result (B·M, C3), before its ReLU."""
    dtype = torch.bfloat16 if case.bfloat16 else torch.float32
    _, second, third = mlp.layers()
    norm1, norm2, norm3 = (layer.norm for layer in mlp.layers())
    weight2 = second.linear.weight.T.contiguous()
    # A negative scale turns the maximum into a minimum. Its sign moves into the weights.
    sign = torch.where(norm3.weight.detach() < 0, -1.0, 1.0)
    weight3 = (third.linear.weight.T * sign).contiguous()

    if not case.training:
        act1, act2 = norm1.activation(), norm2.activation()
        best = operators.infer(backend, neighbours, first, act1, weight2, act2, weight3, dtype)
        scale, shift, _ = norm3.activation()
        return torch.addcmul(shift, best, scale * sign)

    rows = neighbours.numel()
    balls = [neighbours, *operators.pack_balls(backend, neighbours, first[0].shape[1])]
    act1 = norm1.activation(operators.first_moments(backend, balls, first), rows)
    z2, moments = operators.hidden(backend, balls, first, act1, weight2, dtype)

    # Rows are moved close to their mean before they are squared, which keeps float32 enough. Half
    # of their values then equal -origin, so rounding it later would shift them all one way.
    origin = norm2.bias.detach().relu().to(dtype).float()
    scale, shift, floor = norm2.activation(moments, rows)
    act2 = torch.stack([scale, shift - origin, floor - origin])
    best, _, total, gram = operators.pool(backend, balls, z2, act2, weight3)

    last = third.linear.weight.double()
    total, squares, moved = last @ total, (last @ gram * last).sum(dim=1), last @ origin.double()
    moments = torch.stack([total + rows * moved, squares + (2 * total + rows * moved) * moved])
    scale, shift, _ = norm3.activation(moments, rows)
    return torch.addcmul(shift + scale * moved.float(), best, scale * sign)
