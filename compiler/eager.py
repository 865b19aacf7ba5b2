"""The model as the user wrote it, which every result is judged by."""

import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import TreeSpec, tree_leaves, tree_unflatten

from cortex_m.compiler.samples import Call, CallFile
from cortex_m.errors import CompileError

FloatModel = Callable[[Call], list[Tensor]]

OF_EVERY_MODULE = frozenset(vars(nn.Module()))
# Enough for a cache with an object for each layer, and too little to reach a trainer's data.
_DEEPEST_HELPER = 2
_LIBRARIES = {"torch", "numpy", *sys.stdlib_module_names} - {"__main__"}

_Container = list | dict | set | deque


def _is_helper(item: Any) -> bool:
    """An object of the user's that is no module, such as a cache."""
    is_own = type(item).__module__.partition(".")[0] not in _LIBRARIES
    if not (is_own or isinstance(item, SimpleNamespace)):
        return False
    return hasattr(item, "__dict__") and not isinstance(item, nn.Module | Tensor | type)


def holders(model: nn.Module) -> list[tuple[str, Any]]:
    """What may have attributes that `forward` changes, each with its path."""
    found, searched = {id(x): (path, x) for path, x in model.named_modules()}, 0
    for _ in range(_DEEPEST_HELPER):
        waiting, searched = list(found.values())[searched:], len(found)
        for path, holder in waiting:
            own = {name: x for name, x in vars(holder).items() if name not in OF_EVERY_MODULE}
            for name, value in own.items():
                for i, item in enumerate(filter(_is_helper, tree_leaves(value))):
                    inner = f"{path}.{name}".lstrip(".") + ("" if item is value else f"[{i}]")
                    found.setdefault(id(item), (inner, item))
    return list(found.values())


def _identities(container: Any) -> list[int]:
    values = container.values() if isinstance(container, dict) else ()
    return [id(item) for item in (*container, *values)]


def _refill(container: Any, contents: list[Any] | dict[Any, Any]) -> None:
    """One that is as it was is left alone: it may be frozen, or another thread may read it."""
    if _identities(container) == _identities(contents):
        return
    container.clear()
    if isinstance(container, list | deque):
        container.extend(contents)
    else:
        container.update(contents)


@contextmanager
def unchanged(model: nn.Module) -> Iterator[None]:
    """Puts back whatever running the model changes in it.

    This stands in for a deep copy, which many modules do not survive: a closure still reaches the
    original's layers, and a cached activation cannot be copied at all.
    """
    attributes = [vars(holder) for _, holder in holders(model)]
    containers = [
        x for own in attributes for x in (own, *own.values()) if isinstance(x, _Container)
    ]
    saved = [(x, dict(x) if isinstance(x, dict) else list(x)) for x in containers]
    tensors = {id(x): x for x in tree_leaves([held for _, held in saved]) if isinstance(x, Tensor)}
    values = [(x, x.detach().clone()) for x in tensors.values() if not isinstance(x, nn.Parameter)]
    try:
        yield
    finally:
        for container, contents in saved:
            _refill(container, contents)
        for tensor, value in values:
            if not tensor.equal(value):
                tensor.data.copy_(value)


def flat_results(function: Callable[..., Any], arguments: Any) -> list[Tensor]:
    with torch.no_grad():
        return [x.clone() for x in tree_leaves(function(*arguments)) if isinstance(x, Tensor)]


def as_written(
    model: nn.Module, structure: TreeSpec | None = None, types: Sequence[torch.dtype] = ()
) -> FloatModel:
    """The module on a flat call, given its arguments' `structure` and `types` if they have any.

    It gets copies, as it may write to its inputs.
    """

    def run(call: Call) -> list[Tensor]:
        copies = [x.to(types[i] if types else x.dtype, copy=True) for i, x in enumerate(call)]
        positional, named = tree_unflatten(copies, structure) if structure else (copies, {})
        return flat_results(partial(model, **named), positional)

    return run


def agree(first: list[Tensor], second: list[Tensor], share: float = 1e-5) -> bool:
    """To within this `share` of each tensor's largest element."""

    def close(a: Tensor, b: Tensor) -> bool:
        tolerance = share * float(a.double().nan_to_num(0, 0, 0).abs().max())
        return a.shape == b.shape and a.allclose(b, rtol=0, atol=tolerance, equal_nan=True)

    return len(first) == len(second) and all(map(close, first, second))


def outputs_of(model: FloatModel, calls: CallFile, numbers: list[int]) -> dict[int, list[Tensor]]:
    """The results of these calls. Refuses a model that gives others when a call is repeated."""
    results = {number: model(calls[number]) for number in numbers}
    for again in (numbers[0], numbers[len(numbers) // 2]):
        if not agree(results[again], model(calls[again])):
            raise CompileError(
                "the model gives different outputs for the same input, so it is not a function of "
                "its inputs: it draws random numbers, or keeps something that is not a tensor of "
                "one of its modules, such as a count of its calls. Keep that in such a tensor, or "
                "pass it in as an argument"
            )
    return results
