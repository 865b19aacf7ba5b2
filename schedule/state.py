"""The statements that keep a model's state: setting it at the start, and updating it each call."""

from dataclasses import replace

import numpy as np
import torch

from cortex_m.ir import Graph, Layer, State, Value
from cortex_m.ops.geometry import round_up
from cortex_m.ops.movement import Reshape
from cortex_m.schedule.expressions import Variable, minimum
from cortex_m.schedule.statements import Address, InConstant, Loop, Move, Statement

_LEAST_PATTERN_BYTES = 32


def with_results_of_their_own(graph: Graph) -> Graph:
    """Gives a layer to each result that is a state's old value, which the call will replace."""
    layers, old_values = list(graph.layers), {state.value for state in graph.states}

    def own(value: Value) -> Value:
        if value not in old_values and not value.is_constant:
            return value
        copy = Value(value.shape, value.dtype, value.quantization)
        layers.append(Layer(Reshape(value.shape), [value], [copy]))
        return copy

    if not graph.states:
        return graph
    states = [
        x if x.updated is x.value else replace(x, updated=own(x.updated)) for x in graph.states
    ]
    return replace(graph, layers=layers, states=states, outputs=list(map(own, graph.outputs)))


def _pattern_of(data: bytes) -> bytes:
    """A short start of `data`, which repeats to make the whole."""
    period = (data + data).index(data, 1)
    return data[: round_up(_LEAST_PATTERN_BYTES, period)]


def resetting(state: State, address: Address) -> Statement:
    """Most initial values are one number or one row, so flash holds only that."""
    data = state.initial.contiguous().numpy().tobytes()
    pattern = torch.from_numpy(np.frombuffer(_pattern_of(data), np.int8).copy())
    source = InConstant(Value((len(pattern),), data=pattern), 0)
    if len(pattern) == len(data):
        return Move(address, source, len(data))
    done = Variable("done")
    part = replace(address, offset=address.offset + done)
    move = Move(part, source, minimum(len(pattern), len(data) - done))
    return Loop(done, range(0, len(data), len(pattern)), (move,))
