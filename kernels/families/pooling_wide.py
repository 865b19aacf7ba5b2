"""Pooling, reduction and resizing where the input or a sum is int16."""

from dataclasses import replace

import torch

from cortex_m.ir import Layer
from cortex_m.kernels.calls import Call, fixed_cost, is_narrow, whole_call
from cortex_m.kernels.costs import Counts, lane_steps
from cortex_m.kernels.counting.regions import region_counts
from cortex_m.kernels.families import pooling, shared
from cortex_m.kernels.families.elementwise_wide import element_bytes
from cortex_m.kernels.formulas import Formula, Reference, all_of, choose, it, product
from cortex_m.kernels.interface import (
    INT8,
    INT16,
    VOID,
    Define,
    Function,
    Helper,
    Inline,
    Int,
    Reads,
    Requires,
    Structure,
    Writes,
)
from cortex_m.kernels.registry import kernel
from cortex_m.ops import pooling as operators
from cortex_m.ops.pooling import Argmax, AvgPool2d, MaxPool2d, Pool, ResizeBilinear, Sum
from cortex_m.targets import Target

# ---- The interface ----

_REGION_SOURCES = ("portable/region_wide_portable.c", "dsp/cm_dsp.h", "helium/region_wide_helium.S")
REGION_MAX = Helper(
    "cm_region_max_s16",
    "const int16_t *input, const cm_region *region, int16_t *output",
    sources=_REGION_SOURCES,
    note="The region's strides are in bytes.",
)
REGION_SUM = Helper(
    "cm_region_sum_s16",
    "const int16_t *input, const cm_region *region, int32_t *sums",
    sources=_REGION_SOURCES,
    note="Likewise. The region holds at most 65,536 pixels.",
)


def _most_taps(axis: Reference) -> Formula:
    return choose(axis.kernel, axis.kernel, axis.input // axis.output + 2)


_window = it.window
_WHOLE_ELEMENTS = Requires(
    all_of(
        _window.input_stride % 2 == 0,
        _window.output_stride % 2 == 0,
        _window.output_stride >= 2 * _window.output_channels,
    ),
    "the strides do not suit int16",
)
_SUM_FITS = Requires(
    _most_taps(_window.y) * _most_taps(_window.x) <= operators.LARGEST_WIDE_AVERAGE,
    "the window is too large",
)
MAX_POOL2D, AVG_POOL2D = (
    Function(
        f"cm_{name}_pool2d_s16",
        pooling.POOL_LAYER,
        [shared.window_input(INT16), shared.window_output(INT16), *shared.ROW_ARGUMENTS],
        sources=["common/pool_wide.c"],
        uses=[REGION_MAX, REGION_SUM],
        requires=[shared.ROWS_IN_RANGE, _WHOLE_ELEMENTS, *more],
        tolerates_overlap=True,
    )
    for name, more in (("max", []), ("avg", [_SUM_FITS]))
)

SUM_BLOCK = Define("CM_SUM_BLOCK", operators.SUM_BLOCK, note="See cm_wide_sum_layer.")
SUM_LAYER = Structure(
    "cm_wide_sum_layer",
    [
        Inline("reduce", pooling.REDUCE_LAYER),
        element_bytes("output_bytes"),
        Int("dropped_bits", 0, 30, note="by the sum of each CM_SUM_BLOCK elements of int16"),
    ],
)
_reduce = it.reduce
_sums = _reduce.outer * _reduce.inner
_BLOCKS_FIT = Requires(
    _reduce.count <= SUM_BLOCK.value * product(it.dropped_bits, lambda _: 2), "the sum overflows"
)
SUM_OF_INT8, SUM_OF_INT16 = (
    Function(
        name,
        SUM_LAYER,
        [
            Reads("input", element, _sums * _reduce.count * element.bytes),
            Writes("output", VOID, _sums * it.output_bytes, alignment=it.output_bytes),
        ],
        sources=["common/reduce_wide.c"],
        uses=[shared.REGION_SUM, REGION_SUM],
        requires=requires,
    )
    for name, element, requires in (
        ("cm_sum_s8_wide", INT8, []),
        ("cm_sum_s16", INT16, [_BLOCKS_FIT]),
    )
)
ARGMAX = Function(
    "cm_argmax_s16",
    pooling.REDUCE_LAYER,
    [
        Reads("input", INT16, 2 * it.outer * it.count * it.inner),
        Writes("output", INT16, 2 * it.outer * it.inner),
    ],
    sources=["common/reduce_wide.c"],
    uses=[shared.REGION_SUM, REGION_SUM],
    requires=[Requires(it.count <= operators.LONGEST_ARGMAX, "the axis is too long")],
)

RESIZE_BITS = Define(
    "CM_WIDE_RESIZE_BITS", operators.RESIZE_BITS[torch.int16], note="CM_RESIZE_BITS, for int16."
)
RESIZE_LAYER = replace(
    pooling.RESIZE_LAYER, name="cm_wide_resize_layer", requires=[pooling.taps_fit(RESIZE_BITS)]
)
RESIZE_BILINEAR = Function(
    "cm_resize_bilinear_s16",
    RESIZE_LAYER,
    [
        Reads("input", INT16, 2 * it.batches * it.input_height * it.input_width * it.channels),
        Writes("output", INT16, 2 * it.batches * it.output_height * it.output_width * it.channels),
    ],
    sources=["common/resize_wide.c"],
)


# ---- From layers to calls ----


@kernel(MaxPool2d, AvgPool2d)
def _pool(op: Pool, layer: Layer, target: Target) -> Call | None:
    if layer.input.dtype != torch.int16:
        return None
    function = AVG_POOL2D if isinstance(op, AvgPool2d) else MAX_POOL2D
    return pooling.pool_call(op, layer, target, function)


@kernel(Sum)
def _sum(op: Sum, layer: Layer, target: Target) -> Call | None:
    if is_narrow(layer):
        return None
    fields = {
        "reduce": pooling.reduce_fields(op, layer),
        "output_bytes": op.dtype.itemsize,
        "dropped_bits": op.dropped_bits,
    }
    function = SUM_OF_INT8 if layer.input.dtype == torch.int8 else SUM_OF_INT16
    (outer, length, inner), name = layer.input.shape, function.short_name
    steps = outer * lane_steps(target, inner)
    routine = "sum" if function is SUM_OF_INT8 else "sum_s16"
    counts = region_counts(target, routine, outer, 1, length, inner)
    counts |= {f"{name}.call": 1, f"{name}.row": outer, f"{name}.step": steps}
    return whole_call(layer, function, fields, fixed_cost(target, counts))


@kernel(Argmax)
def _argmax(op: Argmax, layer: Layer, target: Target) -> Call | None:
    if layer.input.dtype != torch.int16:
        return None
    outer, length, inner = layer.input.shape
    passes = outer * lane_steps(target, inner)
    counts: Counts = {"argmax_s16.call": 1, "argmax_s16.pass": passes}
    if target.isa == "helium" and inner == 1:
        counts["argmax_s16.step_along_row"] = passes * lane_steps(target, length)
    else:
        counts["argmax_s16.step"] = passes * length
    cost = fixed_cost(target, counts)
    return whole_call(layer, ARGMAX, pooling.reduce_fields(op, layer), cost)


@kernel(ResizeBilinear)
def _resize(op: ResizeBilinear, layer: Layer, target: Target) -> Call | None:
    if layer.input.dtype != torch.int16:
        return None
    cost = pooling.resize_cost(layer, target, RESIZE_BILINEAR)
    return whole_call(layer, RESIZE_BILINEAR, pooling.resize_fields(op, layer), cost)
