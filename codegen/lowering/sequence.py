"""Matrix products of activations, and recurrent layers."""

import torch

from cortex_m.codegen.calls import Call, Fields, lowering, plain_call, scaling_fields
from cortex_m.codegen.lowering.convolution import rescale_symbol
from cortex_m.ops import sequence
from cortex_m.ops.program import Layer


@lowering(sequence.matmul)
def _matmul(layer: Layer, isa: str) -> Call:
    a = layer.arguments
    (batches, rows, depth), columns = a.a.shape, a.b.shape[1]
    rescale = scaling_fields(a.output) | {
        "multiplier": torch.tensor(a.output[:1], dtype=torch.int32),
        "shift": torch.tensor(a.output[1:2], dtype=torch.int8),
        "run": rescale_symbol(a.rescale),
    }
    fields = {
        "batches": batches,
        "rows": rows,
        "columns": columns,
        "depth": depth,
        "a_zero_point": a.a_zero_point,
        "b_zero_point": a.b_zero_point,
        "rescale": rescale,
    }
    parts = ["common/matmul.c", "matvec", "rescale"]
    return plain_call(layer, "cm_matmul", "cm_matmul_layer", fields, parts, a.a.count * columns)


@lowering(sequence.lstm, sequence.gru)
def _recurrent(layer: Layer, isa: str) -> Call:
    a = layer.arguments

    def projection(side: str) -> Fields:
        fields = {part: getattr(a, f"{side}_{part}") for part in ("bias", "multiplier", "shift")}
        per_channel = int(len(fields["shift"]) > 1)
        return {"weights": getattr(a, f"{side}_weight"), **fields, "per_channel": per_channel}

    batches, steps, features = a.input.shape
    fields = {
        "batches": batches,
        "steps": steps,
        "features": features,
        "hidden": a.hidden_weight.shape[1],
        "reverse": a.reverse,
        "input_zero_point": a.input_zero_point,
        "from_input": projection("input"),
        "from_hidden": projection("hidden"),
        "sigmoid": a.sigmoid,
        "output": scaling_fields(a.output),
    }
    macs = batches * steps * (a.input_weight.numel() + a.hidden_weight.numel())
    function, parts = f"cm_{layer.operator.name}", ["common/recurrent.c", "matvec"]
    return plain_call(layer, function, "cm_recurrent_layer", fields, parts, macs)
