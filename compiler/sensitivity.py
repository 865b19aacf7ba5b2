"""How much of the outputs' noise each rounding causes, to first order.

One backward pass from a random mix of the outputs gives every tensor's gradient, and so what its
rounding error does to them. That ranks all the roundings at the cost of a few runs. Where a
model has state, the pass goes on backward from one call into the call before.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.fx import Interpreter, Node

from cortex_m.compiler import upgrades
from cortex_m.compiler.judging import Score
from cortex_m.compiler.quantizing import Quantized
from cortex_m.compiler.upgrades import Activation, LayerWeights, Upgrade
from cortex_m.ops import aten
from cortex_m.quantizer import roles
from cortex_m.quantizer.states import output_nodes, states_of


@dataclass
class Noise:
    """What one rounding adds to the outputs' noise, and the part of that from clipping."""

    total: float = 0
    clipping: float = 0


class _Recorder(Interpreter):
    """Keeps every result, and gives each layer its own copy of its constants to differentiate."""

    def __init__(self, quantized: Quantized) -> None:
        super().__init__(quantized.floats.module, garbage_collect_values=False)
        self.constants = {
            x.node: {
                k: v.clone().requires_grad_() for k, v in upgrades.constants_of(x.node).items()
            }
            for x in quantized.weights
        }

    def run_node(self, n: Node) -> Any:
        if n not in self.constants:
            return super().run_node(n)
        arguments = self.map_nodes_to_values(aten.arguments_of(n), n) | self.constants[n]
        return n.target(*arguments.values())


def _mix_of_outputs(
    recorder: _Recorder, quantized: Quantized, scores: list[Score], signs: torch.Generator
) -> Tensor:
    total, maps = torch.zeros(()), quantized.floats.maps.outputs
    for position, node in enumerate(output_nodes(quantized.floats.module)):
        emphasis = scores[position].emphasis
        if emphasis is None:  # indices have no gradient, so what they are chosen from stands in
            while node.all_input_nodes and not roles.is_float(node):
                node = node.all_input_nodes[0]
            emphasis = 1 / (recorder.env[node].detach().norm() + 1e-30)
        elif position in maps:
            emphasis = emphasis * maps[position].reach
        result = recorder.env[node]
        sign = torch.randint(2, result.shape, generator=signs) * 2 - 1
        total = total + (result * sign * emphasis).sum()
    return total


def _rounded_nodes(activation: Activation) -> list[Node]:
    """A reshape of a rounded tensor is rounded already."""
    first, *others = activation.nodes
    return [first, *(node for node in others if roles.role_of(node) is not roles.Role.MOVEMENT)]


def noise_sources(
    quantized: Quantized,
    chosen: Collection[Upgrade],
    weights: Iterable[LayerWeights],
    scores: list[Score],
    samples: list[int],
) -> dict[Upgrade, Noise]:
    """Of every activation, given the `chosen` upgrades, and of each of these `weights`."""
    found: dict[Upgrade, Noise] = defaultdict(Noise)
    recorder, signs = _Recorder(quantized), torch.Generator().manual_seed(0)
    errors = {
        x: {k: x.constants[k].value - v.detach() for k, v in recorder.constants[x.node].items()}
        for x in weights
    }
    scales = quantized.choices(chosen, None, []).scales
    states = states_of(quantized.floats.module)
    to_states: dict[int, list[Tensor]] = {}  # the gradients of the states that a call starts with
    for number in reversed(samples) if states else samples:
        with torch.enable_grad():
            inputs = [x.clone().requires_grad_() for x in quantized.floats.call(number)]
            recorder.run(*inputs, enable_io_processing=False)
            mix = _mix_of_outputs(recorder, quantized, scores, signs)
            for state, gradient in zip(states, to_states.pop(number + 1, []), strict=False):
                mix = mix + (recorder.env[state.new] * gradient).sum()
        results = [recorder.env[node] for x in quantized.activations for node in x.nodes]
        constants = [x for own in recorder.constants.values() for x in own.values()]
        old = [recorder.env[state.old] for state in states]
        tensors = [x for x in (*results, *constants, *old) if x.requires_grad]
        if not (mix.requires_grad and tensors):
            break
        try:
            gradients = torch.autograd.grad(mix, tensors, materialize_grads=True)
        except RuntimeError as failure:
            if "derivative" not in str(failure):
                raise
            break  # a function such as heaviside has none, so only trials can tell
        gradient_of = {x: g.nan_to_num(0, 0, 0) for x, g in zip(tensors, gradients, strict=True)}
        to_states[number] = [gradient_of[x] for x in old]

        for activation in quantized.activations:
            scale = scales[activation.nodes[0].name]
            for x in (recorder.env[node] for node in _rounded_nodes(activation)):
                error = scale.dequantize(scale.quantize(x.detach())) - x.detach()
                effect = (gradient_of.get(x, 0) * error).double().square()
                found[activation].total += float(effect.sum())
                found[activation].clipping += float(effect[error.abs() > scale.scale].sum())
        for stored, own_errors in errors.items():
            # A row's errors add up before they matter, and its bias may cancel their mean.
            effects = [
                gradient_of[recorder.constants[stored.node][k]] * e for k, e in own_errors.items()
            ]
            by_row = [effect.reshape(len(effect), -1).sum(1).double() for effect in effects]
            if len({len(part) for part in by_row}) == 1:
                by_row = [torch.stack(by_row).sum(0)]
            found[stored].total += sum(float(part.square().sum()) for part in by_row)
    return found
