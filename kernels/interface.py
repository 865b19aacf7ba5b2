"""The vocabulary in which a kernel's C interface is described, once.

To add a kernel, write its C, describe it at the top level of its family's module (alone, or in a
list or dict; see catalogue.py), and run `bazel run //kernels:generate`. That writes its structure
and prototype into the headers, its offsets for assembly, and the decoder and checks with which the
delegate runs it from a `.pte`. After a merge conflict in generated text, run it again.

    SCALE_LAYER = Structure(
        "cm_scale_s16_layer",
        [
            count("channels"),
            Array("gains", INT32, length=it.channels, low=0),
            Inline("output", SCALING),
        ],
        requires=[Requires(it.channels % 4 == 0, "the channels are not a multiple of 4")],
    )
    SCALE = Function(
        "cm_scale_s16",
        SCALE_LAYER,
        [
            Reads("input", INT16, bytes=2 * given.rows * it.channels),
            Writes("output", INT16, bytes=2 * given.rows * it.channels),
            count("rows"),
        ],
        sources=["common/scale_s16.c"],
    )

    @kernel(Scale)
    def _scale(op: Scale, layer: Layer, target: Target) -> Call:
        fields = {"channels": 16, "gains": op.gains.numpy(), "output": asdict(op.output)}
        ...  # a `Call` of SCALE with these fields: see calls.py

Formulas (formulas.py) name fields as `it.window.x.stride`, elements as `it.runs[2 * i]`, a
routine's properties as `it.gemm.pixels`, and a function's integer arguments as `given.rows`. A
pointer counts as 1, or as 0 if it is NULL. A structure may also use `given.name` for something that
only its holder knows, which supplies it: `Inline("rescale", RESCALE, given={"channels": ...})`.

A `.pte` is data, not trusted code. So a description must say enough that **any** structure and
arguments that meet it keep the kernel inside its operands and arrays, and let it end, whatever the
operands hold. A released description never changes: what differs gets a new name.

`sources` are paths below kernels/. Those in `dsp/` and `helium/` go only to such cores.
"""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Literal

import numpy as np

from cortex_m.kernels.formulas import Formula, given_names
from cortex_m.kernels.packing import Layout

# Kernels index with 32 bits, and multiply offsets by small factors.
LARGEST = 1 << 28

Library = Literal["native", "cmsis-nn"]


@dataclass(frozen=True)
class Element:
    c_type: str
    dtype: np.dtype

    @property
    def bytes(self) -> int:
        return self.dtype.itemsize


INT8, UINT8, INT16, UINT16, INT32, UINT32, INT64 = (
    Element(f"{name}_t", np.dtype(name))
    for name in ("int8", "uint8", "int16", "uint16", "int32", "uint32", "int64")
)
FLOAT = Element("float", np.dtype("float32"))
VOID = Element("void", np.dtype("uint8"))


@dataclass(frozen=True, eq=False)
class Described:
    """`note` becomes its comment in C."""

    name: str
    _: KW_ONLY
    note: str = ""

    @property
    def short_name(self) -> str:
        return self.name.removeprefix("cm_")


@dataclass(frozen=True, eq=False)
class Requires:
    """`message` says what is wrong if the condition does not hold."""

    condition: Formula
    message: str


@dataclass(frozen=True, eq=False)
class Define(Described):
    value: int


# ---- Fields ----


@dataclass(frozen=True, eq=False)
class Int(Described):
    """From `low` to `high`, which default to its type's. Also a function's integer argument."""

    low: int | None = None
    high: int | None = None
    element: Element = INT32


def count(name: str, most: int = LARGEST, note: str = "") -> Int:
    return Int(name, 1, most, note=note)


def offset(name: str, note: str = "") -> Int:
    return Int(name, 0, LARGEST, note=note)


def signed_offset(name: str, note: str = "") -> Int:
    return Int(name, -LARGEST, LARGEST, note=note)


def flag(name: str, note: str = "") -> Int:
    return Int(name, 0, 1, note=note)


def int8_value(name: str, note: str = "") -> Int:
    """An int32 that holds a zero point, say, or a clamp."""
    return Int(name, -128, 127, note=note)


def int16_value(name: str, note: str = "") -> Int:
    return Int(name, -32768, 32767, note=note)


@dataclass(frozen=True, eq=False)
class Float(Described):
    pass


@dataclass(frozen=True, eq=False)
class Array(Described):
    """Points to at least `length` constants, each from `low` to `high`. If none, it may be NULL.

    It is aligned to its element, or to `alignment` if that is more.
    """

    element: Element
    length: Formula
    low: "Formula | None" = None
    high: "Formula | None" = None
    alignment: int = 1


@dataclass(frozen=True, eq=False)
class Inline(Described):
    """A structure within a structure."""

    structure: "Structure"
    given: Mapping[str, Formula] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Pointer(Described):
    structure: "Structure"
    given: Mapping[str, Formula] = field(default_factory=dict)
    optional: bool = False


