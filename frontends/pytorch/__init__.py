"""From a quantised edge program to a graph. Importing this registers every converter."""

from cortex_m.frontends.pytorch import (
    convolution,
    elementwise,
    energy,
    indexing,
    movement,
    normalization,
    pooling,
    sequence,
    spectrum,
)
from cortex_m.frontends.pytorch.driver import convert
from cortex_m.frontends.pytorch.registry import CONVERTERS, EXPORTED_AS

__all__ = [
    "CONVERTERS",
    "EXPORTED_AS",
    "convert",
    "convolution",
    "elementwise",
    "energy",
    "indexing",
    "movement",
    "normalization",
    "pooling",
    "sequence",
    "spectrum",
]
