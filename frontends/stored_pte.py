"""From a `.pte` of `cm::` operators to a graph: all that an output folder of format 1 holds."""

from math import prod
from typing import Any

import torch
from executorch.exir import schema
from executorch.exir._serialize._program import deserialize_pte_binary
from executorch.exir.tensor import get_scalar_type

from cortex_m.ir import Graph, Value
from cortex_m.ops.dialect import SCHEMAS, read_layer


def read_pte(data: bytes) -> Graph:
    """It has no ports: those are in the folder's report."""
    stored = deserialize_pte_binary(data).program
    plan = stored.execution_plan[0]
    tensors: dict[int, Value] = {}

    def tensor_at(index: int, item: schema.Tensor) -> Value:
        if index not in tensors:
            shape, dtype = tuple(item.sizes), get_scalar_type(item.scalar_type)
            tensors[index] = Value(shape, dtype)
            if item.data_buffer_idx:
                raw = bytearray(stored.constant_buffer[item.data_buffer_idx].storage)
                elements = torch.frombuffer(raw, dtype=dtype)[: prod(shape)]
                tensors[index].data = elements.reshape(shape)
        return tensors[index]

    def value_at(index: int) -> Any:
        item = plan.values[index].val
        if isinstance(item, schema.Tensor):
            return tensor_at(index, item)
        if isinstance(item, schema.IntList | schema.TensorList):
            return list(map(value_at, item.items))
        return next(iter(vars(item).values()), None)  # a scalar's one field, or none for None

    graph = Graph(list(map(value_at, plan.inputs)), outputs=list(map(value_at, plan.outputs)))
    for instruction in plan.chains[0].instructions:
        call = instruction.instr_args
        name = plan.operators[call.op_index].name.removeprefix("cm::")
        keys, values = SCHEMAS[name].names, list(map(value_at, call.args))
        arguments = dict(zip(keys, values, strict=False))
        for key, value in arguments.items():
            if isinstance(value, Value) and key not in SCHEMAS[name].activations:
                arguments[key] = value.data
        layer = read_layer(name, arguments)
        layer.outputs = values[len(keys) : len(keys) + len(layer.outputs)]
        graph.layers.append(layer)
    return graph
