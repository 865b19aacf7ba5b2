"""How far the integer graph is from the float model, layer by layer."""

import math
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule, Node

from cortex_m.compiler.calibration import Calibration
from cortex_m.compiler.console import progress
from cortex_m.compiler.samples import Call
from cortex_m.ir import Graph, Layer, Value
from cortex_m.ops import aten
from cortex_m.quantizer.editing import watch

POOR_DB, POOR_AGREEMENT = 20.0, 0.9
ONE_VALUE = (
    "the calibration data holds only one value, so no tensor's range is known and other inputs "
    "will give wrong answers. Calibrate on typical samples."
)
_MOST_DB = 99.0
_MOST_SAMPLES, _MOST_ELEMENTS = 128, 40_000_000


@dataclass
class _Tally:
    signal: float = 0.0
    noise: float = 0.0

    def add(self, exact: Tensor, rounded: Tensor) -> None:
        self.signal += float(exact.double().square().sum())
        self.noise += float((exact.double() - rounded).square().sum())

    @property
    def decibels(self) -> float:
        if self.noise == 0:
            return _MOST_DB
        # The float model may give NaN or infinity where the rewritten one does not.
        finite = math.isfinite(self.noise)
        ratio = 10 * math.log10(max(self.signal / self.noise if finite else 0, 1e-9))
        return round(min(ratio, _MOST_DB), 1)


@dataclass(frozen=True)
class Accuracy:
    """Signal-to-noise ratios in dB, by layer and by an output's position.

    An output that holds indices has `agreement` instead: the share of them that float gives too.
    """

    layers: dict[Layer, float]
    outputs: dict[int, float]
    agreement: dict[int, float]


def _named_tensors(reference: GraphModule, calls: list[Call]) -> dict[str, Tensor]:
    """Each named float tensor, as [calls, elements]."""
    found: dict[str, list[Tensor]] = defaultdict(list)

    def see(node: Node, result: Any) -> None:
        if node.op != "output" and (name := aten.origin_of(node).get("tensor")):
            found[name].append(
                (result[0] if isinstance(result, tuple | list) else result).flatten()
            )

    watch(reference, calls, see)
    return {name: torch.stack(parts) for name, parts in found.items() if len(parts) == len(calls)}


def _float_outputs(original: GraphModule, calls: list[Call]) -> list[Tensor]:
    with torch.no_grad():  # the model may write to its inputs
        results = [original(*(x.clone() for x in call)) for call in calls]
    return [torch.stack(parts) for parts in zip(*results, strict=True)]


def measure(
    graph: Graph, reference: GraphModule, original: GraphModule, calibration: Calibration
) -> Accuracy:
    """On a spread of the calibration samples.

    Layers are compared with `reference`, whose tensors they share. Outputs are compared with the
    model as the user wrote it, so that a rewrite that changed its meaning cannot go unnoticed.
    """
    probes = {layer.outputs[0]: layer for layer in graph.layers if layer.probe}
    size = sum(layer.outputs[0].count for layer in graph.layers) + 1
    count = min(len(calibration), _MOST_SAMPLES, max(4, _MOST_ELEMENTS // size))
    chosen = [i * len(calibration) // count for i in range(count)]
    layers: dict[Layer, _Tally] = defaultdict(_Tally)
    outputs: dict[int, _Tally] = defaultdict(_Tally)
    agreeing: dict[int, float] = defaultdict(float)
    step = min(graph.samples_at_once, max(1, (1 << 22) // size))

    for start in progress(range(0, count, step), "Comparing with float"):
        calls = [calibration[i] for i in chosen[start : start + step]]
        exact, exact_outputs = _named_tensors(reference, calls), _float_outputs(original, calls)
        ports = zip(graph.input_ports, zip(*calls, strict=True), strict=True)
        for value, result in graph.trace([port.encode(torch.stack(x)) for port, x in ports]):
            if (layer := probes.get(value)) and (probe := layer.probe) and probe.name in exact:
                index, floats = probe.index.flatten(), exact[probe.name]
                if floats.shape[1] == len(index):
                    stored = result.reshape(len(calls), -1)[:, index[index >= 0]]
                    layers[layer].add(floats[:, index >= 0], probe.quantization.dequantize(stored))
            if value in graph.outputs:
                position = graph.outputs.index(value)
                port, floats = graph.output_ports[position], exact_outputs[position]
                if port.is_index:
                    share = float((floats == port.decode(result)).double().mean())
                    agreeing[position] += share * len(calls) / count
                else:
                    outputs[position].add(floats, port.decode(result))
    return Accuracy(
        {layer: tally.decibels for layer, tally in layers.items()},
        {position: tally.decibels for position, tally in outputs.items()},
        {position: round(share, 4) for position, share in agreeing.items()},
    )


def _worst_layers(graph: Graph, accuracy: Accuracy) -> list[Layer]:
    """Those that add the most noise to what reaches them."""
    noise: dict[Value, float] = {}
    added = {}
    for layer in graph.layers:
        inherited = max(noise.get(value, 0.0) for value in layer.inputs)
        own = 10 ** (-accuracy.layers[layer] / 10) if layer in accuracy.layers else inherited
        noise.update(dict.fromkeys(layer.outputs, own))
        added[layer] = own - inherited
    ranked = sorted(accuracy.layers, key=lambda layer: -added[layer])
    return [layer for layer in ranked[:3] if added[layer] > added[ranked[0]] / 10]


def warning_for(graph: Graph, accuracy: Accuracy, weights: str) -> str | None:
    if (worst := min(accuracy.outputs.values(), default=_MOST_DB)) < POOR_DB:
        figure, usual = f"{worst:.1f} dB of signal to noise", f"{POOR_DB:.0f}"
    elif (worst := min(accuracy.agreement.values(), default=1)) < POOR_AGREEMENT:
        figure, usual = f"{worst:.0%} of the same indices", f"{POOR_AGREEMENT:.0%}"
    else:
        return None
    blamed = [
        f"{layer.module or 'forward'!r} ({layer.operator.name}, {accuracy.layers[layer]:.0f} dB)"
        for layer in _worst_layers(graph, accuracy)
    ]
    advice = ['weights="per-channel"'] * (weights == "per-tensor") + [
        "calibration data that is typical and free of outliers",
        "normalising the inputs so that features have similar ranges",
        "quantisation-aware training",
    ]
    return (
        f"the compiled model is far from float: {figure} on the calibration data, where "
        f"{usual} or more is usual. Most is lost in {', '.join(blamed) or 'the inputs'}. "
        f"Try {'; '.join(advice)}."
    )
