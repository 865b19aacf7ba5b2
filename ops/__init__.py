"""One description for each operator. Importing this also defines `torch.ops.cm`."""

from cortex_m.ir import OPERATORS
from cortex_m.ops import (
    affine,
    convolution,
    dialect,
    elementwise,
    energy,
    fine_recurrence,
    float_operators,
    indexing,
    interpolation,
    movement,
    normalization,
    pooling,
    quantization,
    sequence,
    spectrum,
    tflite,
    wide_normalization,
)

__all__ = [
    "OPERATORS",
    "affine",
    "convolution",
    "dialect",
    "elementwise",
    "energy",
    "fine_recurrence",
    "float_operators",
    "indexing",
    "interpolation",
    "movement",
    "normalization",
    "pooling",
    "quantization",
    "sequence",
    "spectrum",
    "tflite",
    "wide_normalization",
]
