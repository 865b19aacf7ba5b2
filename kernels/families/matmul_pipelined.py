"""The product of two activations, through Helium's pipelined matrix product."""

from functools import partial

import numpy as np

from cortex_m.ir import Layer
from cortex_m.kernels.calls import Call, Cost, Slot, TileSizes, Tiling, is_narrow
from cortex_m.kernels.costs import Counts, add_counts
from cortex_m.kernels.counting.copying import copy_counts
from cortex_m.kernels.counting.pipelined import finish_counts, product_counts
from cortex_m.kernels.families import shared
from cortex_m.kernels.families.convolution_pipelined import (
    READ_AHEAD,
    TRIPLES_FN,
    multiply_for,
    takes_depth,
)
from cortex_m.kernels.families.finishing import (
    FINISH_TRIPLES,
    FINISH_TRIPLES_FN,
    UNIT,
    Finishing,
    finish_field,
)
from cortex_m.kernels.families.rescale import LARGEST_TILE
from cortex_m.kernels.families.sequence import MATMUL
from cortex_m.kernels.formulas import all_of, it, rounded_up
from cortex_m.kernels.interface import (
    Function,
    Requires,
    Routine,
    RoutinePointer,
    Scratch,
    Structure,
    count,
    int8_value,
    offset,
)
from cortex_m.kernels.registry import kernel
from cortex_m.kernels.tiles import even_splits, parts_of, sizes_of_parts
from cortex_m.ops.arithmetic import INT32_MAX
from cortex_m.ops.geometry import round_up
from cortex_m.ops.sequence import LARGEST_PRODUCT, Matmul
from cortex_m.targets import Target

# ---- The interface ----

_tile = it.tile_rows * it.tile_columns
_packed_end = 4 * (_tile + it.tile_rows + 3) + it.tile_columns * (it.padded_depth + 4) + READ_AHEAD
_staged_bytes = (it.padded_depth > it.depth) * it.tile_rows * it.padded_depth

PIPELINED_MATMUL_LAYER = Structure(
    "cm_pipelined_matmul_layer",
    [
        count("batches"),
        count("rows"),
        count("columns"),
        count("depth", most=INT32_MAX // LARGEST_PRODUCT),
        count("padded_depth"),
        int8_value("a_zero_point"),
        int8_value("b_zero_point"),
        RoutinePointer("multiply", TRIPLES_FN),
        RoutinePointer("finish_triples", FINISH_TRIPLES_FN),
        finish_field(it.finish_triples.per_channel, it.tile_columns),
        count("tile_rows", most=LARGEST_TILE),
        count("tile_columns", most=LARGEST_TILE),
        offset("staged_offset", "this and the next are into scratch, after sums, offsets and b"),
        offset("result_offset"),
    ],
    requires=[
        Requires(
            (it.padded_depth == rounded_up(it.depth, 16))
            & takes_depth(it.multiply, it.padded_depth),
            "the depth does not suit its micro-kernel",
        ),
        Requires(
            all_of(
                it.tile_rows % 3 == 0,
                it.tile_columns % UNIT == 0,
                it.staged_offset >= _packed_end,
                it.result_offset >= it.staged_offset + _staged_bytes,
            ),
            "the tiles do not fit their scratch",
        ),
    ],
    note="[batches][rows][depth] times the transpose of [batches][columns][depth].",
)

MATMUL_PIPELINED = Function(
    "cm_matmul_pipelined",
    PIPELINED_MATMUL_LAYER,
    [*MATMUL.arguments[:3], Scratch(it.result_offset + (it.columns % UNIT > 0) * _tile)],
    sources=["common/matmul_pipelined.c"],
    uses=[shared.COPY_BLOCK],
)


# ---- From layers to calls ----

_MOST_ROWS, _MOST_COLUMNS = 24, 64  # of a tile


def _tiling(depth: int, all_columns: int, rows: int, columns: int) -> Tiling:
    padded = round_up(depth, 16)
    staged_offset = 4 * (rows * columns + rows + 3) + columns * (padded + 4) + READ_AHEAD
    result_offset = staged_offset + (padded > depth) * rows * padded
    return Tiling(
        scratch_bytes=result_offset + (all_columns % UNIT > 0) * rows * columns,
        fields={
            "tile_rows": rows,
            "tile_columns": columns,
            "staged_offset": staged_offset,
            "result_offset": result_offset,
        },
    )


def _counts(layer: Layer, target: Target, finish: Routine, tiling: Tiling, _: int) -> Counts:
    assert isinstance(layer.operator, Matmul)
    (batches, all_rows, depth), all_columns = layer.input.shape, layer.output.shape[-1]
    name, steps = MATMUL_PIPELINED.short_name, parts_of(depth, 16)
    counts: Counts = {
        f"{name}.call": 1,
        f"{name}.packing": batches * parts_of(all_columns, tiling.fields["tile_columns"]),
        f"{name}.column": batches * all_columns,
        f"{name}.column_step": batches * all_columns * steps,
    }
    for columns, passes in sizes_of_parts(all_columns, tiling.fields["tile_columns"]):
        room = round_up(columns, UNIT)
        for rows, tiles in sizes_of_parts(all_rows, tiling.fields["tile_rows"]):
            each = product_counts(multiply_for(depth), 16 * steps, rows, room)
            each |= finish_counts(finish, rows, room, room > columns or room == all_columns)
            each[f"{name}.tile"] = 1
            if layer.operator.b_zero_point:
                each[f"{name}.row"], each[f"{name}.row_step"] = rows, rows * steps
                each[f"{name}.unit"] = rows * room // UNIT
            for size in [depth] * (depth % 16 > 0) + [columns] * (room > columns):
                add_counts(each, copy_counts(target, 1, rows, size, 0))
            add_counts(counts, each, batches * passes * tiles)
    return counts


@kernel(Matmul)
def pipelined_matmul(op: Matmul, layer: Layer, target: Target) -> Call | None:
    if target.isa != "helium" or not is_narrow(layer):
        return None
    (batches, rows, depth), columns, to = layer.input.shape, layer.output.shape[-1], op.output
    scale = np.array([to.multiplier], np.int32), np.array([to.shift], np.int8)
    finishing = Finishing.of_scales(*scale, min(columns, _MOST_COLUMNS), to.zero_point, to.clamp)
    if not finishing:
        return None
    finish = FINISH_TRIPLES[finishing.form]
    fields = {
        "batches": batches,
        "rows": rows,
        "columns": columns,
        "depth": depth,
        "padded_depth": round_up(depth, 16),
        "a_zero_point": op.a_zero_point,
        "b_zero_point": op.b_zero_point,
        "multiply": multiply_for(depth),
        "finish_triples": finish,
        "finish": finishing.fields,
    }
    return Call(
        layer=layer,
        function=MATMUL_PIPELINED,
        arguments=[*layer.operands, layer.output, Slot.SCRATCH],
        describe=lambda _, tiling: fields | tiling.fields,
        tilings=TileSizes(
            partial(_tiling, depth, columns),
            even_splits(rows, 3, _MOST_ROWS),
            even_splits(columns, UNIT, _MOST_COLUMNS),
        ),
        cost=Cost(target, partial(_counts, layer, target, finish)),
        needs_room=True,
    )
