"""How far the integer program is from the float model, layer by layer."""

import math
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule, Node

from cortex_m.compiler.console import progress
from cortex_m.compiler.samples import Calibration
from cortex_m.ops import aten
from cortex_m.ops.program import Layer, Program, Value
from cortex_m.quantizer.editing import watch

POOR_DB = 20.0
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
        ratio = 10 * math.log10(max(self.signal / self.noise, 1e-9))
        return round(min(ratio, _MOST_DB), 1)


@dataclass(frozen=True)
class Accuracy:
    """Signal-to-noise ratios in dB. An output that holds indices has none."""

    layers: dict[Layer, float]
    outputs: list[float | None]


def measure(program: Program, reference: GraphModule, calibration: Calibration) -> Accuracy:
    """On a spread of the calibration samples."""
    probes = {layer.outputs[0]: layer for layer in program.layers if layer.probe}
    size = sum(layer.outputs[0].count for layer in program.layers) + 1
    count = min(len(calibration), _MOST_SAMPLES, max(4, _MOST_ELEMENTS // size))
    chosen = [i * len(calibration) // count for i in range(count)]
    tallies: dict[Layer | int, _Tally] = defaultdict(_Tally)
    step = min(program.samples_at_once, max(1, (1 << 22) // size))

    for start in progress(range(0, count, step), "Comparing with float"):
        calls = [calibration[i] for i in chosen[start : start + step]]
        exact: dict[str, list[Any]] = defaultdict(list)

        def see(node: Node, result: Any, exact: dict[str, list[Any]] = exact) -> None:
            if node.op == "output":
                exact["output"].append(result)
            elif name := aten.origin_of(node).get("tensor"):
                exact[name].append(result[0] if isinstance(result, tuple | list) else result)

        watch(reference, calls, see)
        ports = zip(program.input_ports, zip(*calls, strict=True), strict=True)
        for value, result in program.trace([port.encode(torch.stack(x)) for port, x in ports]):
            if (layer := probes.get(value)) and (probe := layer.probe) and probe.name in exact:
                index, floats = (
                    probe.index.flatten(),
                    torch.stack(exact[probe.name]).reshape(len(calls), -1),
                )
                if floats.shape[1] == len(index):
                    rounded = probe.quantization.dequantize(
                        result.reshape(len(calls), -1)[:, index[index >= 0]]
                    )
                    tallies[layer].add(floats[:, index >= 0], rounded)
            for position, port in enumerate(program.output_ports):
                if value is program.outputs[position] and not port.is_index:
                    floats = torch.stack([outputs[position] for outputs in exact["output"]])
                    tallies[position].add(floats, port.decode(result))
    return Accuracy(
        {layer: tally.decibels for layer, tally in tallies.items() if isinstance(layer, Layer)},
        [tallies[i].decibels if i in tallies else None for i in range(len(program.outputs))],
    )


def _worst_layers(program: Program, accuracy: Accuracy) -> list[Layer]:
    """Those that add the most noise to what reaches them."""
    noise: dict[Value, float] = {}
    added = {}
    for layer in program.layers:
        inherited = max(noise.get(value, 0.0) for value in layer.inputs)
        own = 10 ** (-accuracy.layers[layer] / 10) if layer in accuracy.layers else inherited
        noise.update(dict.fromkeys(layer.outputs, own))
        added[layer] = own - inherited
    ranked = sorted(accuracy.layers, key=lambda layer: -added[layer])
    return [layer for layer in ranked[:3] if added[layer] > added[ranked[0]] / 10]


def warning_for(program: Program, accuracy: Accuracy, weights: str) -> str | None:
    worst = min((ratio for ratio in accuracy.outputs if ratio is not None), default=_MOST_DB)
    if worst >= POOR_DB:
        return None
    blamed = [
        f"{layer.module or 'forward'!r} ({layer.operator.name}, {accuracy.layers[layer]:.0f} dB)"
        for layer in _worst_layers(program, accuracy)
    ]
    advice = ['weights="per-channel"'] * (weights == "per-tensor") + [
        "calibration data that is typical and free of outliers",
        "normalising the inputs so that features have similar ranges",
        "quantisation-aware training",
    ]
    return (
        f"the compiled model is far from float: {worst:.1f} dB of signal to noise on the "
        f"calibration data, where {POOR_DB:.0f} or more is usual. Most is lost in "
        f"{', '.join(blamed) or 'the inputs'}. Try {'; '.join(advice)}."
    )
