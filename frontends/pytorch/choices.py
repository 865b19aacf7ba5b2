"""What `compile` may decide after PT2E has run, so that it can try precisions cheaply."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.fx import Node

from cortex_m.frontends.values import Constant
from cortex_m.ir import Quantization
from cortex_m.ops import aten
from cortex_m.ops.fine_recurrence import StateFormat

# The key, in the origin of a quantize or dequantize node, of the name that `scales` knows it by.
SCALE_NAME = "scale"


@dataclass(frozen=True)
class Choices:
    """Each replaces what the program itself says.

    `weights` has, by a layer's name, some of its arguments by theirs. `outputs` has the ports that
    differ from the tensors behind them. `idle_ports` is the type of an unused or constant port.
    `states` has the names and initial values of the last inputs, which take the last outputs.
    `state_format` is that of the recurrent layers' states, which the program has in int16.
    """

    scales: Mapping[str, Quantization] = field(default_factory=dict)
    weights: Mapping[str, Mapping[str, Constant]] = field(default_factory=dict)
    outputs: Mapping[int, Quantization] = field(default_factory=dict)
    idle_ports: torch.dtype = torch.int8
    states: Mapping[str, torch.Tensor] = field(default_factory=dict)
    state_format: StateFormat | None = None

    def scale_of(self, node: Node, given: Quantization) -> Quantization:
        if self.state_format and given.dtype == torch.int16:
            return self.state_format.instead_of(given)
        return self.scales.get(aten.origin_of(node).get(SCALE_NAME, ""), given)

    def arguments_of(self, node: Node, given: dict[str, Any]) -> dict[str, Any]:
        chosen = self.weights.get(aten.origin_of(node).get("tensor", ""), {})
        if chosen and aten.name_of(node) in ("addmm", "mm"):  # what `to_edge` makes of `linear`
            bias = {"self": chosen["bias"]} if "mat1" in given and "bias" in chosen else {}
            chosen = {"mat2": chosen["weight"].moved(torch.t), **bias}
        return {name: chosen.get(name, value) for name, value in given.items()}
