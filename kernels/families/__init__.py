"""One description for each family of kernels. Importing this registers them all."""

from cortex_m.kernels.families import (
    cmsis_nn,
    convolution,
    depthwise,
    elementwise,
    movement,
    normalization,
    pooling,
    sequence,
)

__all__ = [
    "cmsis_nn",
    "convolution",
    "depthwise",
    "elementwise",
    "movement",
    "normalization",
    "pooling",
    "sequence",
]
