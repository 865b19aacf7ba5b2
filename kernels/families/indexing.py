"""Ranking, and reading at positions that depend on the data."""

from itertools import product

from cortex_m.ir import Layer
from cortex_m.kernels.calls import Call, fixed_cost, whole_call
from cortex_m.kernels.costs import Counts, add_counts, lane_steps
from cortex_m.kernels.counting.copying import copy_counts
from cortex_m.kernels.families import shared
from cortex_m.kernels.formulas import it
from cortex_m.kernels.interface import INT8, INT16, VOID, Function, Reads, Structure, Writes, count
from cortex_m.kernels.registry import kernel
from cortex_m.ops.indexing import LONGEST_AXIS, Ranking, Take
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


@kernel(Take)
def _take(op: Take, layer: Layer, target: Target) -> Call:
    (outer, length, inner), picks = layer.input.shape, layer.output.shape[1]
    row_bytes = inner * layer.input.dtype.itemsize
    counts: Counts = {"take.call": 1, "take.table": outer}
    if row_bytes <= 2:
        counts["take.element"] = outer * picks
    else:
        counts["take.row"] = outer * picks
        for read, written in product(range(4), repeat=2):  # rows begin anywhere in a word
            each = copy_counts(target, 1, 1, row_bytes, read * row_bytes | written * row_bytes)
            add_counts(counts, each, outer * picks / 16)
    fields = {"outer": outer, "count": length, "picks": picks, "row_bytes": row_bytes}
    return whole_call(layer, TAKE, fields, fixed_cost(target, counts))


@kernel(Ranking)
def _ranking(op: Ranking, layer: Layer, target: Target) -> Call:
    rows, length = layer.input.shape
    passes = rows * op.picks
    steps = passes * lane_steps(target, length)
    counts: Counts = {"ranking.call": 1, "ranking.pass": passes, "ranking.step": steps}
    fields = {"rows": rows, "count": length, "picks": op.picks}
    function = RANKINGS[layer.input.dtype.itemsize]
    return whole_call(layer, function, fields, fixed_cost(target, counts))
