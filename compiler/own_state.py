"""Finds the state that a module keeps in its attributes, and shows it to torch.export.

Export would take an attribute for a constant. So the module is watched for a few calls, and what
one of them leaves for the next to read moves into buffers, whose changes export does follow.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import wraps
from numbers import Real
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import (
    TreeSpec,
    keystr,
    tree_flatten,
    tree_flatten_with_path,
    tree_leaves,
    tree_map_only,
    tree_unflatten,
)

from cortex_m.compiler.eager import OF_EVERY_MODULE, agree, flat_results, holders, unchanged
from cortex_m.errors import CompileError

Example = tuple[tuple[Any, ...], dict[str, Any]]  # a call's arguments, by position and by name

_MOST_CALLS_TO_SETTLE = 8


def _buffers_of(holder: Any) -> dict[str, Any]:
    return holder._buffers if isinstance(holder, nn.Module) else {}


@dataclass(frozen=True)
class _Attribute:
    holder: Any = field(compare=False)  # a helper need not be hashable
    name: str
    path: str

    def get(self) -> Any:
        return getattr(self.holder, self.name, None)

    def set(self, value: Any) -> None:
        """As a plain attribute, even if it was a buffer."""
        _buffers_of(self.holder).pop(self.name, None)
        vars(self.holder)[self.name] = value


@dataclass(frozen=True)
class Held:
    """An attribute's value, taken apart. What is no tensor stays as it is."""

    leaves: list[Any]
    structure: TreeSpec

    @classmethod
    def of(cls, value: Any) -> "Held":
        return cls(*tree_flatten(value))

    @property
    def tensors(self) -> list[Tensor]:
        return [x for x in self.leaves if isinstance(x, Tensor)]

    @property
    def form(self) -> Any:
        return self.structure, [getattr(x, "shape", None) for x in self.leaves]

    def holding(self, tensors: Iterator[Tensor]) -> Any:
        leaves = [next(tensors).clone() if isinstance(x, Tensor) else x for x in self.leaves]
        return tree_unflatten(leaves, self.structure)

    def copy(self) -> "Held":
        return Held.of(self.holding(iter(self.tensors)))


OwnState = dict[_Attribute, Held]  # with the initial values


def _held_by(model: nn.Module) -> OwnState:
    attributes = [
        _Attribute(holder, name, f"{path}.{name}".lstrip("."))
        for path, holder in holders(model)
        for name in (*vars(holder), *_buffers_of(holder))
        if name not in OF_EVERY_MODULE
    ]
    return {attribute: Held.of(attribute.get()) for attribute in attributes}


def _memory_of(items: Any) -> list[int]:
    tensors = (x for x in tree_leaves(items) if isinstance(x, Tensor) and x.numel())
    return [x.untyped_storage().data_ptr() for x in tensors]


class _Watch(TorchDispatchMode):
    """Notes the memory that operators read and write, and what `empty` attributes first hold."""

    def __init__(self, empty: list[_Attribute]) -> None:
        super().__init__()
        self.read: set[int] = set()
        self.written: set[int] = set()
        self.first_values: OwnState = {}
        self._empty = empty

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        for attribute in self._empty:
            if attribute not in self.first_values and (held := Held.of(attribute.get())).tensors:
                self.first_values[attribute] = held.copy()
        schema = func._schema.arguments
        given = dict(zip((x.name for x in schema), args, strict=False)) | (kwargs or {})
        changed = [given.get(x.name) for x in schema if x.alias_info and x.alias_info.is_write]
        self.read.update(_memory_of(given))
        self.written.update(_memory_of(changed))
        return func(*args, **(kwargs or {}))


def _run(model: nn.Module, example: Example) -> Any:
    positional, named = tree_map_only(Tensor, torch.clone, example)
    with torch.no_grad():
        return model(*positional, **named)


def _next_call(model: nn.Module, example: Example) -> tuple[OwnState, list[_Attribute]]:
    """Runs one. Gives what it reads and then changes, and the attributes whose form it changes."""
    before = _held_by(model)
    left = {attribute: _memory_of(held.leaves) for attribute, held in before.items()}
    # While these live, no other tensor can take their addresses.
    kept_alive = [x.detach() for held in before.values() for x in held.tensors]
    with _Watch([]) as watch:
        result = _run(model, example)
    after = _held_by(model)
    now = {attribute: _memory_of(held.leaves) for attribute, held in after.items()}
    del kept_alive

    changed = [x for x in now if now[x] != left.get(x, []) or watch.written.intersection(now[x])]
    handed_on = (set(now[attribute]) - set(left.get(attribute, [])) for attribute in changed)
    used = watch.read.union(_memory_of(result), *handed_on)
    carried = {x: after[x].copy() for x in changed if used.intersection(left.get(x, []))}
    return carried, [x for x in changed if x not in before or before[x].form != after[x].form]


