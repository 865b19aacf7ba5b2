"""Stands one-row images upright, so that a chain of 1-D layers can run a few rows at a time.

Kernels are faster along a long row, so a graph lies flat until a budget asks for this.
"""

from dataclasses import replace
from math import prod

from cortex_m.ir import Graph, Independent, Layer, Operator, Value
from cortex_m.ops.convolution import Convolution
from cortex_m.ops.movement import Reshape
from cortex_m.ops.pooling import Pool


def _upright_operator(layer: Layer) -> Operator | None:
    """What the layer becomes, if it works along one row."""
    op, shape = layer.operator, layer.input.shape
    if len(shape) < 3 or prod(shape[:-2]) > 1 or shape[-2] == 1:
        return None
    if isinstance(op, Convolution | Pool):
        return op.transposed() if layer.output.shape[1] == 1 else None
    return op if op.independent in (Independent.VECTORS, Independent.ELEMENTS) else None


def _turned(value: Value) -> Value:
    *outer, height, width, channels = value.shape
    shape = (*outer, width, height, channels)
    return replace(
        value, shape=shape, data=None if value.data is None else value.data.reshape(shape)
    )


def upright(graph: Graph) -> Graph | None:
    """None if it has no such layer. Every value keeps its bytes, so only views are added."""
    layers: list[Layer] = []
    turned: dict[Value, Value] = {}
    for layer in graph.layers:
        if (operator := _upright_operator(layer)) is None:
            layers.append(layer)
            continue
        for value in layer.inputs:
            if value not in turned:
                turned[value] = _turned(value)
                view = Layer(Reshape(turned[value].shape), [value], [turned[value]], layer.module)
                layers += [] if value.is_constant else [view]
        result = turned[layer.output] = _turned(layer.output)
        operands = [value and turned[value] for value in layer.operands]
        layers.append(replace(layer, operator=operator, operands=operands, outputs=[result]))
        layers.append(Layer(Reshape(layer.output.shape), [result], [layer.output], layer.module))
    result_graph = replace(graph, layers=layers)
    result_graph.remove_unused_layers()
    return result_graph if turned else None
