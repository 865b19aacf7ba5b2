"""Folds an add into the convolution or linear layer that makes its later operand."""

from dataclasses import replace

import torch

from cortex_m.ir import Graph, Layer
from cortex_m.ops.convolution import Conv2d, Linear
from cortex_m.ops.elementwise import Add
from cortex_m.passes.program_pass import ProgramPass


def fuse_residual_adds(graph: Graph) -> bool:
    """The layer's own result is still rounded to int8, so no bit changes; it is just not stored."""
    readers = graph.readers()
    position = {value: i for i, layer in enumerate(graph.layers) for value in layer.outputs}
    fused = set()
    for layer in list(graph.layers):
        if not isinstance(add := layer.operator, Add):
            continue
        a, b = layer.inputs
        later = max(a, b, key=lambda value: position.get(value, -1))
        if later not in position or len(readers[later]) > 1 or a.shape != b.shape:
            continue
        producer = graph.layers[position[later]]
        if not isinstance(producer.operator, Conv2d | Linear) or producer.operator.add:
            continue
        is_int8 = a.dtype == b.dtype == layer.output.dtype == torch.int8
        if not (is_int8 and producer.operator.widths(producer.input).are_plain):
            continue
        if later is b:
            add, b = replace(add, a=add.b, b=add.a), a
        operator = replace(producer.operator, add=add)
        graph.layers[position[later]] = Layer(
            operator, [producer.input, b], layer.outputs, producer.module, layer.probe
        )
        position[layer.output] = position[later]
        fused.add(layer)
    graph.layers = [layer for layer in graph.layers if layer not in fused]
    return bool(fused)


class FuseResidualAddPass(ProgramPass):
    def rewrite(self, graph: Graph) -> bool:
        return fuse_residual_adds(graph)
