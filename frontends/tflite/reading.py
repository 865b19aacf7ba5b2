"""A .tflite file as plain objects, with every index and size checked."""

import struct
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import torch
from ai_edge_litert import schema_py_generated as schema
from torch import Tensor

from cortex_m.errors import CompileError, first_line
from cortex_m.ops.aten import MOST_ELEMENTS

Shape = tuple[int, ...]

MOST_AXES, MOST_OPERATORS = 8, 20_000
_SCHEMA_VERSION = 3


def _names_in(enumeration: type) -> dict[int, str]:
    return {number: name for name, number in vars(enumeration).items() if name.isupper()}


_OPERATORS, _TYPES = _names_in(schema.BuiltinOperator), _names_in(schema.TensorType)
_DTYPES = {
    name: getattr(torch, name.lower())
    for name in "FLOAT16 FLOAT32 FLOAT64 INT8 INT16 INT32 INT64 UINT8 BOOL".split()
} | {"INT4": torch.int8}


class Inconsistent(ValueError):
    """Parts of the file contradict each other."""


def expect(holds: Any, rule: str) -> None:
    if not holds:
        raise Inconsistent(rule)


def bounded(shape: Any) -> Shape:
    """Checked before any memory is taken: a few bytes of a file can ask for terabytes."""
    sizes = tuple(map(int, shape))
    fits = len(sizes) <= MOST_AXES and prod(max(size, 1) for size in sizes) <= MOST_ELEMENTS
    expect(fits and min(sizes, default=0) >= 0, f"a tensor has the shape {list(sizes[:16])}")
    return sizes


def damaged(path: Path, cause: str) -> CompileError:
    return CompileError(f"{path} is truncated or damaged: {cause}")


@dataclass(frozen=True, eq=False)
class Operand:
    """One of the file's tensors. `dtype` is None for a type that torch lacks, as a resource's is.

    `sizes` is its shape with -1 where that is dynamic, or None if even its rank is unknown.
    """

    name: str
    type_name: str
    dtype: torch.dtype | None
    shape: Shape
    sizes: Shape | None
    scales: np.ndarray
    zero_points: np.ndarray
    scale_axis: int
    data: Tensor | None
    is_variable: bool

    @property
    def is_quantised(self) -> bool:
        return len(self.scales) > 0 and self.dtype is not None and not self.dtype.is_floating_point

    def admits(self, shape: Shape) -> bool:
        if self.sizes is None:
            return True
        pairs = zip(self.sizes, shape, strict=False)
        return len(self.sizes) == len(shape) and all(size in (-1, own) for size, own in pairs)


@dataclass(frozen=True, eq=False)
class Operation:
    """`kind` is as the schema spells it, or a custom operator's own name."""

    kind: str
    inputs: list[Operand | None]
    outputs: list[Operand]
    options: Any
    name: str

    @property
    def output(self) -> Operand:
        return self.outputs[0]

    def operand(self, position: int) -> Operand:
        found = self.optional(position)
        expect(found is not None, f"it has no input {position}")
        assert found is not None
        return found

    def optional(self, position: int) -> Operand | None:
        return self.inputs[position] if position < len(self.inputs) else None

    def option(self, name: str, default: Any = None) -> Any:
        """An operator may leave out its options where there is a `default`."""
        if self.options is None and default is not None:
            return default
        expect(hasattr(self.options, name), "its options are missing, or are another operator's")
        return getattr(self.options, name)


@dataclass(frozen=True)
class Subgraph:
    inputs: list[Operand]
    outputs: list[Operand]
    operations: list[Operation]


@dataclass(frozen=True)
class Model:
    """`aliases` has the names that the signature gives the inputs."""

    path: Path
    subgraphs: list[Subgraph]
    aliases: dict[str, Operand]

    @property
    def main(self) -> Subgraph:
        return self.subgraphs[0]


def _text(stored: bytes | None) -> str:
    return (stored or b"").decode(errors="replace")


def _listed(vector: Any) -> list[Any]:
    return [] if vector is None else list(vector)


def _at(items: list[Any], index: int, what: str) -> Any:
    expect(0 <= index < len(items), f"it has no {what} {index}")
    return items[index]


