"""A layer as a call of one C kernel."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any

from cortex_m.kernels.contracts import Reading
from cortex_m.kernels.geometry import Window
from cortex_m.kernels.tiling import Tiling
from cortex_m.ops.dialect import Operator
from cortex_m.ops.program import Layer, Value

Fields = dict[str, Any]
Strides = Mapping[Value, int]


class Slot(Enum):
    """An argument that the schedule supplies."""

    SCRATCH = auto()
    FIRST_ROW = auto()
    ROWS = auto()


@dataclass(frozen=True)
class Symbol:
    """A field that names something in C."""

    name: str


@dataclass(frozen=True)
class Record:
    """A field that points to further structures."""

    c_type: str
    fields: Fields | list[Fields]


@dataclass(eq=False)
class Call:
    """`function(&layer, *arguments)`, where `describe` gives the fields of the `c_type` layer.

    A call with `readings` works by rows, and through the strides of those operands and of its
    output; if it `overlaps`, it keeps to their order, and may write over them. `work` estimates
    its instructions, only to weigh one plan against another.
    """

    layer: Layer
    function: str
    c_type: str
    arguments: list[Value | Slot | None]
    describe: Callable[[Strides, Tiling], Fields]
    parts: list[str]
    kernel: str = ""
    readings: list[tuple[Value, Reading]] = field(default_factory=list)
    tilings: tuple[Tiling, ...] = (Tiling(0, 0, {}),)
    macs: int = 0
    work: float = 0
    tile_multiple: int = 1
    overlaps: bool = True

    @property
    def window(self) -> Window:
        return self.readings[0][1].window

    @property
    def output(self) -> Value:
        return self.layer.outputs[0]

    @property
    def rows(self) -> int:
        return self.window.batch * self.window.y.output

    def is_strided(self, value: Value) -> bool:
        """Whether the call takes `value`, wherever it uses it, with any stride between pixels."""
        read = sum(operand is value for operand, _ in self.readings)
        return bool(self.readings) and read == self.layer.inputs.count(value)


def plain_call(
    layer: Layer, function: str, c_type: str, fields: Fields, parts: list[str], macs: int = 0
) -> Call:
    """A call on whole, dense tensors: its inputs, then its outputs, then any scratch."""
    a = layer.arguments
    arguments = [getattr(a, name) for name in layer.operator.activations] + layer.outputs
    call = Call(layer, function, c_type, arguments, lambda *_: fields, parts, macs=macs)
    call.work = 2 * macs + 8 * sum(value.count for value in (*layer.inputs, *layer.outputs))
    if layer.operator.scratch:
        call.arguments.append(Slot.SCRATCH)
        call.tilings = (Tiling(layer.operator.scratch(a), 0, {}),)
    return call


def scaling_fields(scaling: list[int]) -> Fields:
    return dict(zip(("multiplier", "shift", "zero_point", "min", "max"), scaling, strict=True))


def window_fields(window: Window, layer: Layer, strides: Strides, zero_point: int) -> Fields:
    return {
        "y": vars(window.y),
        "x": vars(window.x),
        "input_channels": window.input_channels,
        "output_channels": window.output_channels,
        "input_stride": strides.get(layer.inputs[0], window.input_channels),
        "output_stride": strides.get(layer.outputs[0], window.output_channels),
        "input_zero_point": zero_point,
    }


Lowering = Callable[[Layer, str], Call]
LOWERINGS: dict[str, Lowering] = {}


def lowering(*operators: Operator) -> Callable[[Lowering], Lowering]:
    """Registers a function from a layer and an instruction set to its call."""

    def register(lower: Lowering) -> Lowering:
        LOWERINGS.update({operator.name: lower for operator in operators})
        return lower

    return register
