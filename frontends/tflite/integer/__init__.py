"""An integer model as a graph with TensorFlow Lite Micro's bits.

Where a scale is worked out in float32 here and in float64 there, that is as each operator's
reference kernel has it. The difference reaches an output now and then.
"""

from cortex_m.frontends.tflite.integer import (
    activations,
    elementwise,
    joining,
    reduction,
    sequence,
    weighted,
)
from cortex_m.frontends.tflite.integer.ports import integer_graph

__all__ = [
    "activations",
    "elementwise",
    "integer_graph",
    "joining",
    "reduction",
    "sequence",
    "weighted",
]
