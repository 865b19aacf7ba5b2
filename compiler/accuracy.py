"""How far a graph is from the float model: its outputs, and for the report each layer."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule, Node

from cortex_m.compiler.console import progress
from cortex_m.compiler.eager import flat_results
from cortex_m.compiler.judging import Judge, Score, decibels, least_margin
from cortex_m.compiler.quantizing import FloatGraph
from cortex_m.compiler.samples import Call
from cortex_m.frontends.builder import covering
from cortex_m.ir import Graph, Layer
from cortex_m.ops import aten
from cortex_m.ops.normalization import SOFTMAX_OUTPUT
from cortex_m.quantizer.editing import watch


@dataclass(frozen=True)
class Accuracy:
    """`layers` has signal-to-noise ratios in dB."""

    layers: dict[Layer, float]
    outputs: list[Score]

    def margin(self, goal: float) -> float:
        """By how many dB its worst figure passes."""
        return least_margin(self.outputs, goal)


def _named_tensors(reference: GraphModule, calls: list[Call]) -> dict[str, Tensor]:
    """Each named float tensor, as [calls, elements]."""
    found: dict[str, list[Tensor]] = defaultdict(list)

    def see(node: Node, result: Any) -> None:
        if node.op != "output" and (name := aten.origin_of(node).get("tensor")):
            first = result[0] if isinstance(result, tuple | list) else result
            found[name].append(first.flatten())

    watch(reference, calls, see)
    return {name: torch.stack(parts) for name, parts in found.items() if len(parts) == len(calls)}


def measure(
    graph: Graph, second_opinion: Graph | None, floats: FloatGraph, judge: Judge
) -> Accuracy:
    """`second_opinion` is the same graph with ranges that the unseen samples did not set.

    Layers are compared with `floats`, whose tensors they share. Outputs are compared with the model
    as the user wrote it, so that a rewrite that changed its meaning cannot go unnoticed.
    """
    probed = {layer.output: layer for layer in graph.layers if layer.probe}
    signal: dict[Layer, float] = defaultdict(float)
    noise: dict[Layer, float] = defaultdict(float)
    samples = judge.samples
    seen = judge.run(graph, [number for number in samples.rare if number not in samples.typical])
    step = min(graph.samples_at_once, max(1, (1 << 22) // floats.elements_computed))

    turns = list(judge.turns(graph, samples.typical, step))
    for numbers, held in progress(turns, "Comparing with float"):
        tensors = _named_tensors(floats.module, [floats.call(number) for number in numbers])
        outputs = {}
        for value, result in graph.trace(judge.encoded(graph, numbers), held):
            if value in graph.outputs:
                outputs[value] = result
            if (layer := probed.get(value)) and (probe := layer.probe) and probe.name in tensors:
                index, exact = probe.index.flatten(), tensors[probe.name].double()
                if exact.shape[1] == len(index):
                    exact, stored = (
                        exact[:, index >= 0],
                        result.reshape(len(numbers), -1)[:, index[index >= 0]],
                    )
                    signal[layer] += float(exact.square().sum())
                    noise[layer] += float(
                        (exact - probe.quantization.dequantize(stored)).square().sum()
                    )
        ports = zip(graph.output_ports, graph.outputs, strict=True)
        decoded = [port.decode(outputs[value]) for port, value in ports]
        seen |= {number: [x[i] for x in decoded] for i, number in enumerate(numbers)}

    unseen = judge.run(second_opinion, samples.unseen) if second_opinion else {}
    layers = {layer: decibels(signal[layer], noise[layer]) for layer in signal}
    return Accuracy(layers, judge.scores(seen, unseen))


def between_ports(floats: FloatGraph, graph: Graph, numbers: list[int]) -> dict[int, list[Tensor]]:
    """The outputs of these samples if nothing were rounded but the graph's inputs and outputs."""
    results = {}
    for number in numbers:
        rounded = list(floats.call(number))
        for position, port in enumerate(graph.input_ports):
            rounded[position] = port.decode(port.encode(rounded[position][None]))[0]
        results[number] = flat_results(floats.module, rounded)
    for position, port in enumerate(graph.output_ports):
        if not port.is_index:
            # A calibrated range may be too wide, through errors that better weights would remove.
            needed = covering(torch.stack([y[position] for y in results.values()]).nan_to_num())
            step = port.quantization.scale
            step = step if port.quantization == SOFTMAX_OUTPUT else min(step, needed.scale)
            for outputs in results.values():
                outputs[position] = (outputs[position] / step).round() * step
    return results
