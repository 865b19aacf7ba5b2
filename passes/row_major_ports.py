"""Lays a graph's inputs and outputs out in the order of their own axes, as a .tflite has them."""

from dataclasses import replace

import torch
from torch import Tensor

from cortex_m.frontends import patterns
from cortex_m.ir import Graph, Layer, Operator, Port, Value
from cortex_m.ops.movement import Reshape


def _reading(index: Tensor) -> Operator:
    operator = patterns.as_loops(index)
    assert operator is not None, "a permutation is a nest of loops"
    return Reshape(tuple(index.shape)) if patterns.is_identity(index.flatten()) else operator


def _in_order(port: Port) -> Port:
    return replace(port, dim_order=tuple(sorted(port.dim_order)))


def row_major_ports(graph: Graph) -> None:
    for position, (old, port) in enumerate(zip(graph.inputs, graph.input_ports, strict=True)):
        if port != _in_order(port):
            index = torch.arange(old.count).reshape(port.shape).permute(port.dim_order)
            new = graph.inputs[position] = Value(port.shape, old.dtype, old.quantization)
            graph.layers.insert(0, Layer(_reading(index), [new], [old]))
    for position, (old, port) in enumerate(zip(graph.outputs, graph.output_ports, strict=True)):
        if port != _in_order(port):
            axes = [port.dim_order.index(axis) for axis in range(len(port.shape))]
            index = torch.arange(old.count).reshape(port.stored_shape).permute(axes)
            new = graph.outputs[position] = Value(port.shape, old.dtype, old.quantization)
            graph.layers.append(Layer(_reading(index), [old], [new]))
    graph.input_ports = list(map(_in_order, graph.input_ports))
    graph.output_ports = list(map(_in_order, graph.output_ports))
