"""Softmax and layer normalisation."""

from cortex_m.ir import Layer
from cortex_m.kernels.calls import Call, Fields, Record, whole_call
from cortex_m.kernels.costs import whole_cycles
from cortex_m.kernels.registry import kernel
from cortex_m.ops.normalization import LayerNorm, LogSoftmax, Softmax
from cortex_m.targets import Target


def row_fields(layer: Layer) -> Fields:
    length = layer.input.shape[-1]
    return {"rows": layer.input.count // length, "length": length}


@kernel(Softmax, LogSoftmax)
def _softmax(op: Softmax | LogSoftmax, layer: Layer, target: Target) -> Call:
    fields = {
        "exponentials": op.exponentials.numpy(),
        "exponential_count": len(op.exponentials),
        **row_fields(layer),
    }
    if isinstance(op, LogSoftmax):
        fields["input_step"], fields["octave_step"] = op.input_step, op.octave_step
        fields["output_zero_point"] = op.output_zero_point
    structure, parts = Record("cm_softmax_layer", fields), ["common/softmax.c", "region"]
    return whole_call(layer, f"cm_{op.name}", structure, parts, whole_cycles(target, layer))


@kernel(LayerNorm)
def _layer_norm(op: LayerNorm, layer: Layer, target: Target) -> Call:
    fields = {
        "gain": op.gain.numpy(),
        "offset": op.offset.numpy(),
        "epsilon": op.epsilon,
        "shift": op.shift,
        "output_zero_point": op.output_zero_point,
        "output_min": op.clamp[0],
        "output_max": op.clamp[1],
        **row_fields(layer),
    }
    structure, parts = Record("cm_layer_norm_layer", fields), ["common/layer_norm.c"]
    return whole_call(layer, "cm_layer_norm", structure, parts, whole_cycles(target, layer))
