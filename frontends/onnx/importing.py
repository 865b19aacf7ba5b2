"""From an ONNX file to a torch module, with its inputs' shapes fixed."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from onnx import ValueInfoProto
from torch import Tensor

from cortex_m.errors import CompileError, first_line
from cortex_m.frontends.imported import ImportedModule, ModelFile
from cortex_m.frontends.onnx.quantized import Integral
from cortex_m.frontends.onnx.reading import damaged, read_model, torch_type
from cortex_m.frontends.onnx.walking import Walker
from cortex_m.frontends.recording import Recorder
from cortex_m.ops import aten

Shape = tuple[int, ...]

_MOST_NODES_NAMED = 4


def _declared(value: ValueInfoProto) -> list[int | str] | None:
    """A dynamic size is its name, which may be empty. None if not even the rank is given."""
    if not value.type.tensor_type.HasField("shape"):
        return None
    sizes = value.type.tensor_type.shape.dim
    return [x.dim_value if x.dim_value > 0 else str(x.dim_param) for x in sizes]


def _shapes(inputs: list[ValueInfoProto], given: Mapping[str, Sequence[int]]) -> dict[str, Shape]:
    """A dynamic size takes what was given for one of the same name. A batch is otherwise 1."""
    declared = {x.name: _declared(x) for x in inputs}
    named: dict[int | str, int] = {
        sizes[0]: 1 for sizes in declared.values() if sizes and sizes[1:]
    }
    for name, shape in given.items():
        sizes = declared.get(name)
        if sizes is not None:
            pairs = list(zip(sizes, shape, strict=False))
            if len(sizes) != len(shape) or any(isinstance(a, int) and a != b for a, b in pairs):
                raise CompileError(f"input {name!r} has the shape {sizes}, not {list(shape)}")
            named |= dict(pairs)

    def size_of(size: int | str, axis: int) -> int | None:
        if isinstance(size, int):
            return size
        is_batch = "batch" in size.lower()
        return named.get(size, 1 if is_batch else None) if size or axis == 0 else None

    shapes = {}
    for name, sizes in declared.items():
        found: Sequence[int | None] = given.get(name) or [
            size_of(size, axis) for axis, size in enumerate(sizes or [])
        ]
        if None in found or (sizes is None and name not in given):
            has = "no shape" if sizes is None else f"the dynamic shape {sizes}"
            raise CompileError(
                f"input {name!r} has {has}; fix it with input_shapes={{{name!r}: [...]}}"
            )
        shapes[name] = tuple(filter(None, found))
        if math.prod(shapes[name]) > aten.MOST_ELEMENTS:
            raise CompileError(f"input {name!r} is too large, with shape {list(shapes[name])}")
    return shapes


def _type_of(value: ValueInfoProto) -> torch.dtype:
    try:
        return torch_type(value.type.tensor_type.elem_type)
    except ValueError as error:
        raise CompileError(f"input {value.name!r} must be a tensor of numbers") from error


def _fixed(value: ValueInfoProto, given: Any, shape: Sequence[int] | None) -> Tensor:
    """One number may stand for a whole input."""
    dtype, sizes = _type_of(value), shape or _declared(value)
    try:
        tensor = torch.as_tensor(np.array(given))
        if not (dtype.is_floating_point or torch.equal(tensor.to(dtype).double(), tensor.double())):
            raise ValueError(f"it is {dtype}")
        if sizes is None:
            return tensor.to(dtype)
        own = [*[1] * (len(sizes) - tensor.dim()), *tensor.shape]
        wanted = [a if isinstance(a, int) else b for a, b in zip(sizes, own, strict=True)]
        return tensor.to(dtype).expand(wanted)
    except (ValueError, TypeError, RuntimeError) as error:
        raise CompileError(
            f"input {value.name!r} cannot be {given!r}: {first_line(error)}"
        ) from None


def _unsupported(problems: dict[tuple[str, str], str]) -> CompileError:
    alike = defaultdict(list)
    for (operator, name), advice in problems.items():
        alike[operator, advice].append(repr(name))
    count = "1 operator" if len(problems) == 1 else f"{len(problems)} operators"
    lines = [f"{count} cannot run in integers:"]
    for (operator, advice), names in alike.items():
        others = len(names) - _MOST_NODES_NAMED
        where = ", ".join(names[:_MOST_NODES_NAMED]) + (f" and {others} more" if others > 0 else "")
        lines.append(f"  {operator} in node {where}" + (f"\n      {advice}" if advice else ""))
    return CompileError("\n".join(lines))


def import_model(file: ModelFile) -> ImportedModule:
    path, input_shapes, constants = file.path, file.input_shapes, file.constants
    model, recorder = read_model(path), Recorder()
    graph = model.graph
    names = [x.name for x in graph.input]
    ports = [x.name for x in (*graph.input, *graph.output)]
    if len(set(names)) < len(names) or not all(name and isinstance(name, str) for name in ports):
        raise damaged(path, "its inputs and outputs do not each have a name")
    file.check_names(names)
    # Old files list their weights among their inputs.
    fixed = {*constants, *(x.name for x in graph.initializer)}
    inputs = [x for x in graph.input if x.name not in fixed]
    if not inputs:
        raise CompileError(f"{path} has no input that is not constant")
    shapes = _shapes(inputs, input_shapes)
    scope: dict[str, Any] = {
        x.name: _fixed(x, constants[x.name], input_shapes.get(x.name))
        for x in graph.input
        if x.name in constants
    }
    example = []
    for position, value in enumerate(inputs):
        dtype = _type_of(value)
        may_be_quantised = dtype != torch.bool and dtype.itemsize <= 2
        carrier = torch.float32 if may_be_quantised else dtype
        x = recorder.input(f"input_{position}", shapes[value.name], carrier)
        scope[value.name] = Integral(x, dtype) if may_be_quantised else x
        example.append(x.clone())

    walker = Walker(model, path, recorder)
    with recorder, torch.no_grad():
        results = walker.run(graph, scope)
    if walker.problems:
        raise _unsupported(walker.problems)
    outputs = [x.real if isinstance(x, Integral) else x for x in results]
    for value, result in zip(graph.output, outputs, strict=True):
        if not isinstance(result, Tensor):
            raise CompileError(f"output {value.name!r} must be a tensor, not a sequence")
    return ImportedModule(
        recorder.finish(outputs), tuple(example), list(shapes), ports[len(names) :]
    )
