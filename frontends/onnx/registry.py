"""The table of converters, and what they share.

A converter is a function in torch. It takes a node's inputs in order, with None for one that is
left out, and its attributes by name. So one parameter serves for what was an attribute in old
opsets and is an input in new ones, and an attribute that nothing understands is an error.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from torch import Tensor

from cortex_m.frontends.recording import is_constant
from cortex_m.frontends.values import NotConvertible

Convert = Callable[..., Any]
Integers = Tensor | Sequence[int]
_Function = TypeVar("_Function", bound=Convert)

# By operator, and then by the first opset that each converter serves.
CONVERTERS: dict[str, dict[int, Convert]] = {}


def converter(*names: str, since: int = 0) -> Callable[[_Function], _Function]:
    """One that has a parameter `output_count` is told how many results the node has."""

    def register(convert: _Function) -> _Function:
        for name in names:
            CONVERTERS.setdefault(name, {})[since] = convert
        return convert

    return register


def converter_for(name: str, opset: int) -> Convert | None:
    versions = CONVERTERS.get(name)
    return versions[max(since for since in versions if since <= opset)] if versions else None


def listed(values: Tensor | Sequence[Any] | None) -> list[Any]:
    """The numbers of an attribute or of a constant input."""
    return values.flatten().tolist() if isinstance(values, Tensor) else list(values or ())


def number(value: Any) -> Any:
    return value.item() if isinstance(value, Tensor) else value


def axis_of(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise ValueError(f"there is no axis {axis} among {rank}")
    return axis % rank


def require_constant(what: str, *tensors: Tensor | None) -> None:
    if not all(map(is_constant, tensors)):
        raise NotConvertible(f"its {what} must be constant")


def per_channel(values: Tensor, x: Tensor) -> Tensor:
    """A vector, shaped to broadcast along `x`'s axis 1."""
    return values.reshape(-1, *[1] * (x.dim() - 2))
