"""The typed graph: integer operators on stored tensors, plain weights, and no instruction set."""

from cortex_m.ir.graph import Graph, PerFeature, Port
from cortex_m.ir.layer import Layer, Probe
from cortex_m.ir.operator import (
    OPERATORS,
    Axes,
    Independent,
    InvalidGraph,
    Operator,
    ScaleRule,
    require,
)
from cortex_m.ir.values import Quantization, State, TensorType, Value
from cortex_m.ir.verifying import verify

__all__ = [
    "OPERATORS",
    "Axes",
    "Graph",
    "Independent",
    "InvalidGraph",
    "Layer",
    "Operator",
    "PerFeature",
    "Port",
    "Probe",
    "Quantization",
    "ScaleRule",
    "State",
    "TensorType",
    "Value",
    "require",
    "verify",
]
