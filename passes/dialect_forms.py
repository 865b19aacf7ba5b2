"""Which layers a `cm::` operator can hold."""

import torch

from cortex_m.ir import Layer
from cortex_m.kernels.calls import is_narrow
from cortex_m.ops.convolution import Weighted
from cortex_m.ops.dialect import SCHEMAS
from cortex_m.ops.energy import SumOfSquares
from cortex_m.ops.movement import Cat, Gather, Rearrange, Reshape
from cortex_m.ops.pooling import Argmax, Sum
from cortex_m.ops.quantization import Dequantize, Quantize, Requantize
from cortex_m.ops.sequence import Matmul, Recurrent

_OF_EITHER_WIDTH = (Reshape, Rearrange, Gather, Cat, Quantize, Dequantize, Requantize, SumOfSquares)


def has_dialect_form(layer: Layer) -> bool:
    """Most schemas have no room for a width, and mean int8."""
    op = layer.operator
    if op.name not in SCHEMAS:
        return False
    match op:
        case Weighted():
            return op.widths(layer.input).are_plain
        case Recurrent():  # its state is always int16
            return layer.input.dtype == op.dtype == torch.int8
        case Argmax():  # and so is an index
            return layer.input.dtype == torch.int8
        case Sum() | Matmul():
            return is_narrow(layer) and not op.dropped_bits
    return isinstance(op, _OF_EITHER_WIDTH) or is_narrow(layer)
