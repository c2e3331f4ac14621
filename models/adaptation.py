"""Taking over the weights of a model that has other classes, input channels or parts.

A module says what the rows or columns of its tensors mean in an attribute `named_axes`, which maps
a tensor's name to an `Axis`. Those are copied by name, and any other tensor whole.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor, nn


class Axis(NamedTuple):
    dim: int  # 0 for outputs, 1 for inputs
    names: Sequence[str]  # one for each index, such as "class:chair"; they may repeat
    handicap: float = 0.0  # taken from the value that a new output starts with


def copy_weights(source: nn.Module, target: nn.Module) -> list[str]:
    """Copy all that means the same in both. Returns the names of the tensors that start afresh."""
    theirs, their_axes, our_axes = source.state_dict(), _axes(source), _axes(target)
    fresh = []
    for name, tensor in target.state_dict().items():
        given = theirs.get(name)
        if given is not None and name in our_axes and name in their_axes:
            given = _rearranged(given, their_axes[name].names, our_axes[name])
        if given is not None and given.shape == tensor.shape:
            tensor.copy_(given)
        else:
            fresh.append(name)
    return fresh


def _rearranged(tensor: Tensor, names: Sequence[str], wanted: Axis) -> Tensor:
    """A new input gets zeros, so that it changes nothing. A new output gets the mean of its kind,
    so that a new class starts less likely than the best of the old ones.
    """
    slices = tensor.movedim(wanted.dim, 0)
    places = {key: place for place, key in enumerate(_numbered(names))}
    kinds = [name.partition(":")[0] for name in names]
    result = slices.new_zeros(len(wanted.names), *slices.shape[1:])
    for index, key in enumerate(_numbered(wanted.names)):
        if key in places:
            result[index] = slices[places[key]]
        elif wanted.dim == 0:
            kind = key[0].partition(":")[0]
            if alike := [place for place, other in enumerate(kinds) if other == kind]:
                result[index] = slices[alike].mean(dim=0) - wanted.handicap
    return result.movedim(0, wanted.dim)


def _numbered(names: Sequence[str]) -> list[tuple[str, int]]:
    """Each name with the count of its appearances so far."""
    counts, numbered = Counter[str](), []
    for name in names:
        counts[name] += 1
        numbered.append((name, counts[name]))
    return numbered


def _axes(model: nn.Module) -> dict[str, Axis]:
    return {
        f"{prefix}.{name}".lstrip("."): axis
        for prefix, module in model.named_modules()
        for name, axis in getattr(module, "named_axes", {}).items()
    }
