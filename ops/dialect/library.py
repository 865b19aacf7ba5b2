"""Defines each operator in `torch.ops.cm`, with its out variant."""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch._subclasses.fake_tensor import unset_fake_temporarily
from torch.utils._pytree import tree_map_only

from cortex_m.ir import TensorType, Value
from cortex_m.ops.dialect.reading import activations_of, read_layer, sliding_of
from cortex_m.ops.dialect.schemas import SCHEMAS, Arguments, Schema
from cortex_m.ops.quantization import INTEGER_TYPES

LIBRARY = torch.library.Library("cm", "DEF")


def _with_values(name: str, a: Arguments) -> Arguments:
    def as_value(tensor: Tensor) -> Value:
        return Value(tuple(tensor.shape), tensor.dtype)

    activations = {key: a[key] for key in SCHEMAS[name].activations}
    return {**a, **tree_map_only(Tensor, as_value, activations)}


def _returned(schema: Schema, a: Arguments, results: list[Tensor]) -> Any:
    if schema.scratch_bytes:
        results = [*results, torch.zeros(schema.scratch_bytes(a), dtype=torch.uint8)]
    return results[0] if len(results) == 1 else tuple(results)


def _compute(name: str, *values: Any) -> Any:
    a = dict(zip(SCHEMAS[name].names, values, strict=True))
    layer = read_layer(name, _with_values(name, a))
    tensors = dict(zip(layer.operands, activations_of(name, a), strict=False))
    results = layer.run(lambda value: tensors[value][None])
    return _returned(
        SCHEMAS[name], a, [x[0].clone(memory_format=torch.contiguous_format) for x in results]
    )


def _result_types(name: str, a: Arguments) -> list[TensorType]:
    """While a graph is traced its constants have no contents, so zeros stand in for them."""
    x = activations_of(name, a)[0]
    if name == "gather":
        return [TensorType(tuple(a["shape"]), x.dtype)]
    if name == "sum_of_squares":
        shape = (x.shape[0], len(a["run_counts"]) * a["inner"])
        return [TensorType(shape, INTEGER_TYPES[a["bits"]])]
    if name == "linear":
        return [TensorType((x.shape[0], a["out_channels"]), x.dtype)]
    if name in ("conv2d", "depthwise_conv2d"):
        height, width = (sliding_of(a).axis(i, x.shape[1 + i]).output for i in (0, 1))
        return [TensorType((x.shape[0], height, width, a["out_channels"]), x.dtype)]
    with unset_fake_temporarily():
        zeros = tree_map_only(
            Tensor, lambda t: torch.zeros(t.shape, dtype=t.dtype), _with_values(name, a)
        )
        return [value.type for value in read_layer(name, zeros).outputs]


def _fake(name: str, *values: Any) -> Any:
    a = dict(zip(SCHEMAS[name].names, values, strict=True))
    results = [torch.empty(shape, dtype=dtype) for shape, dtype in _result_types(name, a)]
    return _returned(SCHEMAS[name], a, results)


def _define(name: str, schema: Schema) -> None:
    outs = [*schema.results, "scratch"] if schema.scratch_bytes else schema.results
    aliased = [f"Tensor({letter}!)" for letter in "abcd"[: len(outs)]]
    out_parameters = ", ".join(f"{kind} {out}" for kind, out in zip(aliased, outs, strict=True))

    def returning(types: list[str]) -> str:
        return types[0] if len(types) == 1 else f"({', '.join(types)})"

    LIBRARY.define(f"{name}({schema.parameters}) -> {returning(['Tensor'] * len(outs))}")
    LIBRARY.define(f"{name}.out({schema.parameters}, *, {out_parameters}) -> {returning(aliased)}")
    LIBRARY.impl(name, partial(_compute, name), "CompositeExplicitAutograd")
    torch.library.register_fake(f"cm::{name}", partial(_fake, name), lib=LIBRARY)


for _name, _schema in SCHEMAS.items():
    _define(_name, _schema)