def _data(stored: Any, type_name: str, shape: Shape, buffers: list[Any], file: bytes) -> Any:
    buffer = _at(buffers, stored.buffer, "buffer") if stored.buffer or buffers else schema.BufferT()
    content = b"" if buffer.data is None else buffer.data.tobytes()
    if buffer.offset > 1:  # it lies after the flatbuffer
        content = file[buffer.offset : buffer.offset + buffer.size]
        expect(len(content) == buffer.size, "a buffer lies beyond its end")
    if type_name not in _DTYPES or stored.isVariable:
        return None
    dtype, count = _DTYPES[type_name], prod(shape)
    if not content:
        return None if count else torch.zeros(shape, dtype=dtype)
    needed = -(-count // 2) if type_name == "INT4" else count * dtype.itemsize
    name = _text(stored.name)
    expect(len(content) >= needed > 0, f"tensor {name!r} has {len(content)} of its {needed} bytes")
    expect(len(content) < needed + 64, f"tensor {name!r} has more data than its shape holds")
    data = torch.frombuffer(bytearray(content[:needed]), dtype=dtype)
    if type_name == "INT4":
        data = torch.stack([data << 4 >> 4, data >> 4], 1).flatten()[:count]
    return data.reshape(shape)


def _operand(stored: Any, buffers: list[Any], file: bytes) -> Operand:
    name, shape = _text(stored.name), bounded(_listed(stored.shape))
    type_name = _TYPES.get(stored.type, f"type {stored.type}")
    type_name = f"sparse {type_name}" if stored.sparsity else type_name
    quantization = stored.quantization or schema.QuantizationParametersT()
    scales = np.array(_listed(quantization.scale), np.float32)
    zero_points = np.array(_listed(quantization.zeroPoint) or [0], np.int64)
    expect(np.isfinite(scales).all() and (scales >= 0).all(), f"tensor {name!r} has a bad scale")
    sizes: Shape | None = tuple(map(int, _listed(stored.shapeSignature)))
    if sizes is None or len(sizes) != len(shape):
        sizes = shape
    sizes = tuple(-1 if given == -1 else size for given, size in zip(sizes, shape, strict=True))
    return Operand(
        name,
        type_name,
        _DTYPES.get(type_name),
        shape,
        sizes if shape or stored.hasRank else None,
        scales,
        zero_points,
        quantization.quantizedDimension,
        _data(stored, type_name, shape, buffers, file),
        bool(stored.isVariable),
    )


def _kind(code: Any) -> str:
    number = max(code.builtinCode, code.deprecatedBuiltinCode)  # old files have only the second
    if number == schema.BuiltinOperator.CUSTOM:
        return f"custom operator {_text(code.customCode)!r}"
    return _OPERATORS.get(number, f"operator {number}")


def _subgraph(stored: Any, tensors: list[Operand], kinds: list[str]) -> Subgraph:
    def operands(indices: Any) -> list[Operand]:
        return [_at(tensors, index, "tensor") for index in _listed(indices)]

    expect(len(_listed(stored.operators)) <= MOST_OPERATORS, f"over {MOST_OPERATORS:,} operators")
    operations = []
    for number, op in enumerate(_listed(stored.operators)):
        inputs = [None if i == -1 else _at(tensors, i, "tensor") for i in _listed(op.inputs)]
        outputs, kind = operands(op.outputs), _at(kinds, op.opcodeIndex, "operator code")
        name = (outputs and outputs[0].name) or f"#{number}"
        operations.append(Operation(kind, inputs, outputs, op.builtinOptions, name))
    return Subgraph(operands(stored.inputs), operands(stored.outputs), operations)


def _model(path: Path, file: bytes) -> Model:
    expect(file[4:8] == b"TFL3", "it does not begin as a .tflite file does")
    try:
        stored = schema.ModelT.InitFromPackedBuf(file)
    except (struct.error, TypeError, ValueError, IndexError, OverflowError) as error:
        raise Inconsistent(f"an offset in it leads nowhere ({first_line(error)})") from None
    expect(stored.version == _SCHEMA_VERSION, f"its schema's version is {stored.version}")
    if any(entry.name == b"COMPRESSION_METADATA" for entry in _listed(stored.metadata)):
        raise CompileError(f"{path} has compressed weights; give the file from before that step")
    buffers, kinds = _listed(stored.buffers), list(map(_kind, _listed(stored.operatorCodes)))
    tensors = [
        [_operand(tensor, buffers, file) for tensor in _listed(subgraph.tensors)]
        for subgraph in _listed(stored.subgraphs)
    ]
    expect(tensors, "it has no graph")
    subgraphs = [_subgraph(*pair, kinds) for pair in zip(stored.subgraphs, tensors, strict=True)]
    aliases = {
        _text(entry.name): _at(tensors[0], entry.tensorIndex, "tensor")
        for signature in _listed(stored.signatureDefs)
        if signature.subgraphIndex == 0
        for entry in _listed(signature.inputs)
    }
    expect(subgraphs[0].inputs and subgraphs[0].outputs, "it has no input, or no output")
    return Model(path, subgraphs, aliases)


def read_model(path: Path) -> Model:
    try:
        return _model(path, path.read_bytes())
    except Inconsistent as error:
        raise damaged(path, str(error)) from None
