"""From a layer to its `cm::` operator's arguments. `ops/dialect/reading.py` is the way back."""

from dataclasses import astuple
from typing import Any

import numpy as np
import torch

from cortex_m.errors import CompileError
from cortex_m.ir import Layer
from cortex_m.kernels.calls import Call, Tiling
from cortex_m.kernels.choosing import choose_call
from cortex_m.kernels.families.pooling import counted_padding
from cortex_m.kernels.families.rescale import Rescale
from cortex_m.kernels.families.sequence import matmul_rescale
from cortex_m.kernels.short_add import find_short_form
from cortex_m.ops.arithmetic import Scaling
from cortex_m.ops.convolution import Convolution, Weighted
from cortex_m.ops.dialect import PLAN_VERSION, SCHEMAS, Arguments
from cortex_m.ops.elementwise import Add
from cortex_m.ops.energy import SumOfSquares
from cortex_m.ops.geometry import Sliding
from cortex_m.ops.levels import corrections
from cortex_m.ops.movement import Cat
from cortex_m.ops.pooling import Pool
from cortex_m.ops.quantization import Dequantize, Quantize, Requantize
from cortex_m.ops.sequence import Matmul, Recurrent, sigmoid_table
from cortex_m.passes.dialect_forms import has_dialect_form
from cortex_m.targets import Target

# ExecuTorch plans these operators' memory, so a tiling cannot know how much is free.
_USUAL_SCRATCH = 2048


def _modest_tiling(call: Call) -> Tiling:
    limit = max(_USUAL_SCRATCH, call.tilings[0].scratch_bytes * 3 // 2)
    return [tiling for tiling in call.tilings if tiling.scratch_bytes <= limit][-1]


def _add(op: Add) -> dict[str, Any]:
    parts = {"short_form": find_short_form(op), "a_addend": op.a, "b_addend": op.b}
    return {name: astuple(part) for name, part in (parts | {"output": op.output}).items()}  # type: ignore[call-overload]


def _window(sliding: Sliding) -> dict[str, Any]:
    return {"kernel_size": sliding.kernel, "stride": sliding.stride, "dilation": sliding.dilation}


def _weighted(op: Weighted, layer: Layer, target: Target) -> dict[str, Any]:
    call = choose_call(layer, target, has_room=False)  # the operators know no other kernels
    tiling = _modest_tiling(call)
    packed = call.describe({}, tiling)
    arguments = {
        "weight": packed["weights"],
        **{name: packed["rescale"][name] for name in ("bias", "multiplier", "shift")},
        "out_channels": op.channels,
        "kernel": call.kernel,
        "plan": [PLAN_VERSION, int(Rescale.of(op)), tiling.scratch_bytes, *tiling.fields.values()],
        "add": [number for part in _add(op.add).values() for number in part] if op.add else [],
    }
    if isinstance(op, Convolution):
        arguments |= _window(op.sliding) | {"padding": op.sliding.before + op.sliding.after}
    return arguments


def _recurrent(op: Recurrent) -> dict[str, Any]:
    arguments = {"sigmoid": sigmoid_table(), "reverse": int(op.reverse)}
    for side, weights in (("input", op.from_input), ("hidden", op.from_hidden)):
        arguments |= {f"{side}_{name}": part for name, part in vars(weights).items()}
        arguments[f"{side}_weight"] = weights.matrix
    return arguments


def _sum_of_squares(op: SumOfSquares) -> dict[str, Any]:
    offsets, *numbers, dtype = vars(op.level).values()
    return vars(op.bands) | {
        "to_logarithm": corrections(to_logarithm=True),
        "from_logarithm": corrections(to_logarithm=False),
        "offsets": offsets,
        "level": list(map(int, numbers)),
        "bits": 8 * dtype.itemsize,
    }


def _respelled(layer: Layer, target: Target) -> dict[str, Any]:
    """The arguments that are not simply the attribute or operand of the same name."""
    match op := layer.operator:
        case Weighted():
            return _weighted(op, layer, target)
        case Add():
            return _add(op)
        case Cat():
            return {"inputs": layer.inputs}
        case Pool():
            padding = {"padding": op.sliding.before, "counted_padding": counted_padding(op)}
            return _window(op.sliding) | padding
        case Matmul():
            return {"rescale": int(matmul_rescale(op, layer.input.shape[-1]))}
        case Recurrent():
            return _recurrent(op)
        case SumOfSquares():
            return _sum_of_squares(op)
        case Requantize():
            return {"bits": 8 * op.dtype.itemsize}
        case Quantize():
            return vars(op.to) | {"bits": 8 * op.to.dtype.itemsize}
        case Dequantize():
            return vars(op.given)
    return {}


def _as_argument(item: Any) -> Any:
    if isinstance(item, np.ndarray):
        return torch.from_numpy(item)
    if isinstance(item, Scaling):
        item = astuple(item)
    return list(item) if isinstance(item, tuple) else item


def dialect_arguments(layer: Layer, target: Target) -> Arguments:
    """In the schema's order, with weights packed for `target`. Activations stay Values."""
    op = layer.operator
    if not has_dialect_form(layer):
        raise CompileError(
            f"no cm:: operator can hold the {op.name} of {layer.module or 'the model'}, which "
            "needs more than int8; use CortexMPartitioner"
        )
    found = vars(op) | dict(zip(op.operands, layer.operands, strict=False))
    found |= _respelled(layer, target)
    return {name: _as_argument(found[name]) for name in SCHEMAS[op.name].names}
