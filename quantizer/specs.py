"""The PT2E quantisation specs that the annotator hands out."""

import torch
from torchao.quantization import pt2e
from torchao.quantization.pt2e.quantizer import FixedQParamsQuantizationSpec, QuantizationSpec

from cortex_m.ir import Quantization
from cortex_m.quantizer.observers import RangeObserver

# The observers' default of 1e-7 for the least scale would flush small weights to zero.
_LEAST_SCALE = 1e-30


def observed_spec(
    dtype: torch.dtype, robust: bool, calls: list[int], family: list[RangeObserver]
) -> QuantizationSpec:
    observer = RangeObserver.with_args(robust=robust, calls=calls, family=family)
    limits = torch.iinfo(dtype)
    return QuantizationSpec(dtype, observer, limits.min, limits.max, torch.per_tensor_affine)


def trained_spec(dtype: torch.dtype) -> QuantizationSpec:
    moving = pt2e.FakeQuantize.with_args(observer=pt2e.MovingAverageMinMaxObserver)
    if dtype == torch.int8:
        return QuantizationSpec(dtype, moving, -128, 127, torch.per_tensor_affine)
    # Training follows an average of the ranges, so it fills only half of the type's.
    return QuantizationSpec(dtype, moving, -16384, 16383, torch.per_tensor_symmetric)


def weight_spec(is_qat: bool, channel_axis: int | None) -> QuantizationSpec:
    per_tensor = channel_axis is None
    if is_qat:
        moving = pt2e.MovingAverageMinMaxObserver, pt2e.MovingAveragePerChannelMinMaxObserver
        # With a constant of 1, the scale follows the weights as they are now.
        observer = pt2e.FakeQuantize.with_args(
            observer=moving[not per_tensor], averaging_constant=1
        )
    else:
        plain = pt2e.MinMaxObserver if per_tensor else pt2e.PerChannelMinMaxObserver
        observer = plain.with_args(eps=_LEAST_SCALE)
    scheme = torch.per_tensor_symmetric if per_tensor else torch.per_channel_symmetric
    return QuantizationSpec(torch.int8, observer, -127, 127, scheme, channel_axis)


def fixed_spec(fixed: Quantization) -> FixedQParamsQuantizationSpec:
    low, high = fixed.limits
    return FixedQParamsQuantizationSpec(
        fixed.dtype, fixed.scale, fixed.zero_point, low, high, torch.per_tensor_affine
    )
