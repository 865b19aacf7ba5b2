"""Softmax and layer normalisation."""

from cortex_m.codegen.calls import Call, Fields, lowering, plain_call
from cortex_m.ops import normalization
from cortex_m.ops.program import Layer


def _rows(layer: Layer) -> Fields:
    length = layer.inputs[0].shape[-1]
    return {"rows": layer.inputs[0].count // length, "length": length}


@lowering(normalization.softmax, normalization.log_softmax)
def _softmax(layer: Layer, isa: str) -> Call:
    a = layer.arguments
    fields = {"exponentials": a.exponentials, "exponential_count": len(a.exponentials)}
    if layer.operator is normalization.log_softmax:
        fields |= {
            name: getattr(a, name) for name in ("input_step", "octave_step", "output_zero_point")
        }
    function, parts = f"cm_{layer.operator.name}", ["common/softmax.c", "region"]
    return plain_call(layer, function, "cm_softmax_layer", fields | _rows(layer), parts)


@lowering(normalization.layer_norm)
def _layer_norm(layer: Layer, isa: str) -> Call:
    a = layer.arguments
    names = ("gain", "offset", "epsilon", "shift", "output_zero_point")
    fields = {name: getattr(a, name) for name in names} | _rows(layer)
    fields |= {"output_min": a.clamp[0], "output_max": a.clamp[1]}
    return plain_call(
        layer, "cm_layer_norm", "cm_layer_norm_layer", fields, ["common/layer_norm.c"]
    )
