"""Finds the ranges of a model's recurrent states, for `ops/fine_recurrence.py`."""

import math
from collections import defaultdict
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule, Node

from cortex_m.ops import aten
from cortex_m.ops.fine_recurrence import MOST_BITS, StateFormat
from cortex_m.quantizer import roles
from cortex_m.quantizer.editing import Calls, evaluate, is_constant, watch
from cortex_m.quantizer.ranges import HEADROOM

# The remainder gives the cell its precision, so room to grow costs it little.
_HEADROOM_OF_CELLS = 4


def _fraction_bits(reach: float) -> int:
    return min(max(math.floor(math.log2(32768 / max(reach, 1))), 0), MOST_BITS)


def _largest_cell(node: Node, x: Tensor, hidden: Tensor, cell: Tensor) -> float:
    """At any step: the layer itself shows only the last."""
    *weights, reverse = map(evaluate, node.args[3:])
    largest = cell.abs().max()
    for step in (x.flip(1) if reverse else x).unbind(1):
        hidden, cell = torch.lstm_cell(step, (hidden, cell), *weights)
        largest = largest.maximum(cell.abs().max())
    return float(largest)


def fitted_format(module: GraphModule, calls: Calls) -> StateFormat | None:
    """One for all the recurrent layers of a canonical graph, if it has any."""
    layers = [x for x in module.graph.nodes if roles.role_of(x) is roles.Role.RECURRENT]
    layers = [node for node in layers if not is_constant(node)]
    if not layers:
        return None
    operands = {x: x.args[: 3 if aten.name_of(x) == "float_lstm" else 2] for x in layers}
    wanted = {operand for own in operands.values() for operand in own}
    seen: dict[Node, list[Tensor]] = defaultdict(list)

    def see(node: Node, result: Any) -> None:
        if node in wanted:
            seen[node].append(result)

    watch(module, calls, see)
    hidden, cell = 1.0, 1.0  # a step never takes the hidden state beyond 1, or where it started
    for node, own in operands.items():
        given = [torch.cat(seen[operand]) for operand in own]
        hidden = max(hidden, float(given[1].abs().max()))
        cell = max(cell, _largest_cell(node, *given)) if len(given) == 3 else cell
    return StateFormat(_fraction_bits(HEADROOM * hidden), _fraction_bits(_HEADROOM_OF_CELLS * cell))
