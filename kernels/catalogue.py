"""Finds every description of a kernel's interface, and what each one depends on."""

import re
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any, TypeVar

from cortex_m.kernels import families
from cortex_m.kernels.interface import (
    Define,
    Described,
    Function,
    Helper,
    Inline,
    Parameters,
    Pointer,
    PointerToList,
    Routine,
    RoutineKind,
    RoutinePointer,
    Structure,
)

_LISTED = (Define, Structure, RoutineKind, Routine, Helper, Function)

T = TypeVar("T", bound=Described)


def _held_by(item: Any) -> Iterator[Described]:
    if isinstance(item, _LISTED):
        yield item
        if isinstance(item, Function):
            yield item.structure
    elif isinstance(item, list | tuple | dict):
        for member in item.values() if isinstance(item, dict) else item:
            yield from _held_by(member)


@cache
def by_name() -> Mapping[str, Described]:
    """Everything at the top level of the families' modules, in their order."""
    found: dict[str, Described] = {}
    for members in map(vars, families.MODULES):
        for item in _held_by([value for key, value in members.items() if key[:2] != "__"]):
            if found.setdefault(item.name, item) is not item:
                raise ValueError(f"{item.name} is described twice")
    return found


def every(category: type[T]) -> list[T]:
    return [item for item in by_name().values() if isinstance(item, category)]


def routines_of(kind: RoutineKind) -> list[Routine]:
    return [routine for routine in every(Routine) if routine.kind is kind]


def parameter_choices(structure: Structure, field: Parameters) -> list[Routine]:
    """A routine for each thing that `field` may point to."""
    pointer = structure[field.routine]
    assert isinstance(pointer, RoutinePointer)
    choices = {routine.parameters: routine for routine in routines_of(pointer.kind)}
    return [routine for parameters, routine in choices.items() if parameters is not None]


def named_in_c(item: Described) -> list[Described]:
    """The types that the declaration of `item` mentions."""
    if isinstance(item, Function):
        return [item.structure]
    if isinstance(item, Routine):
        return [item.kind, *([item.parameters] if isinstance(item.parameters, Structure) else [])]
    if isinstance(item, RoutineKind | Helper):
        return [by_name()[name] for name in re.findall(r"\bcm_\w+", item.parameters)]
    return [
        field.kind if isinstance(field, RoutinePointer) else field.structure
        for field in (item.fields if isinstance(item, Structure) else ())
        if isinstance(field, Inline | Pointer | PointerToList | RoutinePointer)
    ]


def with_dependencies(*items: Described) -> list[Described]:
    """Each after the types that it mentions, except where two mention each other."""
    seen: set[Described] = set()

    def visit(item: Described) -> Iterator[Described]:
        if item not in seen:
            seen.add(item)
            for other in named_in_c(item):
                yield from visit(other)
            yield item

    return [found for item in items for found in visit(item)]
