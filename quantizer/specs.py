"""The PT2E quantisation specs that the annotator hands out."""

import torch
from torchao.quantization import pt2e
from torchao.quantization.pt2e.quantizer import FixedQParamsQuantizationSpec, QuantizationSpec

from cortex_m.ir import Quantization
from cortex_m.quantizer.observers import RangeObserver
from cortex_m.quantizer.ranges import HEADROOM

# The observers' default of 1e-7 for the least scale would flush small weights to zero.
_LEAST_SCALE = 1e-30


def observed_spec(
    dtype: torch.dtype, robust: bool, calls: list[int], family: list[RangeObserver]
) -> QuantizationSpec:
    observer = RangeObserver.with_args(robust=robust, calls=calls, family=family)
    limits = torch.iinfo(dtype)
    return QuantizationSpec(dtype, observer, limits.min, limits.max, torch.per_tensor_affine)


class _AverageWithHeadroom(pt2e.MovingAverageMinMaxObserver):
    def calculate_qparams(self) -> tuple[torch.Tensor, torch.Tensor]:
        scale, zero_point = super().calculate_qparams()
        return HEADROOM * scale, zero_point


def trained_spec(dtype: torch.dtype) -> QuantizationSpec:
    if dtype == torch.int8:
        moving = pt2e.FakeQuantize.with_args(observer=pt2e.MovingAverageMinMaxObserver)
        return QuantizationSpec(dtype, moving, -128, 127, torch.per_tensor_affine)
    moving = pt2e.FakeQuantize.with_args(observer=_AverageWithHeadroom)
    return QuantizationSpec(dtype, moving, -32768, 32767, torch.per_tensor_symmetric)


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
