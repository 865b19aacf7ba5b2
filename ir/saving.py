"""A graph as an `.npz` file: its structure in JSON, beside its arrays. Nothing is pickled."""

import io
import json
from dataclasses import fields, is_dataclass
from enum import Enum
from types import NoneType, UnionType
from typing import Any, get_args, get_origin, get_type_hints

import numpy as np
import torch

from cortex_m.ir.graph import Graph, Port
from cortex_m.ir.layer import Layer
from cortex_m.ir.operator import OPERATORS
from cortex_m.ir.values import State, Value
from cortex_m.ir.verifying import verify

_STRUCTURE = "structure"


def _encode(item: Any, arrays: dict[str, Any]) -> Any:
    if isinstance(item, np.ndarray | torch.Tensor):
        name = f"array{len(arrays)}"
        arrays[name] = item.numpy() if isinstance(item, torch.Tensor) else item
        return name
    if is_dataclass(item):
        return {field.name: _encode(getattr(item, field.name), arrays) for field in fields(item)}
    if isinstance(item, tuple | list):
        return [_encode(part, arrays) for part in item]
    if isinstance(item, torch.dtype):
        return str(item).removeprefix("torch.")
    return item.name if isinstance(item, Enum) else item


def _decode(item: Any, kind: Any, arrays: Any) -> Any:
    """`kind` is the type that the field is declared with."""
    if item is None:
        return None
    if isinstance(kind, UnionType):
        (kind,) = set(get_args(kind)) - {NoneType}
    if kind is torch.Tensor:
        return torch.from_numpy(arrays[item])
    if kind is torch.dtype:
        return torch.from_numpy(np.empty(0, item)).dtype
    if is_dataclass(kind) and isinstance(kind, type):
        hints = get_type_hints(kind)
        return kind(**{name: _decode(part, hints[name], arrays) for name, part in item.items()})
    if get_origin(kind) is tuple:
        return tuple(_decode(part, get_args(kind)[0], arrays) for part in item)
    if kind in (int, float, bool, str):
        return kind(item)
    return kind[item] if isinstance(kind, type) and issubclass(kind, Enum) else arrays[item]


def save_graph(graph: Graph) -> bytes:
    numbers = {value: number for number, value in enumerate(graph.values)}
    structure = {
        "values": graph.values,
        "inputs": [numbers[value] for value in graph.inputs],
        "outputs": [numbers[value] for value in graph.outputs],
        "input_ports": graph.input_ports,
        "output_ports": graph.output_ports,
        "states": [(x.name, numbers[x.value], numbers[x.updated], x.initial) for x in graph.states],
    }
    arrays: dict[str, Any] = {}
    structure = {key: _encode(part, arrays) for key, part in structure.items()}
    structure["layers"] = [
        {
            "operator": layer.operator.name,
            "attributes": _encode(layer.operator, arrays),
            "operands": [value and numbers[value] for value in layer.operands],
            "outputs": [numbers[value] for value in layer.outputs],
            "module": layer.module,
        }
        for layer in graph.layers
    ]
    arrays[_STRUCTURE] = np.frombuffer(json.dumps(structure).encode(), np.uint8)
    file = io.BytesIO()
    np.savez(file, **arrays)
    return file.getvalue()


def load_graph(data: bytes) -> Graph:
    """The operators' descriptions must have been imported."""
    with np.load(io.BytesIO(data), allow_pickle=False) as arrays:
        saved = json.loads(arrays[_STRUCTURE].tobytes())
        values = [_decode(value, Value, arrays) for value in saved["values"]]
        layers = [
            Layer(
                _decode(layer["attributes"], OPERATORS[layer["operator"]], arrays),
                [None if number is None else values[number] for number in layer["operands"]],
                [values[number] for number in layer["outputs"]],
                layer["module"],
            )
            for layer in saved["layers"]
        ]
        graph = Graph(
            [values[number] for number in saved["inputs"]],
            layers,
            [values[number] for number in saved["outputs"]],
            [_decode(port, Port, arrays) for port in saved["input_ports"]],
            [_decode(port, Port, arrays) for port in saved["output_ports"]],
            [
                State(name, values[old], values[new], _decode(initial, torch.Tensor, arrays))
                for name, old, new, initial in saved.get("states", [])
            ],
        )
    return verify(graph)
