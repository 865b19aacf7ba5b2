"""The product of two int8 activations on DSP cores, rescaled as in fused.py."""

from cortex_m.ir import Layer
from cortex_m.kernels.calls import Call, Cost, Slot, Tiling, is_narrow
from cortex_m.kernels.costs import Counts
from cortex_m.kernels.families import fused, shared
from cortex_m.kernels.formulas import it, rounded_up
from cortex_m.kernels.interface import (
    INT8,
    Function,
    Int,
    Reads,
    Requires,
    Scratch,
    Structure,
    Writes,
    count,
    int8_value,
)
from cortex_m.kernels.registry import kernel
from cortex_m.kernels.tiles import even_splits, parts_of
from cortex_m.ops.geometry import round_up
from cortex_m.ops.sequence import LARGEST_PRODUCT, Matmul
from cortex_m.targets import Target

# ---- The interface ----

MATMUL_FUSED_LAYER = Structure(
    "cm_matmul_fused_layer",
    [
        count("batches"),
        count("rows"),
        count("columns"),
        count("depth"),
        int8_value("a_zero_point"),
        int8_value("b_zero_point"),
        shared.MULTIPLIER,
        Int("shift", 0, fused.LONGEST_SHIFT),
        Int("offset", -255, 255),
        *fused.CLAMP_FIELDS,
        count("tile_columns", note="that are widened at a time"),
    ],
    requires=[Requires(it.tile_columns % 2 == 0, "a tile's columns are not in pairs")],
    note="[batches][rows][depth] times the transpose of [batches][columns][depth].",
)
MATMUL_FUSED = Function(
    "cm_matmul_fused",
    MATMUL_FUSED_LAYER,
    [
        Reads("a", INT8, it.batches * it.rows * it.depth),
        Reads("b", INT8, it.batches * it.columns * it.depth),
        Writes("output", INT8, it.batches * it.rows * it.columns),
        Scratch(2 * (2 + it.tile_columns) * rounded_up(it.depth, 8)),
    ],
    sources=["common/matmul_fused.c"],
    uses=[fused.CLAMP_PIXELS],
)


# ---- From layers to calls ----

_MOST_COLUMNS = 64


@kernel(Matmul)
def _matmul(op: Matmul, layer: Layer, target: Target) -> Call | None:
    (a, b), to = layer.inputs, op.output
    (batches, rows, depth), columns, shift = a.shape, b.shape[1], -1 - to.shift
    fits = 0 <= shift <= fused.LONGEST_SHIFT and depth * LARGEST_PRODUCT < 1 << 30
    if not (target.isa == "dsp" and is_narrow(layer) and fits):
        return None
    fields = {
        "batches": batches,
        "rows": rows,
        "columns": columns,
        "depth": depth,
        "a_zero_point": op.a_zero_point,
        "b_zero_point": op.b_zero_point,
        "multiplier": to.multiplier,
        "shift": shift,
        "offset": 2 * to.zero_point + 1,
        **fused.clamp_fields(to.clamp),
    }

    def counts(tiling: Tiling, _: int) -> Counts:
        sweeps = batches * parts_of(columns, tiling.fields["tile_columns"]) * parts_of(rows, 2)
        widenings = sweeps + batches * parts_of(columns, 2)
        blocks = batches * parts_of(rows, 2) * parts_of(columns, 2)
        return fused.clamp_counts(to.clamp, 1, 1, layer.output.count) | {
            "matmul_fused.call": 1,
            "matmul_fused.sweep": sweeps,
            "matmul_fused.widening": widenings,
            "matmul_fused.widened": widenings * (depth // 4),
            "matmul_fused.padded": widenings * (round_up(depth, 8) // 4 - depth // 4),
            "matmul_fused.last_byte": widenings * (depth % 4),
            "matmul_fused.block": blocks,
            "matmul_fused.step": blocks * parts_of(depth, 8),
        }

    return Call(
        layer=layer,
        function=MATMUL_FUSED,
        arguments=[a, b, layer.output, Slot.SCRATCH],
        describe=lambda _, tiling: fields | tiling.fields,
        tilings=[
            Tiling(2 * (2 + tile) * round_up(depth, 8), {"tile_columns": tile})
            for tile in even_splits(columns, 2, _MOST_COLUMNS)
        ],
        cost=Cost(target, counts),
        needs_room=True,
    )
