"""Reads a `.pte` of `cm::` operators back into a `Program`."""

from math import prod
from typing import Any

import torch
from executorch.exir import schema
from executorch.exir._serialize._program import deserialize_pte_binary
from executorch.exir.tensor import get_scalar_type

from cortex_m.errors import CompileError
from cortex_m.kernels.packing import FORMAT_VERSION
from cortex_m.ops import OPERATORS
from cortex_m.ops.program import Layer, Program, Value


def _read(data: bytes) -> Program:
    stored = deserialize_pte_binary(data).program
    plan = stored.execution_plan[0]
    activations: dict[int, Value] = {}

    def value_at(index: int) -> Any:
        item = plan.values[index].val
        if isinstance(item, schema.Tensor):
            if index not in activations:
                shape, dtype = tuple(item.sizes), get_scalar_type(item.scalar_type)
                activations[index] = Value(shape, dtype)
                if item.data_buffer_idx:
                    raw = bytearray(stored.constant_buffer[item.data_buffer_idx].storage)
                    activations[index].data = torch.frombuffer(raw, dtype=dtype)[
                        : prod(shape)
                    ].reshape(shape)
            return activations[index]
        if isinstance(item, schema.IntList | schema.TensorList):
            return list(map(value_at, item.items))
        return next(iter(vars(item).values()), None)

    program = Program(list(map(value_at, plan.inputs)), outputs=list(map(value_at, plan.outputs)))
    for instruction in plan.chains[0].instructions:
        call = instruction.instr_args
        operator = OPERATORS[plan.operators[call.op_index].name.removeprefix("cm::")]
        names, values = operator.argument_names, list(map(value_at, call.args))
        arguments: dict[str, Any] = {
            name: value.data
            if isinstance(value, Value) and name not in operator.activations
            else value
            for name, value in zip(names, values, strict=False)
        }
        if arguments.get("plan", [FORMAT_VERSION])[0] > FORMAT_VERSION:
            raise CompileError("model.pte was written by a later cortex_m; upgrade to open it")
        layer = Layer.create(operator, **arguments)
        layer.outputs = values[len(names) : len(names) + len(layer.outputs)]
        program.layers.append(layer)
    return program


def read_pte(data: bytes) -> Program:
    try:
        return _read(data)
    except CompileError:
        raise
    except Exception as error:
        raise CompileError("model.pte is damaged; compile the model again") from error
