"""The cost model: what each thing that a kernel does costs on each core, in estimated cycles.

A kernel's description counts what it does, and every choice of the compiler weighs those counts
by the table in costs.json.
"""

import json
from collections.abc import Mapping
from pathlib import Path

from cortex_m.ir import Layer
from cortex_m.targets import Target

_TABLES: dict[str, dict[str, float]] = json.loads(
    Path(__file__).with_name("costs.json").read_text()
)


def cycles(target: Target, counts: Mapping[str, float]) -> float:
    table = _TABLES[target.timing]
    return sum(table[event] * count for event, count in counts.items())


def whole_cycles(target: Target, layer: Layer) -> float:
    elements = sum(value.count for value in (*layer.inputs, *layer.outputs))
    return cycles(target, {"whole.product": layer.macs, "whole.element": elements})
