"""Where an LSTM and an SVDF have their operands."""

from typing import Any

from ai_edge_litert.schema_py_generated import ActivationFunctionType

from cortex_m.frontends.tflite.reading import Operation, expect
from cortex_m.frontends.values import NotConvertible

# The gates are in PyTorch's order.
FROM_INPUT, FROM_HIDDEN, BIASES = range(1, 5), range(5, 9), range(12, 16)
HIDDEN, CELL, SVDF_STATE = 18, 19, 4


def check_lstm(op: Operation, x: Any) -> None:
    """TensorFlow Lite Micro takes no other kind either."""
    present = {position for position, operand in enumerate(op.inputs) if operand}
    if present != {0, *FROM_INPUT, *FROM_HIDDEN, *BIASES, HIDDEN, CELL}:
        raise NotConvertible(
            "it must have four gates, and no peephole, projection or normalisation"
        )
    if op.option("fusedActivationFunction") != ActivationFunctionType.TANH:
        raise NotConvertible("its activation must be tanh")
    expect(len(x.shape) == 3, "its input must have three axes")
    expect(op.operand(HIDDEN).is_variable and op.operand(CELL).is_variable, "it has no variables")


def svdf_sizes(op: Operation, feature_weights: Any, time_weights: Any) -> tuple[int, int, int]:
    """Its units, the filters of each, and how many steps it remembers."""
    (filters, memory), rank = time_weights.shape, op.option("rank")
    expect(rank > 0 and filters % rank == 0, "its rank does not divide its filters")
    expect(feature_weights.shape[0] == filters, "its weights do not match")
    expect(op.operand(SVDF_STATE).is_variable, "it has no variable")
    return filters // rank, rank, memory
