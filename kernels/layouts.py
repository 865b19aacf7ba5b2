"""Where a described structure's fields lie: in C on a core, and in a record of a `.pte`."""

from collections.abc import Iterator

from cortex_m.kernels.interface import (
    Array,
    Field,
    Float,
    Inline,
    Int,
    Operand,
    Pointer,
    PointerToList,
    Reads,
    RoutinePointer,
    Structure,
    WorkingPointer,
)
from cortex_m.ops.geometry import round_up


def c_type(item: Field | Operand) -> str:
    """As it stands before a name."""
    if isinstance(item, Int):
        return f"{item.element.c_type} "
    if isinstance(item, Float):
        return "float "
    if isinstance(item, Inline):
        return f"{item.structure.name} "
    if isinstance(item, Array | Reads):
        return f"const {item.element.c_type} *"
    if isinstance(item, Operand):
        return f"{item.element.c_type} *"
    if isinstance(item, Pointer | PointerToList):
        return f"const {item.structure.name} *"
    if isinstance(item, RoutinePointer):
        return f"{item.kind.name} *"
    return f"{item.points_to} *" if isinstance(item, WorkingPointer) else "const void *"


def _size(field: Field) -> int:
    if isinstance(field, Inline):
        return size_on_core(field.structure)
    return field.element.bytes if isinstance(field, Int) else 4


def _alignment(field: Field) -> int:
    if isinstance(field, Inline):
        return max(map(_alignment, field.structure.fields))
    return _size(field)


def offsets_on_core(structure: Structure) -> Iterator[tuple[Field, int]]:
    end = 0
    for field in structure.fields:
        start = round_up(end, _alignment(field))
        yield field, start
        end = start + _size(field)


def size_on_core(structure: Structure) -> int:
    *_, (last, start) = offsets_on_core(structure)
    return round_up(start + _size(last), max(map(_alignment, structure.fields)))


def words_in_record(item: Field | Structure) -> int:
    if isinstance(item, Structure):
        return sum(map(words_in_record, item.fields))
    if isinstance(item, Inline):
        return words_in_record(item.structure)
    return 2 if _size(item) == 8 else 1


def id_of(name: str) -> int:
    """What the runtime finds a kernel by: the 32-bit FNV-1a hash of its name."""
    value = 2166136261
    for byte in name.encode():
        value = (value ^ byte) * 16777619 % (1 << 32)
    return value
