"""Fixes a file's inputs, and sends it the integer way or the float one."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cortex_m.errors import CompileError, first_line
from cortex_m.frontends.imported import Imported, ImportedGraph, ImportedModule, ModelFile
from cortex_m.frontends.tflite.float_models import float_module, input_type
from cortex_m.frontends.tflite.integer import integer_graph
from cortex_m.frontends.tflite.reading import (
    Inconsistent,
    Model,
    Operand,
    Shape,
    bounded,
    damaged,
    expect,
    read_model,
)

_WITH_WEIGHTS = (
    "CONV_2D DEPTHWISE_CONV_2D TRANSPOSE_CONV FULLY_CONNECTED BATCH_MATMUL SVDF "
    "UNIDIRECTIONAL_SEQUENCE_LSTM"
).split()
_NARROW_TYPES = (torch.int8, torch.uint8, torch.int16)


def _is_integer(model: Model) -> bool:
    """It has integer activations, and no layer with weights is left in float."""
    main = model.main
    layers = [op for op in main.operations if op.kind in _WITH_WEIGHTS]
    activations = [*main.inputs, *(x for op in main.operations for x in op.outputs)]
    if any(x.dtype == torch.float32 for op in layers for x in op.outputs):
        return False
    return any(x.dtype in _NARROW_TYPES for x in activations)


def _names(operands: list[Operand], kind: str) -> list[str]:
    """The file's own, unless some are missing or alike."""
    names = [x.name for x in operands]
    is_clear = all(names) and len(set(names)) == len(set(operands))
    return names if is_clear else [f"{kind}{position}" for position in range(len(names))]


def _shape(name: str, operand: Operand, given: Sequence[int] | None) -> Shape:
    """A dynamic size is as the file has it stored, unless one is given."""
    if given is None:
        expect(0 not in operand.shape, f"the input {name!r} is empty")
        return operand.shape
    if not operand.admits(tuple(given)):
        raise CompileError(
            f"input {name!r} has the shape {list(operand.sizes or [])}, not {list(given)}; only a "
            "size of -1 can be chosen"
        )
    try:
        return bounded(given)
    except Inconsistent:
        raise CompileError(f"input {name!r} is too large, with shape {list(given)}") from None


def _fixed(name: str, operand: Operand, given: Any, shape: Shape) -> Tensor:
    """One number may stand for a whole input."""
    dtype = torch.float32 if operand.is_quantised else operand.dtype or torch.float32
    try:
        tensor = torch.as_tensor(np.array(given))
        if not (dtype.is_floating_point or torch.equal(tensor.to(dtype).double(), tensor.double())):
            raise ValueError(f"it is {operand.type_name.lower()}")
        return tensor.to(dtype).expand(shape)
    except (ValueError, TypeError, RuntimeError) as error:
        raise CompileError(f"input {name!r} cannot be {given!r}: {first_line(error)}") from None


def _imported(model: Model, file: ModelFile) -> Imported:
    inputs = model.main.inputs
    expect(len(set(inputs)) == len(inputs), "two of its inputs are one tensor")
    names = dict(zip(inputs, _names(inputs, "input"), strict=True))
    known = {name: operand for operand, name in names.items()}
    known |= {name: x for name, x in model.aliases.items() if x in names and name not in known}
    file.check_names(list(known))
    given = {known[name]: shape for name, shape in file.input_shapes.items()}
    shapes = {x: _shape(name, x, given.get(x)) for x, name in names.items()}
    values = {known[name]: value for name, value in file.constants.items()}
    constants = {x: _fixed(names[x], x, value, shapes.pop(x)) for x, value in values.items()}
    if not shapes:
        raise CompileError(f"{model.path} has no input that is not constant")

    ports = [names[x] for x in shapes], _names(model.main.outputs, "output")
    if _is_integer(model):
        return ImportedGraph(integer_graph(model, shapes, constants), *ports, ".tflite")
    example = tuple(torch.zeros(shape, dtype=input_type(x)) for x, shape in shapes.items())
    return ImportedModule(
        float_module(model, shapes, constants), example, *ports, is_row_major=True
    )


def import_model(file: ModelFile) -> Imported:
    model = read_model(file.path)
    try:
        return _imported(model, file)
    except Inconsistent as error:
        raise damaged(file.path, str(error)) from None
