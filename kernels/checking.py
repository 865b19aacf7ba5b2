"""Holds a filled structure to its description, as the runtime will when it loads a `.pte`."""

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import prod
from typing import Any

import numpy as np

from cortex_m.kernels import interface
from cortex_m.kernels.formulas import Apply, Fold, Formula, Index, Reference
from cortex_m.kernels.interface import Array, Field, Function, Requires, Structure

Fields = Mapping[str, Any]

_OPERATIONS: dict[str, Callable[..., Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.floordiv,
    "%": operator.mod,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "&&": np.logical_and,
    "||": np.logical_or,
    "choose": np.where,
    "smaller": np.minimum,
    "larger": np.maximum,
}
_FOLDS: dict[str, Callable[[list[int]], Any]] = {
    "total": sum,
    "product": prod,
    "greatest": lambda values: max([0, *values]),
    "every": all,
}


def pointee(item: Field, fields: Fields) -> Structure | Array | None:
    """The description of what a field points to."""
    if isinstance(item, interface.Parameters):
        routine = fields.get(item.routine)
        return routine and routine.parameters
    if isinstance(item, interface.Pointer | interface.PointerToList):
        return item.structure
    return item if isinstance(item, Array) else None


def _fitting(number: Any) -> int:
    if abs(number := int(number)) >= 1 << 31:
        raise OverflowError(f"{number} does not fit 32 bits")
    return number


@dataclass(frozen=True)
class _Scope:
    """A fold's index takes all its values at once, as an array."""

    structure: Structure
    fields: Fields
    given: Mapping[str, int]
    indices: Mapping[int, np.ndarray] = field(default_factory=dict)

    def value(self, formula: Formula) -> Any:
        if isinstance(formula, Reference):
            root, *steps = formula._steps
            if root == "given":
                return self.given[str(steps[0])]
            return self._follow(interface.Inline("it", self.structure), self.fields, steps)
        if isinstance(formula, Index):
            return self.indices[id(formula)]
        if isinstance(formula, Fold):
            index = np.arange(self.value(formula.count))
            inner = replace(self, indices={**self.indices, id(formula.index): index})
            values = np.broadcast_to(inner.value(formula.body), index.shape)
            return _fitting(_FOLDS[formula.operation](values.tolist()))
        if not isinstance(formula, Apply):
            return formula
        first = self.value(formula.operands[0])
        if formula.operation == "choose" and not isinstance(first, np.ndarray):
            return self.value(formula.operands[1 if first else 2])
        if formula.operation == "||" and not isinstance(first, np.ndarray) and first:
            return 1
        if formula.operation == "&&" and not isinstance(first, np.ndarray) and not first:
            return 0
        result = _OPERATIONS[formula.operation](first, *map(self.value, formula.operands[1:]))
        return result.astype(np.int64) if np.ndim(result) else _fitting(result)

    def _follow(self, here: Field, value: Any, steps: Sequence[Any]) -> Any:
        if not steps:
            return int(value or 0) if isinstance(here, interface.Int) else int(value is not None)
        step, *rest = steps
        if isinstance(here, Array):
            return np.ravel([] if value is None else value).astype(np.int64)[self.value(step)]
        if isinstance(here, interface.RoutinePointer):
            return value[step] if value else 0
        if isinstance(here, interface.PointerToList):
            item = interface.Inline("item", here.structure)
            found = [self._follow(item, fields, rest) for fields in value or ()]
            return np.array(found, np.int64)[self.value(step)]
        assert isinstance(here, interface.Inline | interface.Pointer)
        return self._follow(here.structure[step], (value or {}).get(step), rest)

    def supplied(self, given: Mapping[str, Formula]) -> dict[str, int]:
        return {name: self.value(formula) for name, formula in given.items()}

    def unmet(self, requires: Sequence[Requires]) -> Iterator[str]:
        return (item.message for item in requires if not self.value(item.condition))


def _scalar_faults(item: Field, value: Any) -> Iterator[str]:
    if isinstance(item, interface.Int):
        limits = np.iinfo(item.element.dtype)
        low = limits.min if item.low is None else item.low
        high = limits.max if item.high is None else item.high
        if not low <= (value or 0) <= high:
            yield f"{item.name} is {value or 0}, and not from {low} to {high}"
    elif value is None:
        if isinstance(item, interface.Pointer | interface.RoutinePointer) and not item.optional:
            yield f"{item.name} is missing"
    elif isinstance(item, interface.RoutinePointer) and value.kind is not item.kind:
        yield f"{item.name} is not a {item.kind.name}"


def _array_faults(scope: _Scope, array: Array, values: np.ndarray | None) -> Iterator[str]:
    length = scope.value(array.length)
    if values is not None and values.dtype != array.element.dtype:
        yield f"{array.name} holds {values.dtype}, and not {array.element.dtype}"
    elif (size := 0 if values is None else values.size) < length:
        yield f"{array.name} has {size} elements, and not {length}"
    elif values is not None and length:
        used = np.ravel(values)[:length]
        if array.low is not None and used.min() < scope.value(array.low):
            yield f"{array.name} holds {used.min()}, which is too low"
        if array.high is not None and used.max() > scope.value(array.high):
            yield f"{array.name} holds {used.max()}, which is too high"


def _faults(structure: Structure, fields: Fields, given: Mapping[str, int]) -> Iterator[str]:
    """Only the first means anything, since each check relies on those before it."""
    scope = _Scope(structure, fields, given)
    for name in fields.keys() - {item.name for item in structure.fields}:
        yield f"{structure.name} has no field {name}"
    for item in structure.fields:
        yield from _scalar_faults(item, fields.get(item.name))
    for item in structure.fields:
        value: Any = fields.get(item.name)
        described = item.structure if isinstance(item, interface.Inline) else pointee(item, fields)
        if isinstance(described, Array):
            yield from _array_faults(scope, described, value)
        elif isinstance(item, interface.PointerToList):
            if len(value or ()) != fields.get(item.counted_by, 0):
                yield f"{item.counted_by} does not count {item.name}"
            for member in value or ():
                yield from _faults(item.structure, member, {})
        elif described and (value is not None or not isinstance(item, interface.Pointer)):
            supplied = scope.supplied(getattr(item, "given", {}))
            yield from (f"{item.name}: {f}" for f in _faults(described, value or {}, supplied))
    yield from scope.unmet(structure.requires)


def fault_in(function: Function, fields: Fields) -> str | None:
    """What is wrong with a function's structure, if anything is."""
    scope = _Scope(function.structure, fields, {})
    try:
        fault = next(_faults(function.structure, fields, scope.supplied(function.given)), None)
        return fault or next(scope.unmet(function.layer_requirements), None)
    except OverflowError as error:
        return f"it is too large: {error}"


def value_of(formula: Formula, function: Function, fields: Fields, **arguments: int) -> int:
    """Of one of a function's formulas, such as an operand's bytes."""
    return int(_Scope(function.structure, fields, arguments).value(formula))
