"""One description for each operator. Importing this also defines `torch.ops.cm`."""

from cortex_m.ir import OPERATORS
from cortex_m.ops import (
    convolution,
    dialect,
    elementwise,
    energy,
    float_operators,
    movement,
    normalization,
    pooling,
    quantization,
    sequence,
)

__all__ = [
    "OPERATORS",
    "convolution",
    "dialect",
    "elementwise",
    "energy",
    "float_operators",
    "movement",
    "normalization",
    "pooling",
    "quantization",
    "sequence",
]
