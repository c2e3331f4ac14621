"""Set abstraction without the grouped tensor.

A *row* is one slot of one ball. With z1, z2 and z3 the rows after each linear map, a layer is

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

from types import ModuleType
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .backends import backend_name, is_plain, load_backend
from .layers import MLP

WIDTH_STEP = 32  # kernels take widths that are multiples of this
MOST_WIDTH = 256
MOST_NEIGHBOURS = 128
MOST_NARROW_INPUTS = 16


class FirstLayer(NamedTuple):
    """z1 of point j in ball i is `source[j] - centres[i]`, times `weight` if there is one.

    Wide inputs are mapped once a point, beforehand, and have no weight here. Narrow ones are
    cheaper to map once a row than to store, and then only the weight takes a gradient.
    """

    source: Tensor  # (B, N, D)
    centres: Tensor  # (B, M, D)
    weight: Tensor | None  # (D, C1)


def can_fuse(mlp: MLP, xyz: Tensor, num_neighbours: int) -> bool:
    widths = [layer.linear.out_features for layer in mlp.layers()]
    return (
        not is_plain()
        and backend_name(xyz.device) != "torch"
        and xyz.dtype == torch.float32
        and num_neighbours <= MOST_NEIGHBOURS
        and len(widths) == 3
        and all(width % WIDTH_STEP == 0 and width <= MOST_WIDTH for width in widths)
    )


def abstract(
    mlp: MLP, xyz: Tensor, features: Tensor, centres: Tensor, neighbours: Tensor, radius: float
) -> Tensor:
    """Features (B, M, C3) of the balls `neighbours` (B, M, S) around `centres` (B, M, 3)."""
    kernels = load_backend(xyz.device)
    balls = kernels.pack_balls(neighbours, xyz.shape[1])
    with torch.autocast(xyz.device.type, enabled=False):
        first = _first_layer(mlp.layers()[0].linear.weight, xyz, features.float(), centres, radius)
        pooled = _three_layers(kernels, balls, first, mlp, neighbours.numel())
    return pooled.unflatten(0, centres.shape[:2])


def _first_layer(
    weight: Tensor, xyz: Tensor, features: Tensor, centres: Tensor, radius: float
) -> FirstLayer:
    weight = torch.cat([weight[:, :3] / radius, weight[:, 3:]], dim=1).T  # (3 + F, C1)
    constant = not (xyz.requires_grad or features.requires_grad or centres.requires_grad)
    if constant and len(weight) <= MOST_NARROW_INPUTS:
        centres = torch.nn.functional.pad(centres, (0, features.shape[2]))
        return FirstLayer(torch.cat([xyz, features], dim=2), centres, weight.contiguous())
    # Positions are subtracted only after the map, so they are kept small first.
    origin = centres[:, :1].detach()
    source = torch.cat([xyz - origin, features], dim=2) @ weight
    return FirstLayer(source, (centres - origin) @ weight[:3], None)


def _three_layers(
    kernels: ModuleType, balls: Any, first: FirstLayer, mlp: MLP, rows: int
) -> Tensor:
    _, second, third = mlp.layers()
    norm1, norm2, norm3 = (layer.norm for layer in mlp.layers())
    weight2 = second.linear.weight.T.contiguous()
    # A negative scale turns the maximum into a minimum. Its sign moves into the weights.
    sign = torch.where(norm3.weight.detach() < 0, -1.0, 1.0)
    weight3 = (third.linear.weight.T * sign).contiguous()

    if not (torch.is_grad_enabled() or any(norm.training for norm in (norm1, norm2, norm3))):
        act1, act2 = norm1.activation(), norm2.activation()
        best = kernels.infer(balls, first, act1, weight2, act2, weight3)
        scale, shift, _ = norm3.activation()
        return torch.addcmul(shift, best, scale * sign).relu_()

    moments = _FirstMoments.apply(kernels, balls, *first)
    z2, moments = _Hidden.apply(kernels, balls, norm1.activation(moments, rows), weight2, *first)

    # Rows are moved close to their mean before they are squared, which keeps float32 enough.
    origin = norm2.bias.detach().relu()
    scale, shift, floor = norm2.activation(moments, rows)
    act2 = torch.stack([scale, shift - origin, floor - origin])
    best, total, gram = _Pool.apply(kernels, balls, z2, act2, weight3)

    last = third.linear.weight.double()
    total, squares, moved = last @ total, (last @ gram * last).sum(dim=1), last @ origin.double()
    moments = torch.stack([total + rows * moved, squares + (2 * total + rows * moved) * moved])
    scale, shift, _ = norm3.activation(moments, rows)
    return torch.addcmul(shift + scale * moved.float(), best, scale * sign).relu_()


class _FirstMoments(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, kernels: ModuleType, balls: Any, *first: Tensor) -> Tensor:
        ctx.kernels, ctx.balls = kernels, balls
        ctx.save_for_backward(*first)
        return kernels.first_moments(balls, FirstLayer(*first))

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        first = FirstLayer(*ctx.saved_tensors)
        return None, None, *ctx.kernels.first_moments_backward(ctx.balls, first, *gradients)


class _Hidden(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, kernels: ModuleType, balls: Any, act: Tensor, weight: Tensor, *first: Tensor
    ) -> tuple[Tensor, Tensor]:
        z2, moments = kernels.hidden(balls, FirstLayer(*first), act, weight)
        ctx.kernels, ctx.balls = kernels, balls
        ctx.save_for_backward(act, weight, z2, *first)
        return z2, moments

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        act, weight, z2, *first = ctx.saved_tensors
        d_act, d_weight, d_first = ctx.kernels.hidden_backward(
            ctx.balls, FirstLayer(*first), act, weight, z2, *gradients
        )
        return None, None, d_act, d_weight, *d_first


class _Pool(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, kernels: ModuleType, balls: Any, z2: Tensor, act: Tensor, weight: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        best, winners, total, gram = kernels.pool(balls, z2, act, weight)
        ctx.kernels, ctx.balls = kernels, balls
        ctx.save_for_backward(z2, act, weight, winners)
        return best, total, gram

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        return None, None, *ctx.kernels.pool_backward(ctx.balls, *ctx.saved_tensors, *gradients)
