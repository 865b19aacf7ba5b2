"""The copies that remain where a view cannot stand in for data movement."""

from collections import Counter
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from math import prod

from cortex_m.ir import Layer, Value
from cortex_m.kernels.calls import Call, Cost, Fields, Strides, Tiling, fixed_cost, whole_call
from cortex_m.kernels.costs import Counts, add_counts, lane_steps
from cortex_m.kernels.counting.copying import copy_counts, fill_counts
from cortex_m.kernels.families import shared
from cortex_m.kernels.formulas import (
    Formula,
    Term,
    choose,
    every,
    greatest,
    implies,
    it,
    larger,
    product,
    smaller,
    total,
)
from cortex_m.kernels.interface import (
    INT16,
    INT32,
    LARGEST,
    VOID,
    Array,
    Define,
    Function,
    Helper,
    Inline,
    Int,
    PointerToList,
    Reads,
    Requires,
    Structure,
    Writes,
    count,
    int8_value,
    int16_value,
    offset,
    signed_offset,
)
from cortex_m.kernels.registry import kernel
from cortex_m.ops.movement import Cat, Gather, Rearrange, Reshape
from cortex_m.targets import Target

# ---- The interface ----

MAX_LOOPS = Define("CM_MAX_LOOPS", 8, note="Of a cm_copy_layer.")

LOOP = Structure(
    "cm_loop", [count("count"), signed_offset("input_stride"), offset("output_stride")]
)


def _input_travel(towards: Callable[[Formula, Formula], Term]) -> Formula:
    """How far the loops move the input: forwards with `larger`, and backwards with `smaller`."""
    loops, block = it.loops, it.block
    return (
        total(it.loop_count, lambda i: (loops[i].count - 1) * towards(loops[i].input_stride, 0))
        + (block.planes - 1) * towards(block.from_plane, 0)
        + (block.rows - 1) * towards(block.from_row, 0)
    )


_output_bytes = (
    total(it.loop_count, lambda i: (it.loops[i].count - 1) * it.loops[i].output_stride)
    + (it.block.planes - 1) * it.block.to_plane
    + (it.block.rows - 1) * it.block.to_row
    + it.block.bytes
)
_blocks = product(it.loop_count, lambda i: it.loops[i].count)

COPY_LAYER = Structure(
    "cm_copy_layer",
    [
        PointerToList("loops", LOOP, counted_by="loop_count", most=MAX_LOOPS.value),
        Int("loop_count", 0, MAX_LOOPS.value),
        offset("input_offset"),
        Inline("block", shared.BLOCK),
    ],
    requires=[
        Requires(it.input_offset + _input_travel(smaller) >= 0, "the loops leave the input"),
        Requires(
            _blocks * it.block.planes * it.block.rows * it.block.bytes <= _output_bytes,
            "the loops write bytes twice",
        ),
    ],
    note="Runs one cm_copy_block inside up to CM_MAX_LOOPS further loops, the outermost first.",
)
COPY = Function(
    "cm_copy",
    COPY_LAYER,
    [
        Reads("input", VOID, it.input_offset + _input_travel(larger) + it.block.bytes),
        Writes("output", VOID, _output_bytes),
    ],
    sources=["common/movement.c"],
    uses=[shared.COPY_BLOCK, shared.FILL],
    tolerates_overlap=True,
)


def _start(run: Term) -> Term:
    return it.runs[2 * run]


def _length(run: Term) -> Term:
    return it.runs[2 * run + 1]


_travel = (it.repeats - 1) * it.repeat_stride

GATHER_LAYER = Structure(
    "cm_gather_layer",
    [
        Array("runs", INT32, 2 * it.run_count, -1, LARGEST),
        count("run_count"),
        count("element_bytes", most=8),
        int8_value("fill"),
        count("repeats"),
        signed_offset("repeat_stride"),
    ],
    requires=[
        Requires(
            every(
                it.run_count,
                lambda i: (_length(i) > 0) & implies(_start(i) >= 0, _start(i) + _travel >= 0),
            ),
            "a run is empty, or leaves its tensor",
        )
    ],
    note="Writes runs of elements. Each is {input offset, length}; an offset of -1 writes the byte "
    "`fill`. The list is run `repeats` times, each time `repeat_stride` elements further into the "
    "input.",
)
_elements_read = greatest(
    it.run_count, lambda i: choose(_start(i) >= 0, _start(i) + _length(i) + larger(_travel, 0), 0)
)
GATHER = Function(
    "cm_gather",
    GATHER_LAYER,
    [
        Reads("input", VOID, _elements_read * it.element_bytes),
        Writes("output", VOID, total(it.run_count, _length) * it.repeats * it.element_bytes),
    ],
    sources=["common/movement.c"],
    uses=[shared.COPY_BLOCK, shared.FILL],
)

WIDE_GATHER_LAYER = replace(
    GATHER_LAYER,
    name="cm_wide_gather_layer",
    fields=[
        *(GATHER_LAYER[name] for name in ("runs", "run_count", "repeats", "repeat_stride")),
        int16_value("fill"),
    ],
    note="As cm_gather_layer, but `fill` is an element.",
)
WIDE_GATHER = Function(
    "cm_gather_s16",
    WIDE_GATHER_LAYER,
    [
        Reads("input", INT16, 2 * _elements_read),
        Writes("output", INT16, 2 * total(it.run_count, _length) * it.repeats),
    ],
    sources=["common/gather_wide.c"],
    uses=[shared.COPY_BLOCK],
)

