"""Ranking, and reading and writing at positions that depend on the data."""

from itertools import product

from cortex_m.ir import Layer
from cortex_m.kernels.calls import (
    Call,
    Fields,
    Reading,
    Strides,
    Tiling,
    fixed_cost,
    stride_of,
    whole_call,
)
from cortex_m.kernels.costs import Counts, add_counts, lane_steps
from cortex_m.kernels.counting.copying import copy_counts
from cortex_m.kernels.families import shared
from cortex_m.kernels.formulas import it
from cortex_m.kernels.interface import (
    INT8,
    INT16,
    VOID,
    Function,
    Reads,
    Requires,
    Structure,
    Writes,
    count,
    offset,
)
from cortex_m.kernels.registry import kernel
from cortex_m.ops.geometry import Window
from cortex_m.ops.indexing import LONGEST_AXIS, Put, Ranking, Take
from cortex_m.targets import Target

# ---- The interface ----

TAKE_LAYER = Structure(
    "cm_take_layer",
    [count("outer"), count("count", most=LONGEST_AXIS), count("picks"), count("row_bytes")],
    note="Copies rows of [outer][count], at positions [outer][picks].",
)
TAKE = Function(
    "cm_take",
    TAKE_LAYER,
    [
        Reads("input", VOID, it.outer * it.count * it.row_bytes),
        Reads("positions", INT16, 2 * it.outer * it.picks),
        Writes("output", VOID, it.outer * it.picks * it.row_bytes),
    ],
    sources=["common/take.c"],
    uses=[shared.COPY_BLOCK],
)

PUT_LAYER = Structure(
    "cm_put_layer",
    [
        count("outer"),
        count("count", most=LONGEST_AXIS),
        count("picks"),
        count("row_bytes"),
        offset("input_stride", "from one row to the next"),
        count("output_stride"),
        offset("positions_stride", "from one table's positions to the next's, in elements"),
    ],
    requires=[Requires(it.output_stride >= it.row_bytes, "rows overlap")],
    note="Replaces rows of [outer][count] with those of [outer][picks].",
)
_rows = it.outer * it.count
PUT = Function(
    "cm_put",
    PUT_LAYER,
    [
        Reads("input", VOID, shared.pixels_bytes(_rows, it.input_stride, it.row_bytes)),
        Reads("positions", INT16, 2 * shared.pixels_bytes(it.outer, it.positions_stride, it.picks)),
        Reads("values", VOID, it.outer * it.picks * it.row_bytes),
        Writes("output", VOID, shared.pixels_bytes(_rows, it.output_stride, it.row_bytes)),
    ],
    sources=["common/put.c"],
    uses=[shared.COPY_BLOCK],
    tolerates_overlap=True,  # it limits each position after it has read it
    note="`output` may be `input`, which is then not copied.",
)

RANKING_LAYER = Structure(
    "cm_ranking_layer",
    [count("rows"), count("count", most=LONGEST_AXIS), count("picks", most=LONGEST_AXIS)],
    note="Finds the positions of the `picks` largest in each row of [rows][count].",
)
RANKINGS = {
    element.bytes: Function(
        f"cm_ranking_s{8 * element.bytes}",
        RANKING_LAYER,
        [
            Reads("input", element, it.rows * it.count * element.bytes),
            Writes("output", INT16, 2 * it.rows * it.picks),
        ],
        sources=["common/ranking.c"],
    )
    for element in (INT8, INT16)
}


# ---- From layers to calls ----


def _row_counts(target: Target, owner: str, outer: int, picks: int, row_bytes: int) -> Counts:
    counts: Counts = {f"{owner}.call": 1, f"{owner}.table": outer}
    if row_bytes <= 2:
        counts[f"{owner}.element"] = outer * picks
    else:
        counts[f"{owner}.row"] = outer * picks
        for read, written in product(range(4), repeat=2):  # rows begin anywhere in a word
            each = copy_counts(target, 1, 1, row_bytes, read * row_bytes | written * row_bytes)
            add_counts(counts, each, outer * picks / 16)
    return counts


@kernel(Take)
def _take(op: Take, layer: Layer, target: Target) -> Call:
    (outer, length, inner), picks = layer.input.shape, layer.output.shape[1]
    row_bytes = inner * layer.input.dtype.itemsize
    counts = _row_counts(target, "take", outer, picks, row_bytes)
    fields = {"outer": outer, "count": length, "picks": picks, "row_bytes": row_bytes}
    return whole_call(layer, TAKE, fields, fixed_cost(target, counts))


@kernel(Put)
def _put(op: Put, layer: Layer, target: Target) -> Call:
    x, positions, _ = layer.operands
    assert x is not None and positions is not None
    (outer, length, inner), (tables, picks) = x.shape, positions.shape
    row_bytes = inner * x.dtype.itemsize

    def describe(strides: Strides, _: Tiling) -> Fields:
        return {
            "outer": outer,
            "count": length,
            "picks": picks,
            "row_bytes": row_bytes,
            "input_stride": stride_of(x, strides),
            "output_stride": stride_of(layer.output, strides),
            "positions_stride": picks * (tables > 1),
        }

    # Whether it runs in place is settled later, so the copy always counts.
    counts = _row_counts(target, "put", outer, picks, row_bytes)
    add_counts(counts, copy_counts(target, 1, 1, x.nbytes, 0))
    return Call(
        layer=layer,
        function=PUT,
        arguments=[*layer.operands, layer.output],
        describe=describe,
        readings=[Reading(x, Window.of_pixels(x.shape), elementwise=True, ordered=False)],
        cost=fixed_cost(target, counts),
    )


@kernel(Ranking)
def _ranking(op: Ranking, layer: Layer, target: Target) -> Call:
    rows, length = layer.input.shape
    passes = rows * op.picks
    steps = passes * lane_steps(target, length)
    counts: Counts = {"ranking.call": 1, "ranking.pass": passes, "ranking.step": steps}
    fields = {"rows": rows, "count": length, "picks": op.picks}
    function = RANKINGS[layer.input.dtype.itemsize]
    return whole_call(layer, function, fields, fixed_cost(target, counts))
