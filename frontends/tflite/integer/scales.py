"""A tensor's quantisation, and what follows from it."""

import numpy as np
import torch
from torch import Tensor

from cortex_m.frontends.tflite.geometry import fused_limits
from cortex_m.frontends.tflite.reading import Operand, Operation, expect
from cortex_m.frontends.values import NotConvertible
from cortex_m.ir import Quantization
from cortex_m.ir.values import round_half_away
from cortex_m.ops.arithmetic import Clamp, Scaling, fixed_point

NARROW_TYPES = (torch.int8, torch.int16)


def quantization_of(operand: Operand) -> Quantization:
    """A tensor that has none holds plain integers."""
    if operand.dtype not in (*NARROW_TYPES, torch.uint8, torch.int32):
        raise NotConvertible(f"it has a tensor of {operand.type_name} in an integer model")
    assert operand.dtype is not None
    if not operand.is_quantised:
        return Quantization(1.0, 0, operand.dtype)
    if len(operand.scales) > 1:
        raise NotConvertible(f"the tensor {operand.name!r} must have one scale")
    given = Quantization(float(operand.scales[0]), int(operand.zero_points[0]), operand.dtype)
    is_sound = given.scale > 0 and given.limits[0] <= given.zero_point <= given.limits[1]
    expect(is_sound, f"the tensor {operand.name!r} has a bad scale or zero point")
    return given


def quantized(real: Tensor, to: Quantization) -> Tensor:
    steps = round_half_away(real.float() / torch.tensor(to.scale)).nan_to_num()
    return (steps.double() + to.zero_point).clamp(*to.limits).to(to.dtype)


def fused_clamp(op: Operation, to: Quantization) -> Clamp:
    low, high = (
        whole if limit is None else int(quantized(torch.tensor(limit), to))
        for limit, whole in zip(fused_limits(op), to.limits, strict=True)
    )
    return low, high


def multiplier_of(gain: float) -> tuple[int, int]:
    expect(np.isfinite(gain), "its scales are too far apart")
    return fixed_point(float(gain))


def scaling(gain: float, to: Quantization, clamp: Clamp | None = None) -> Scaling:
    """`gain` is in output steps."""
    return Scaling(*multiplier_of(gain), to.zero_point, *(clamp or to.limits))
