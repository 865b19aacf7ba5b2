"""A layer as a call of one C kernel."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any

from cortex_m.ir import Layer, Value
from cortex_m.kernels.checking import value_of
from cortex_m.kernels.interface import Function, Scratch
from cortex_m.ops.geometry import Window

# A structure's values by name: numbers, NumPy arrays, `Routine`s, and the Fields (or a list of
# them) of a structure within it or pointed to. What is None, or left out, is zero.
Fields = dict[str, Any]
Strides = Mapping[Value, int]  # bytes between pixels, for the values that are not dense


class Slot(Enum):
    """An argument that the schedule supplies."""

    SCRATCH = auto()
    FIRST_ROW = auto()
    ROWS = auto()


@dataclass(frozen=True)
class Tiling:
    """How much of a layer one micro-kernel call computes, and the scratch that takes.

    Larger tiles spread the cost of the calls over more outputs: `cycles` is the part of a call's
    that depends on them. Tiling never changes a result, so the planner is free to trade it for RAM.
    `fields` go in the layer's structure, and `Reading` explains `lookback`.
    """

    scratch_bytes: int = 0
    cycles: float = 0
    fields: dict[str, int] = field(default_factory=dict)
    lookback: int = 1


def worth_having(options: list[Tiling]) -> tuple[Tiling, ...]:
    """From the smallest to the fastest, without those that are both larger and slower."""
    best: list[Tiling] = []
    for option in sorted(options, key=lambda tiling: (tiling.scratch_bytes, tiling.cycles)):
        if not best or option.cycles < best[-1].cycles:
            best.append(option)
    return tuple(best)


@dataclass(frozen=True)
class Reading:
    """How a kernel that works by rows reads `value`: each output pixel its window, and no more.

    Output pixels are written in order, give or take the tiling's lookback L: by the time any byte
    of pixel p is written, the kernel is done reading for every pixel up to p - L. An operand that
    is `elementwise` may instead be the output itself, if their elements are as wide. One that is
    not `ordered` has only that choice. If it is `channelwise`, L is 0 within any one channel.
    """

    value: Value
    window: Window
    elementwise: bool = False
    ordered: bool = True
    channelwise: bool = False

    @property
    def pixel_bytes(self) -> int:
        return self.window.input_channels * self.value.dtype.itemsize


@dataclass(eq=False, kw_only=True)
class Call:
    """`function(&structure, *arguments)`, where `describe` gives the structure's fields.

    The arguments give its inputs in order, and then its outputs. A call with `readings`, one for
    each of its first inputs, works by rows and through their strides and its output's; if it
    `overlaps`, it keeps to their order, and may write over them. Split into several invocations,
    each costs `restart_cycles`, and rounds its pixels up to `tile_multiple`.
    """

    layer: Layer
    function: Function
    arguments: list[Value | Slot | None]
    describe: Callable[[Strides, Tiling], Fields]
    cycles: float
    kernel: str = ""
    readings: list[Reading] = field(default_factory=list)
    tilings: tuple[Tiling, ...] = (Tiling(),)
    restart_cycles: float = 0
    tile_multiple: int = 1
    overlaps: bool = True
    # The layer's own, unless the call does only a part of it.
    inputs: list[Value] = field(default_factory=list)
    outputs: list[Value] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.inputs = self.inputs or self.layer.inputs
        self.outputs = self.outputs or self.layer.outputs

    @property
    def least_cycles(self) -> float:
        return self.cycles + self.tilings[-1].cycles

    @property
    def window(self) -> Window:
        return self.readings[0].window

    @property
    def output(self) -> Value:
        return self.outputs[0]

    @property
    def rows(self) -> int:
        return self.window.batch * self.window.y.output

    @property
    def output_pixel_bytes(self) -> int:
        return self.window.output_channels * self.output.dtype.itemsize

    def is_strided(self, value: Value) -> bool:
        """Whether the call takes `value`, wherever it uses it, with any stride between pixels."""
        read = sum(reading.value is value for reading in self.readings)
        return bool(self.readings) and read == self.inputs.count(value)


def whole_call(layer: Layer, function: Function, fields: Fields, cycles: float) -> Call:
    """A call on whole, dense tensors: its operands, then its outputs, then any scratch."""
    scratch = [item.bytes for item in function.arguments if isinstance(item, Scratch)]
    return Call(
        layer=layer,
        function=function,
        arguments=[*layer.operands, *layer.outputs, *([Slot.SCRATCH] if scratch else [])],
        describe=lambda *_: fields,
        cycles=cycles,
        tilings=(Tiling(value_of(scratch[0], function, fields) if scratch else 0),),
    )


def is_narrow(layer: Layer) -> bool:
    """Whether its operands and results are all int8."""
    return all(value.dtype.itemsize == 1 for value in (*layer.inputs, *layer.outputs))


def stride_of(value: Value, strides: Strides) -> int:
    """The bytes from one pixel to the next."""
    return strides.get(value, (value.shape or (1,))[-1] * value.dtype.itemsize)


def window_fields(window: Window, layer: Layer, strides: Strides, zero_point: int) -> Fields:
    """A `cm_window`."""
    return {
        "y": vars(window.y),
        "x": vars(window.x),
        "input_channels": window.input_channels,
        "output_channels": window.output_channels,
        "input_stride": stride_of(layer.input, strides),
        "output_stride": stride_of(layer.output, strides),
        "input_zero_point": zero_point,
    }
