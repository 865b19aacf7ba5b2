"""The model as the user wrote it, which every result is judged by."""

import copy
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

# Enough for a cache with an object for each layer, and too little to reach a trainer's data.
_DEEPEST_HELPER = 2


def _is_helper(item: Any) -> bool:
    """An object of the user's that is no module, such as a cache."""
    package = type(item).__module__.partition(".")[0]
    is_own = package == "__main__" or package not in ("torch", "numpy", *sys.stdlib_module_names)
    is_plain = hasattr(item, "__dict__") and not isinstance(item, nn.Module | Tensor | type)
    return is_plain and (is_own or isinstance(item, SimpleNamespace))


def holders(model: nn.Module) -> list[tuple[str, Any]]:
    """What may have attributes that `forward` changes, each with its path."""
    found = {id(module): (path, module) for path, module in model.named_modules()}
    for _ in range(_DEEPEST_HELPER):
        for path, holder in list(found.values()):
            for name, value in vars(holder).items():
                for i, item in enumerate(filter(_is_helper, tree_leaves(value))):
                    inner = f"{path}.{name}".lstrip(".") + ("" if item is value else f"[{i}]")
                    found.setdefault(id(item), (inner, item))
    return list(found.values())


def _held_by(holder: Any) -> dict[str, Any]:
    """Its attributes, with containers copied, as `forward` may change those in place."""
    return {
        name: copy.copy(value) if isinstance(value, list | dict | set | deque) else value
        for name, value in vars(holder).items()
    }


@contextmanager
def unchanged(model: nn.Module) -> Iterator[None]:
    """Puts back whatever running the model changes in it.

    This stands in for a deep copy, which many modules do not survive: a closure still reaches the
    original's layers, and a cached activation cannot be copied at all.
    """
    saved = [(x, dict(vars(x)), _held_by(x)) for _, x in holders(model)]
    tensors = [x for x in tree_leaves([held for _, _, held in saved]) if isinstance(x, Tensor)]
    contents = [(x, x.detach().clone()) for x in tensors if not isinstance(x, nn.Parameter)]
    try:
        yield
    finally:
        for holder, attributes, held in saved:
            vars(holder).clear()
            vars(holder).update(attributes)
            for name, container in attributes.items():
                if isinstance(container, list | deque):
                    container.clear()
                    container.extend(held[name])
                elif isinstance(container, dict | set):
                    container.clear()
                    container.update(held[name])
        for tensor, content in contents:
            if not tensor.equal(content):
                tensor.data.copy_(content)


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