def _carried_over(model: nn.Module, example: Example) -> OwnState:
    """What a call leaves for the next, once all of it has the form that it will keep.

    What keeps growing may only be a log, on which no output depends.
    """
    for _ in range(_MOST_CALLS_TO_SETTLE):
        carried, unsettled = _next_call(model, example)
        if not unsettled:
            break
    for attribute in (attribute for attribute in unsettled if attribute in carried):
        held = carried.pop(attribute)
        other = Held.of(held.holding(x + 1 for x in held.tensors))
        if not agree(
            _first_calls(model, example, {}), _first_calls(model, example, {attribute: other})
        ):
            raise CompileError(
                f"the model's {attribute.path!r} changes its shape from call to call; start it at "
                "its full size, as zeros, and drop as much as each call adds"
            )
    return carried


def _started_from(given: Any, later: Held) -> Held:
    """What the attribute was `given`, in its `later` form. What that does not say is zero."""
    start = Held.of(given)
    leaves = start.leaves if start.structure == later.structure else [None] * len(later.leaves)

    def initial(leaf: Any, like: Tensor) -> Tensor:
        sizes = zip(getattr(leaf, "shape", ())[::-1], like.shape[::-1], strict=False)
        fits = isinstance(leaf, Real | Tensor) and all(n in (1, full) for n, full in sizes)
        return torch.zeros_like(like) + (leaf if fits else 0)

    pairs = zip(leaves, later.leaves, strict=True)
    leaves = [initial(x, like).detach() if isinstance(like, Tensor) else like for x, like in pairs]
    return Held(leaves, later.structure)


def _first_calls(model: nn.Module, example: Example, state: OwnState) -> list[Tensor]:
    with unchanged(model):
        for attribute, held in state.items():
            attribute.set(held.holding(iter(held.tensors)))
        return flat_results(lambda: [_run(model, example) for _ in range(2)], ())


def _set_in_first_call(model: nn.Module, example: Example, empty: list[_Attribute]) -> OwnState:
    """The values that the first call gives these before it uses them, whatever its input."""
    seen = []
    for call in (example, tree_map_only(Tensor, lambda x: (x / 2 + 0.25).to(x.dtype), example)):
        with unchanged(model), _Watch(empty) as watch:
            _run(model, call)
        seen.append(watch.first_values)
    return {x: held for x, held in seen[0].items() if agree(held.tensors, seen[1][x].tensors)}


def _as_real(x: Tensor) -> Tensor:
    return torch.view_as_real(x) if x.is_complex() else x


def _changes_itself(model: nn.Module, example: Example) -> bool:
    """Most models do not, and so are never watched."""

    def marks(held: OwnState) -> list[Any]:
        tensors = (_as_real(x) for own in held.values() for x in own.tensors)
        return [(x.data_ptr(), x.is_inference() or x._version, x.nansum().item()) for x in tensors]

    with unchanged(model):
        before = marks(_held_by(model))
        _run(model, example)
        return marks(_held_by(model)) != before


def find_own_state(model: nn.Module, example: Example) -> OwnState:
    try:
        if not _changes_itself(model, example):
            return {}
        with unchanged(model):
            later = _carried_over(model, example)
    except CompileError:
        raise
    except Exception:
        return {}  # export fails too, and says why
    state = {attribute: _started_from(attribute.get(), held) for attribute, held in later.items()}
    empty = [attribute for attribute in state if not Held.of(attribute.get()).tensors]
    if empty and not agree(_first_calls(model, example, {}), _first_calls(model, example, state)):
        for attribute, held in _set_in_first_call(model, example, empty).items():
            value = held.holding(iter(held.tensors))
            state[attribute] = _started_from(value, later[attribute])
    return state


class _WithoutData(TorchFunctionMode):
    """Export cannot follow `.data`, by which older models keep autograd from their state."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        data: Any = Tensor.data
        stand_ins: dict[Any, Any] = {data.__get__: Tensor.detach, data.__set__: Tensor.copy_}
        return stand_ins.get(func, func)(*args, **(kwargs or {}))


@contextmanager
def state_in_buffers(model: nn.Module, state: OwnState) -> Iterator[dict[str, str]]:
    """Gives what users call each of the new buffers, by its name."""
    names: dict[str, str] = {}
    forward = model.forward

    @wraps(forward)
    def through_buffers(*positional: Any, **named: Any) -> Any:
        firsts = [x for held in state.values() for x in held.tensors]
        old = (
            torch.view_as_complex(getattr(model, name)) if x.is_complex() else getattr(model, name)
            for name, x in zip(names, firsts, strict=True)
        )
        for attribute, held in state.items():
            attribute.set(held.holding(old))
        with _WithoutData():
            result = forward(*positional, **named)
        new = [x for attribute in state for x in Held.of(attribute.get()).tensors]
        for name, tensor in zip(names, new, strict=True):
            getattr(model, name).copy_(_as_real(tensor))
        for attribute in state:
            attribute.set(None)
        return result

    with unchanged(model):
        for attribute, held in state.items():
            attribute.set(None)
            for path, leaf in tree_flatten_with_path(held.holding(iter(held.tensors)))[0]:
                if isinstance(leaf, Tensor):
                    model.register_buffer(name := f"cm_state_{len(names)}", _as_real(leaf))
                    names[name] = attribute.path + keystr(path)
        if state:
            vars(model)["forward"] = through_buffers
        yield names
