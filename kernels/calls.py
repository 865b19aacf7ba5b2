"""A layer as a call of one C kernel."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any

from cortex_m.ir import Layer, Value
from cortex_m.kernels import costs
from cortex_m.kernels.checking import value_of
from cortex_m.kernels.interface import Function, Scratch
from cortex_m.ops.geometry import Window
from cortex_m.targets import Target

# A structure's values by name: numbers, NumPy arrays, `Routine`s, and the Fields (or a list of
# them) of a structure within it or pointed to. What is None, or left out, is zero.
Fields = dict[str, Any]
Strides = Mapping[Value, int]  # bytes between pixels, for the values that are not dense


class Slot(Enum):
    """An argument that the schedule supplies."""

    SCRATCH = auto()
    FIRST_ROW = auto()
    ROWS = auto()


@dataclass(frozen=True, eq=False)
class Tiling:
    """How much of a layer one micro-kernel call computes, and the scratch that takes.

    Larger tiles spread the cost of the calls over more outputs. Tiling never changes a result, so
    the planner is free to trade it for RAM. `fields` go in the layer's structure, and `Reading`
    explains `lookback`.
    """

    scratch_bytes: int = 0
    fields: dict[str, int] = field(default_factory=dict)
    lookback: int = 1


@dataclass(frozen=True)
class TileSizes(Sequence[Tiling]):
    """A tiling for each pair of sizes, made on demand: a kernel that loses shows only its last."""

    make: Callable[[int, int], Tiling]
    pixels: Sequence[int]
    channels: Sequence[int]

    def __len__(self) -> int:
        return len(self.pixels) * len(self.channels)

    def __getitem__(self, index: Any) -> Any:
        pixels, channels = divmod(index, len(self.channels))
        return self.make(self.pixels[pixels], self.channels[channels])


@dataclass(frozen=True)
class Cost:
    """`count(tiling, rows)` gives the events of one invocation on that many rows: see costs.py.

    It takes tensors to be dense, and where rows differ, as at a border, it counts average ones.
    """

    target: Target
    count: Callable[[Tiling, int], costs.Counts]


def fixed_cost(target: Target, counts: costs.Counts) -> Cost:
    """Of a call with one tiling, that does not work by rows."""
    return Cost(target, lambda *_: counts)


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
    `overlaps`, it keeps to their order, and may write over them. Its `tilings` end with the largest
    tiles; `choose_call` keeps those worth having, from the smallest scratch to the fastest.
    """

    layer: Layer
    function: Function
    arguments: list[Value | Slot | None]
    describe: Callable[[Strides, Tiling], Fields]
    cost: Cost
    kernel: str = ""
    readings: list[Reading] = field(default_factory=list)
    tilings: Sequence[Tiling] = (Tiling(),)
    overlaps: bool = True
    # Its smallest tiling may take more RAM than another kernel's, which a budget can fall back on.
    needs_room: bool = False
    # It stores far more than the weights, and so is only for spare `flash_budget` to buy.
    needs_flash: bool = False
    # The layer's own, unless the call does only a part of it.
    inputs: list[Value] = field(default_factory=list)
    outputs: list[Value] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.inputs = self.inputs or self.layer.inputs
        self.outputs = self.outputs or self.layer.outputs
        self._cycles: dict[tuple[Tiling, int | None], float] = {}

    def counts(self, tiling: Tiling, rows: int | None = None) -> costs.Counts:
        """Of one invocation, by default on all the rows."""
        return self.cost.count(tiling, rows or self.rows)

    def cycles(self, tiling: Tiling, rows: int | None = None) -> float:
        if (tiling, rows) not in self._cycles:
            self._cycles[tiling, rows] = costs.cycles(self.cost.target, self.counts(tiling, rows))
        return self._cycles[tiling, rows]

    def worst_case_cycles(self, tiling: Tiling) -> float:
        return costs.cycles(self.cost.target, costs.at_worst(self.counts(tiling)))

    @property
    def least_cycles(self) -> float:
        return self.cycles(self.tilings[-1])

    @property
    def window(self) -> Window:
        return self.readings[0].window

    @property
    def output(self) -> Value:
        return self.outputs[0]

    @property
    def rows(self) -> int:
        return self.window.batch * self.window.y.output if self.readings else 1

    @property
    def output_pixel_bytes(self) -> int:
        return self.window.output_channels * self.output.dtype.itemsize

    def is_strided(self, value: Value) -> bool:
        """Whether the call takes `value`, wherever it uses it, with any stride between pixels."""
        read = sum(reading.value is value for reading in self.readings)
        return bool(self.readings) and read == self.inputs.count(value)


def whole_call(layer: Layer, function: Function, fields: Fields, cost: Cost) -> Call:
    """A call on whole, dense tensors: its operands, then its outputs, then any scratch."""
    scratch = [item.bytes for item in function.arguments if isinstance(item, Scratch)]
    return Call(
        layer=layer,
        function=function,
        arguments=[*layer.operands, *layer.outputs, *([Slot.SCRATCH] if scratch else [])],
        describe=lambda *_: fields,
        cost=cost,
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