@dataclass(frozen=True, eq=False)
class PointerToList(Described):
    """To as many structures as the field `counted_by` says. They go on the stack: keep it short."""

    structure: "Structure"
    counted_by: str
    most: int


@dataclass(frozen=True, eq=False)
class RoutinePointer(Described):
    """The properties of a NULL one are 0."""

    kind: "RoutineKind"
    optional: bool = False


@dataclass(frozen=True, eq=False)
class Parameters(Described):
    """A `const void *` to the `parameters` of whichever routine the field `routine` names."""

    routine: str
    given: Mapping[str, Formula] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class WorkingPointer(Described):
    """In a structure that a kernel fills in for a micro-kernel, and that no `.pte` can hold."""

    points_to: str


Field = (
    Int
    | Float
    | Array
    | Inline
    | Pointer
    | PointerToList
    | RoutinePointer
    | Parameters
    | WorkingPointer
)


@dataclass(frozen=True, eq=False)
class Structure(Described):
    """With an `assembly_prefix` of GEMM, cm_asm.inc has the offset of `depth` as GEMM_DEPTH."""

    fields: Sequence[Field]
    requires: Sequence[Requires] = ()
    assembly_prefix: str = ""

    def __getitem__(self, name: str) -> Field:
        for member in self.fields:
            if member.name == name:
                return member
        raise KeyError(f"{self.name} has no field {name!r}")


# ---- Micro-kernels ----


@dataclass(frozen=True, eq=False)
class RoutineKind(Described):
    """The C type of micro-kernels that a structure chooses among. `parameters` is C.

    `properties` has each one's name and meaning. With a `table` of GEMMS, the header lists each
    instruction set's routines and their properties, as CM_HELIUM_GEMMS(X).
    """

    parameters: str
    properties: Mapping[str, str] = field(default_factory=dict)
    table: str = ""


@dataclass(frozen=True, eq=False)
class Routine(Described):
    """Properties that it does not give are 0.

    One with an `isa` exists on those cores alone, and on a host as a twin in plain C. One with a
    `portable_alias` is that other routine wherever there is no assembly. Unless it
    `is_in_table`, the twins that its kind's table makes leave it out.
    """

    kind: RoutineKind
    properties: Mapping[str, int] = field(default_factory=dict)
    _: KW_ONLY
    sources: Sequence[str]
    isa: Literal["portable", "dsp", "helium"] | None = None
    packing: Layout | None = None
    parameters: Structure | Array | None = None
    portable_alias: str = ""
    is_in_table: bool = True
    uses: Sequence["Helper"] = ()
    library: Library = "native"

    @property
    def layout(self) -> Layout:
        assert self.packing is not None, f"{self.name} reads no packed weights"
        return self.packing

    def __getitem__(self, name: str) -> int:
        if name not in self.kind.properties:
            raise KeyError(f"{self.kind.name} has no property {name!r}")
        return int(self.properties.get(name, 0))


@dataclass(frozen=True, eq=False)
class Helper(Described):
    """A micro-kernel that kernels call by name, and that every core has. `parameters` is C."""

    parameters: str
    _: KW_ONLY
    sources: Sequence[str]
    returns: str = "void"
    uses: Sequence["Helper"] = ()


# ---- Kernel functions ----


@dataclass(frozen=True, eq=False)
class Operand(Described):
    """The kernel stays within `bytes` of this pointer, which may be NULL if that is 0.

    `alignment` defaults to the element's size. An `optional` one may always be NULL.
    """

    element: Element
    bytes: Formula
    alignment: "Formula | None" = None
    optional: bool = False


class Reads(Operand):
    pass


class Writes(Operand):
    """And perhaps reads."""


class Scratch(Writes):
    """It never overlaps another operand, so a kernel may keep offsets in it."""

    def __init__(self, bytes: Formula, alignment: int = 4) -> None:  # noqa: A002
        super().__init__("scratch", VOID, bytes, alignment)


@dataclass(frozen=True, eq=False)
class Function(Described):
    """`void name(const structure *layer, arguments...)`. `given` is for its structure.

    It `tolerates_overlap` if no address and no loop depends on what its operands hold, so that
    writing over an input can at worst give a wrong answer. Otherwise that is refused.

    For what only the library it forwards to can know, `confirmed_by` names a C function,
    `int name(const structure *layer)`, that the runtime asks when it loads a `.pte`.
    """

    structure: Structure
    arguments: Sequence[Operand | Int]
    _: KW_ONLY
    sources: Sequence[str]
    given: Mapping[str, Formula] = field(default_factory=dict)
    uses: Sequence[Helper] = ()
    requires: Sequence[Requires] = ()
    tolerates_overlap: bool = False
    confirmed_by: str = ""
    library: Library = "native"

    @property
    def layer_requirements(self) -> list[Requires]:
        """Those that do not depend on its arguments."""
        return [item for item in self.requires if not given_names(item.condition)]
