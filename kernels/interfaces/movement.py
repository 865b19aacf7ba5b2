"""Data movement."""

from collections.abc import Callable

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
    INT32,
    LARGEST,
    VOID,
    Array,
    Define,
    Function,
    Inline,
    Int,
    PointerToList,
    Reads,
    Requires,
    Structure,
    Writes,
    count,
    int8_value,
    offset,
    signed_offset,
)
from cortex_m.kernels.interfaces import shared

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
