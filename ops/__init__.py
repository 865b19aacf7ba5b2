"""The `cm::` operators: schema, shape function and exact integer reference."""

from cortex_m.ops import (
    convolution,
    elementwise,
    float_operators,
    movement,
    normalization,
    pooling,
    quantization,
    sequence,
)
from cortex_m.ops.dialect import OPERATORS

__all__ = [
    "OPERATORS",
    "convolution",
    "elementwise",
    "float_operators",
    "movement",
    "normalization",
    "pooling",
    "quantization",
    "sequence",
]
