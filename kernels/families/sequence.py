"""Matrix products of activations, and recurrent layers."""

from dataclasses import asdict

import numpy as np

from cortex_m.ir import Layer
from cortex_m.kernels.calls import Call, Fields, Record, whole_call
from cortex_m.kernels.costs import whole_cycles
from cortex_m.kernels.families.rescale import Rescale
from cortex_m.kernels.registry import kernel
from cortex_m.ops.convolution import Weights
from cortex_m.ops.geometry import round_up
from cortex_m.ops.sequence import LARGEST_PRODUCT, Gru, Lstm, Matmul, Recurrent, sigmoid_table
from cortex_m.targets import Target


def matmul_rescale(op: Matmul, depth: int) -> Rescale:
    to = op.output
    return Rescale.choose(np.array([to.shift]), depth * LARGEST_PRODUCT, to.zero_point, to.clamp)


@kernel(Matmul)
def _matmul(op: Matmul, layer: Layer, target: Target) -> Call:
    a, b = layer.inputs
    (batches, rows, depth), columns = a.shape, b.shape[1]
    rescale = asdict(op.output) | {
        "multiplier": np.array([op.output.multiplier], np.int32),
        "shift": np.array([op.output.shift], np.int8),
        "run": matmul_rescale(op, depth).symbol,
    }
    fields = {
        "batches": batches,
        "rows": rows,
        "columns": columns,
        "depth": depth,
        "a_zero_point": op.a_zero_point,
        "b_zero_point": op.b_zero_point,
        "rescale": rescale,
    }
    return whole_call(
        layer,
        "cm_matmul",
        Record("cm_matmul_layer", fields),
        ["common/matmul.c", "matvec", "rescale"],
        whole_cycles(target, layer),
        scratch=8 * round_up(columns, 8) + 2 * depth,
    )


def _projection(weights: Weights) -> Fields:
    return {
        "weights": weights.matrix,
        "bias": weights.bias,
        "multiplier": weights.multiplier,
        "shift": weights.shift,
        "per_channel": int(weights.is_per_channel),
    }


@kernel(Lstm, Gru)
def _recurrent(op: Recurrent, layer: Layer, target: Target) -> Call:
    batches, steps, features = layer.input.shape
    fields = {
        "batches": batches,
        "steps": steps,
        "features": features,
        "hidden": op.units,
        "reverse": int(op.reverse),
        "input_zero_point": op.input_zero_point,
        "from_input": _projection(op.from_input),
        "from_hidden": _projection(op.from_hidden),
        "sigmoid": sigmoid_table().numpy(),
        "output": asdict(op.output),
    }
    return whole_call(
        layer,
        f"cm_{op.name}",
        Record("cm_recurrent_layer", fields),
        ["common/recurrent.c", "matvec"],
        whole_cycles(target, layer),
        scratch=8 * op.gates * op.units + 2 * features,
    )
