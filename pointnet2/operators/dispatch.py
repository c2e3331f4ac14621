"""Declaring an operator, and the one way from any operator to its kernel."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, TypeVar, cast

import torch
from torch import Tensor
from torch.utils._pytree import tree_flatten, tree_leaves, tree_map_only, tree_unflatten

from ...utils.errors import InputError
from ..backends import load_backend

Function = TypeVar("Function", bound=Callable[..., Any])

# `torch.library.custom_op` would cost more for each call, and import the compiler on the first.
_library = torch.library.Library("votelab", "FRAGMENT")


def operator(shapes: Function, prefix: str = "") -> Function:
    """Make an operator of a function that returns empty results of the right shapes.

    Its annotations give the schema. Its kernel is the back end's function of the same name, which
    is given contiguous tensors and the arguments after `backend`.
    """
    name = prefix + shapes.__name__
    _library.define(name + torch.library.infer_schema(shapes, mutates_args=()))
    _library.impl(name, run := partial(run_kernel, shapes.__name__), "CompositeExplicitAutograd")
    torch.library.register_fake(f"votelab::{name}", shapes, lib=_library)
    registered = getattr(torch.ops.votelab, name).default

    def call(*arguments: Any) -> Any:
        # The dispatcher costs as much as a small kernel, and is needed only by what records calls.
        if torch.compiler.is_compiling() or _is_watched():
            return registered(*arguments)
        if not (torch.is_grad_enabled() and torch._C._any_requires_grad(*arguments)):
            return run(*arguments)
        if list in map(type, arguments):  # which an autograd function would not look into
            return registered(*arguments)
        return call.differentiable(*arguments)  # type: ignore[attr-defined]

    vars(call).update(registered=registered, differentiable=registered, run=run)
    return cast(Function, call)


def _is_watched() -> bool:
    return bool(
        torch._C._len_torch_dispatch_stack()
        or torch._C._is_tracing()
        or torch._C._are_functorch_transforms_active()
    )


def gradient_of(
    target: Any, keep: Callable[[Any, Any], Any], first_only: bool = False
) -> Callable[[Function], Function]:
    """Register the formula that gives the gradient of each of an operator's inputs.

    It is given what `keep(inputs, output)` picked, and then the gradient of each output, or with
    `first_only` that of the first: none then flows back through the others.
    """

    def save(ctx: Any, inputs: Any, output: Any) -> None:
        kept, ctx.structure = keep(inputs, output), None
        if list in map(type, kept):
            kept, ctx.structure = tree_flatten(tuple(kept))
        ctx.save_for_backward(*[x if isinstance(x, Tensor) else None for x in kept])
        ctx.others = [None if isinstance(x, Tensor) else x for x in kept]
        if first_only:
            ctx.mark_non_differentiable(*output[1:])
        ctx._materialize_non_diff_grads = False  # an output of indices needs no tensor of zeros

    def forward(ctx: Any, *inputs: Any) -> Any:
        save(ctx, inputs, output := target.run(*inputs))
        return output

    def register(formula: Function) -> Function:
        def backward(ctx: Any, *gradients: Tensor) -> Any:
            pairs = zip(ctx.saved_tensors, ctx.others, strict=True)
            kept = [other if tensor is None else tensor for tensor, other in pairs]
            if ctx.structure is not None:
                kept = tree_unflatten(kept, ctx.structure)
            return formula(*kept, *(gradients[:1] if first_only else gradients))

        torch.library.register_autograd(
            target.registered, backward, setup_context=save, lib=_library
        )
        methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
        function: Any = type(target.registered.__name__, (torch.autograd.Function,), methods)
        # `Function.apply` itself only adds support for the transforms that `_is_watched` sees.
        target.differentiable = super(torch.autograd.Function, function).apply
        return formula

    return register


def run_kernel(name: str, backend: str, *arguments: Any) -> Any:
    if torch.compiler.is_dynamo_compiling():
        # After a graph break, the compiler would otherwise follow the call into Numba or Triton.
        return _run_untraced(name, backend, *arguments)
    kernel = getattr(load_backend(backend), name)
    first = arguments[0] if isinstance(arguments[0], Tensor) else tree_leaves(arguments[0])[0]
    if backend != "numba" or first.is_cpu:
        results = kernel(*_contiguous(arguments))
        if isinstance(results, Tensor):
            return results.contiguous()
        return type(results)(_contiguous(results))
    if first.is_cuda and torch.cuda.is_current_stream_capturing():
        raise InputError("A CUDA graph cannot hold searches that run on the CPU. Omit --capture.")
    results = run_kernel(name, backend, *tree_map_only(Tensor, lambda x: x.cpu(), arguments))
    return tree_map_only(Tensor, lambda x: x.to(first.device), results)


_run_untraced = torch._disable_dynamo(run_kernel)  # imports the compiler only when it is called


def _contiguous(values: Iterable[Any]) -> list[Any]:
    """Compilers trust the declared strides, and Numba would compile again for each other layout."""
    return [
        x.contiguous() if isinstance(x, Tensor) else _contiguous(x) if type(x) is list else x
        for x in values
    ]
