"""Changes of scale and type. `bits` is 8 or 16."""

import torch
from torch import Tensor

from cortex_m.ops import arithmetic
from cortex_m.ops.arithmetic import Quantization
from cortex_m.ops.dialect import Arguments, operator

INTEGER_TYPES = {8: torch.int8, 16: torch.int16}


@operator(
    "Tensor input, float scale, int zero_point, int bits, int[] dim_order",
    lambda a: [(tuple(a.input.shape[axis] for axis in a.dim_order), INTEGER_TYPES[a.bits])],
)
def quantize(a: Arguments) -> Tensor:
    """`dim_order` is the input's own, so that the result keeps its order in memory."""
    quantized = Quantization(a.scale, a.zero_point, INTEGER_TYPES[a.bits]).quantize(a.input)
    return quantized.permute(0, *(axis + 1 for axis in a.dim_order))


@operator(
    "Tensor input, float scale, int zero_point", lambda a: [(tuple(a.input.shape), torch.float32)]
)
def dequantize(a: Arguments) -> Tensor:
    return Quantization(a.scale, a.zero_point).dequantize(a.input)


@operator(
    "Tensor input, int input_zero_point, int[] output, int bits",
    lambda a: [(tuple(a.input.shape), INTEGER_TYPES[a.bits])],
)
def requantize(a: Arguments) -> Tensor:
    centred = a.input.long() - a.input_zero_point
    return arithmetic.to_output(centred, a.output, INTEGER_TYPES[a.bits])