MOVE = Helper(
    "cm_move",
    "int8_t *to, const int8_t *from, int32_t bytes",
    sources=["helium/move_helium.S", "portable/move_portable.c"],
    note="Copies at least one byte, from the first up. So `to` may overlap `from`, from below.",
)


# ---- From layers to calls ----


@dataclass(frozen=True, order=True)
class _Loop:
    """A `cm_loop`. Strides are in bytes."""

    count: int = 1
    input_stride: int = 0
    output_stride: int = 0


def _copy_fields(loops: list[_Loop], run: int, offset: int = 0) -> Fields:
    """Of a copy of `run` bytes within `loops`. The two longest go to the micro-kernel."""
    loops = [loop for loop in loops if loop.count > 1]
    while loops and loops[-1].input_stride == loops[-1].output_stride == run:
        run *= loops.pop().count
    *outer, planes, rows = [_Loop(), _Loop(), *sorted(loops)]
    block = {
        "planes": planes.count,
        "rows": rows.count,
        "bytes": run,
        "from_plane": planes.input_stride,
        "from_row": rows.input_stride,
        "to_plane": planes.output_stride,
        "to_row": rows.output_stride,
    }
    fields: Fields = {"input_offset": offset, "block": block}
    if listed := [asdict(loop) for loop in outer if loop.count > 1]:
        fields |= {"loops": listed, "loop_count": len(listed)}
    return fields


def _copy_cost(target: Target, fields: Fields) -> Cost:
    block, loops = fields["block"], fields.get("loops", [])
    offsets = fields["input_offset"]
    for stride in ("from_plane", "from_row", "to_plane", "to_row"):
        offsets |= block[stride]
    for loop in loops:
        offsets |= loop["input_stride"] | loop["output_stride"]
    blocks = prod(loop["count"] for loop in loops)
    counts: Counts = {"rearrange.call": 1, "rearrange.block": blocks if loops else 0}
    each = copy_counts(target, block["planes"], block["rows"], block["bytes"], offsets)
    add_counts(counts, each, blocks)
    return fixed_cost(target, counts)


def _gather_cost(target: Target, op: Gather, width: int) -> Cost:
    fills_by_lanes = width == 2 and op.fill != 0
    name = "gather_s16" if fills_by_lanes else "gather"
    counts: Counts = {f"{name}.call": 1, f"{name}.run": op.repeats * len(op.runs)}
    offsets, lengths = op.runs.numpy().T * width
    places = lengths.cumsum() - lengths
    for repeat in range(min(op.repeats, 4)):  # every fourth is aligned as this one is
        read, written = offsets + repeat * op.repeat_stride * width, places + repeat * lengths.sum()
        skews = (read | written) % 4
        runs = zip((offsets < 0).tolist(), lengths.tolist(), skews.tolist(), strict=True)
        for (fills, size, skew), times in Counter(runs).items():
            each = fill_counts(1, size) if fills else copy_counts(target, 1, 1, size, skew)
            if fills and fills_by_lanes:
                each = {"gather_s16.fill": 1, "gather_s16.fill_step": lane_steps(target, size // 2)}
            add_counts(counts, each, times * len(range(repeat, op.repeats, 4)))
    return fixed_cost(target, counts)


@kernel(Reshape, Rearrange)
def _copy(op: Reshape | Rearrange, layer: Layer, target: Target) -> Call:
    if isinstance(op, Reshape):
        op = Rearrange(op.shape, 0, (layer.input.count,), (1,))
    width = layer.input.dtype.itemsize
    loops = [
        _Loop(count, stride * width, prod(op.sizes[i + 1 :]) * width)
        for i, (count, stride) in enumerate(zip(op.sizes, op.strides, strict=True))
    ]
    fields = _copy_fields(loops, width, op.offset * width)
    return whole_call(layer, COPY, fields, _copy_cost(target, fields))


@kernel(Gather)
def _gather(op: Gather, layer: Layer, target: Target) -> Call:
    fields = {
        "runs": op.runs.numpy(),
        "run_count": len(op.runs),
        "fill": op.fill,
        "repeats": op.repeats,
        "repeat_stride": op.repeat_stride,
    }
    width = layer.input.dtype.itemsize
    if width == 2 and op.fill:
        return whole_call(layer, WIDE_GATHER, fields, _gather_cost(target, op, width))
    fields["element_bytes"] = width
    return whole_call(layer, GATHER, fields, _gather_cost(target, op, width))


def part_call(op: Cat, layer: Layer, part: Value, piece: Value, target: Target) -> Call:
    """Copies an input of a `cat` to `piece`: the view of the result that is that input's."""
    runs = prod(part.shape[: op.dim])
    run = part.nbytes // runs

    def describe(strides: Strides, _: Tiling) -> Fields:
        return _copy_fields([_Loop(runs, strides.get(part, run), strides.get(piece, run))], run)

    return Call(
        layer=layer,
        function=COPY,
        arguments=[part, piece],
        describe=describe,
        cost=_copy_cost(target, describe({piece: layer.output.nbytes // runs}, Tiling())),
        inputs=[part],
        outputs=[piece],
    )
