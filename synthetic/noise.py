"""Smooth random fields, blended from the nodes of a repeating grid."""

from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from .jit import inlined

NODES = 16  # along each axis
CHANNELS = 4
SIDE = NODES + 1  # the first node is repeated at the end, so that blending need not wrap around
_PADDED = np.pad(np.arange(NODES**3).reshape(NODES, NODES, NODES), (0, 1), "wrap").ravel()


def random_field(rng: np.random.Generator) -> np.ndarray:
    """Standard normal values (SIDE³, CHANNELS) at the nodes."""
    return rng.standard_normal((NODES**3, CHANNELS), np.float32).take(_PADDED, axis=0)


@inlined
def noise(field: np.ndarray, xyz: np.ndarray, per_metre: float, values: np.ndarray) -> None:
    """Write the values (N, CHANNELS) at points (N, 3), with so many nodes to the metre."""
    coordinates = xyz.reshape(-1)
    nodes, fractions = np.empty(xyz.size, np.int32), np.empty(xyz.size, np.float32)
    for n in range(xyz.size):
        position = (coordinates[n] + 99) * per_metre
        nodes[n], fractions[n] = np.int32(position) & (NODES - 1), position - np.floor(position)
    for n in range(len(xyz)):
        corner = (nodes[3 * n] * SIDE + nodes[3 * n + 1]) * SIDE + nodes[3 * n + 2]
        u, v, w = fractions[3 * n], fractions[3 * n + 1], fractions[3 * n + 2]
        values[n, 0], values[n, 1], values[n, 2], values[n, 3] = _trilinear(field, corner, u, v, w)


def _define_trilinear(typing: Any, field: Any, corner: Any, u: Any, v: Any, w: Any) -> Any:
    """Blend the eight nodes from `corner` on, with the channels in one vector register.

    Numba vectorises loops only, and would blend the channels one at a time.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector, lanes = ir.VectorType(ir.FloatType(), CHANNELS), ir.IntType(32)
        data = context.make_array(field)(context, builder, args[0]).data
        first = builder.gep(builder.bitcast(data, vector.as_pointer()), [args[1]])
        offsets = [(i * SIDE + j) * SIDE + k for i, j, k in np.ndindex(2, 2, 2)]
        values = [builder.load(builder.gep(first, [lanes(n)]), align=4) for n in offsets]
        add, multiply = (partial(op, flags=["contract"]) for op in (builder.fadd, builder.fmul))
        for fraction in reversed(args[2:]):
            weight = vector(None)
            for lane in range(CHANNELS):
                weight = builder.insert_element(weight, fraction, lanes(lane))
            pairs = zip(values[::2], values[1::2], strict=True)
            values = [add(a, multiply(weight, builder.fsub(b, a))) for a, b in pairs]
        channels = [builder.extract_element(values[0], lanes(lane)) for lane in range(CHANNELS)]
        return context.make_tuple(builder, signature.return_type, channels)

    return types.UniTuple(types.float32, CHANNELS)(field, corner, u, v, w), generate


_trilinear: Any = intrinsic(_define_trilinear)
