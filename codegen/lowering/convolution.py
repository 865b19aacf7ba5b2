"""Convolution, depthwise convolution and linear layers."""

from cortex_m.codegen.calls import (
    Call,
    Fields,
    Record,
    Slot,
    Strides,
    Symbol,
    lowering,
    window_fields,
)
from cortex_m.codegen.lowering.elementwise import add_fields, add_parts, add_span, pixel_window
from cortex_m.kernels.contracts import Reading
from cortex_m.kernels.micro import MICRO_KERNELS
from cortex_m.kernels.tiling import Tiling, tilings
from cortex_m.kernels.weights import Rescale
from cortex_m.ops import convolution
from cortex_m.ops.program import Layer

# Rough instructions per multiply-accumulate, dense and depthwise, and per output.
_WORK = {"helium": (0.125, 0.5, 2.5), "dsp": (0.75, 1.8, 9), "portable": (3.8, 7, 45)}


def rescale_symbol(kind: int) -> Symbol:
    return Symbol(f"cm_rescale_{Rescale(kind).name.lower()}")


@lowering(*convolution.WEIGHTED)
def _weighted(layer: Layer, isa: str) -> Call:
    a, window = layer.arguments, convolution.window_of(layer.arguments)
    kernel, add = MICRO_KERNELS[a.kernel], getattr(a, "add", [])
    depth, depthwise = kernel.layout.padded_depth(window.depth), kernel.family == "filter"

    def describe(strides: Strides, tiling: Tiling) -> Fields:
        fields = {
            "window": window_fields(window, layer, strides, a.input_zero_point),
            "weights": a.weight,
            "rescale": {
                "bias": a.bias,
                "multiplier": a.multiplier,
                "shift": a.shift,
                "per_channel": int(len(a.shift) > 1),
                "zero_point": a.output_zero_point,
                "min": a.clamp[0],
                "max": a.clamp[1],
                "run": rescale_symbol(a.plan[1]),
            },
            **tiling.fields,
        }
        if depthwise:
            return fields | {
                "depth_multiplier": window.output_channels // window.input_channels,
                "taps": depth,
                "filter": Symbol(f"cm_{kernel.name}"),
            }
        if add:
            fields["add"] = Record("cm_add_parameters", add_fields(add))
            fields["add_span"] = add_span(add)
            fields["residual_stride"] = strides.get(a.residual, window.output_channels)
        return fields | {
            "groups": window.groups,
            "group_inputs": window.input_channels // window.groups,
            "group_outputs": window.output_channels // window.groups,
            "depth": depth,
            "group_weight_bytes": len(a.weight) // window.groups,
            "gemm": Symbol(f"cm_{kernel.name}"),
            "gemm_pixels": kernel.pixels,
            "pointwise": int(window.is_pointwise),
        }

    name = "depthwise" if depthwise else "conv2d"
    family = kernel.family if kernel.isa == isa else f"portable/{kernel.family}_portable.c"
    outputs = layer.outputs[0].count
    call = Call(
        layer,
        "cm_depthwise_conv2d" if depthwise else "cm_conv2d",
        f"cm_{name}_layer",
        [a.input, *([] if depthwise else [a.residual]), layer.outputs[0], *Slot],
        describe,
        [f"common/{name}.c", family, "copy", "rescale", *(add_parts(add) if add else [])],
        kernel.name,
        [(a.input, Reading(window, channelwise=depthwise and window.groups == a.out_channels))],
        tilings(kernel, window, bool(add)),
        outputs * window.depth,
        outputs * (depth * _WORK[isa][depthwise] + _WORK[isa][2]),
        kernel.pixels,
    )
    if window.pixels * window.groups == 1 and window.is_pointwise and not (add or depthwise):
        call.function, call.parts[0] = "cm_linear_row", "common/linear_row.c"
        call.arguments = [a.input, layer.outputs[0], Slot.SCRATCH]
    if add:
        same = pixel_window(window.output_shape)
        call.readings.append((a.residual, Reading(same, elementwise=True, ordered=False)))
    return call
