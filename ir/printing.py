"""A graph as text, for people."""

from dataclasses import fields, is_dataclass
from enum import Enum
from typing import Any

import numpy as np
import torch

from cortex_m.ir.graph import Graph
from cortex_m.ir.values import Value


def _array_type(dtype: Any, shape: Any) -> str:
    return f"{str(dtype).removeprefix('torch.')}[{','.join(map(str, shape))}]"


def _typed(value: Value) -> str:
    text = _array_type(value.dtype, value.shape)
    if value.quantization is None:
        return text
    return f"{text} scale {value.quantization.scale:.4g} zero {value.quantization.zero_point}"


def _fields(item: Any) -> list[str]:
    """Those that are not at their defaults."""
    given = [(field, getattr(item, field.name)) for field in fields(item)]
    return [
        f"{field.name}={attribute_text(value)}"
        for field, value in given
        if attribute_text(value) != attribute_text(field.default)
    ]


def attribute_text(item: Any) -> str:
    """An array is shown by its type, unless it holds one number."""
    if isinstance(item, np.ndarray | torch.Tensor):
        return str(item.item()) if item.shape == (1,) else _array_type(item.dtype, item.shape)
    if is_dataclass(item):
        return f"({', '.join(_fields(item))})"
    return item.name.lower() if isinstance(item, Enum) else str(item).removeprefix("torch.")


def graph_text(graph: Graph) -> str:
    names = {value: f"%{number}" for number, value in enumerate(graph.values)}
    lines = [f"input {names[value]}: {_typed(value)}" for value in graph.inputs]
    lines += [f"state {x.name!r} {names[x.value]}: {_typed(x.value)}" for x in graph.states]
    lines += [f"constant {names[x]}: {_typed(x)}" for x in graph.values if x.is_constant]
    for number, layer in enumerate(graph.layers):
        results = ", ".join(f"{names[value]}: {_typed(value)}" for value in layer.outputs)
        operands = ", ".join(names[value] for value in layer.inputs)
        origin = f" in {layer.module!r}" if layer.module else ""
        lines.append(f"layer {number}{origin}: {results} = {layer.operator.title}({operands})")
        lines += [f"    {attribute}" for attribute in _fields(layer.operator)]
    lines += [f"output {names[value]}" for value in graph.outputs]
    lines += [f"update {names[x.value]} = {names[x.updated]}" for x in graph.states]
    return "\n".join(lines) + "\n"
