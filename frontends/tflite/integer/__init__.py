"""An integer model as a graph with TensorFlow Lite Micro's bits."""

from cortex_m.frontends.tflite.integer import (
    activations,
    elementwise,
    indexing,
    joining,
    reduction,
    sequence,
    weighted,
)
from cortex_m.frontends.tflite.integer.ports import integer_graph

__all__ = [
    "activations",
    "elementwise",
    "indexing",
    "integer_graph",
    "joining",
    "reduction",
    "sequence",
    "weighted",
]
