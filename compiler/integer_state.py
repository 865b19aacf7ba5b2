"""The option `state` for an integer graph: it gives the bits of feeding an output back by hand."""

from collections.abc import Sequence
from dataclasses import replace

import torch

from cortex_m.compiler.passed_state import Feedback, initial_values, inputs_named, outputs_named
from cortex_m.errors import CompileError
from cortex_m.frontends.imported import ImportedGraph
from cortex_m.ir import Graph, Layer, State, Value
from cortex_m.ops.elementwise import Lookup


def _as_input(graph: Graph, output: int, position: int, name: str) -> Value:
    """With another scale, it is dequantised and quantised again."""
    giving, taking, value = (
        graph.output_ports[output],
        graph.input_ports[position],
        graph.outputs[output],
    )
    old = graph.inputs[position]
    is_rescaled = value.quantization != old.quantization
    if (
        giving.shape != taking.shape
        or giving.is_index
        or (is_rescaled and value.dtype.itemsize > 1)
    ):
        raise CompileError(
            f"input {name!r} cannot take output {output}: they differ in shape, or in the scale of "
            "more than 8 bits"
        )
    if not is_rescaled:
        return value
    real = giving.quantization.dequantize(torch.arange(256).to(torch.uint8).view(value.dtype))
    table = replace(taking, shape=(256,), dim_order=(0,)).encode(real[None])[0]
    updated = Value(old.shape, old.dtype, old.quantization)
    graph.layers.append(Layer(Lookup(table), [value], [updated], name))
    return updated


def with_feedback(model: ImportedGraph, settings: Sequence[Feedback]) -> ImportedGraph:
    graph = model.graph
    taken: set[int] = set()
    fed: set[int] = set()
    for feedback in settings:
        taking = inputs_named(feedback.argument, model.input_names)
        giving = outputs_named(feedback.output, len(taking), model.output_names)
        initial = initial_values(feedback, [graph.input_ports[i].shape for i in taking])
        for i, output, first in zip(taking, giving, initial, strict=True):
            name, encoded = model.input_names[i], graph.input_ports[i].encode(first[None])[0]
            graph.states.append(
                State(name, graph.inputs[i], _as_input(graph, output, i, name), encoded)
            )
        taken.update(taking)
        fed.update(giving)
    if len(taken) == len(graph.inputs):
        raise CompileError("state names all of the model's inputs; it needs one of its own")

    inputs = [i for i in range(len(graph.inputs)) if i not in taken]
    # An output that is fed back leaves the interface, unless that would leave none.
    outputs = [i for i in range(len(graph.outputs)) if i not in fed] or [0]
    graph.inputs, graph.input_ports = (
        [graph.inputs[i] for i in inputs],
        [graph.input_ports[i] for i in inputs],
    )
    graph.outputs, graph.output_ports = (
        [graph.outputs[i] for i in outputs],
        [graph.output_ports[i] for i in outputs],
    )
    return replace(
        model,
        input_names=[model.input_names[i] for i in inputs],
        output_names=[model.output_names[i] for i in outputs],
    )
