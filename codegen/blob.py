"""A schedule as the blob that the delegate runs. ops/runtime/schedule.h reads it.

A blob is 32-bit little-endian words, and an offset counts bytes from its start:

    header     "CMSB", version, bytes, CRC-32 of all that follows it,
               region count, regions, input count, output count, ports, task count, tasks,
               variable count, words of code, code
    region     bytes
    port       region, offset, type, is index, scale, zero point, rank, shape, dim order
    task       its function's name, its structure's record: see ops/runtime/decoder.h
    code       statements, each a `_Statement` and what that lists

An expression is its length in words, and then its terms in postfix order.
"""

import struct
import zlib
from collections.abc import Sequence
from enum import IntEnum
from typing import Any

import numpy as np
import torch

from cortex_m.ir import Port, Value
from cortex_m.kernels import interface, layouts
from cortex_m.kernels.calls import Fields
from cortex_m.kernels.checking import pointee
from cortex_m.schedule.expressions import Binary, Expression, Operation, Variable
from cortex_m.schedule.statements import (
    Address,
    Assign,
    IfPositive,
    InConstant,
    Invoke,
    Loop,
    Move,
    Schedule,
    Slide,
    Statement,
)

ALIGNMENT = 16
VERSION = 1
_HEADER_WORDS = 14
_UNSUMMED_BYTES = 16

# ExecuTorch's numbers for them.
TYPES = {torch.uint8: 0, torch.int8: 1, torch.int16: 2, torch.int32: 3}

Words = list[int]


class _Statement(IntEnum):
    STEP = 0  # sets every variable to 0
    INVOKE = 1  # task, a place for each argument
    SLIDE = 2  # place, and expressions: bytes of a row, rows dropped, rows kept
    ASSIGN = 3  # variable, expression
    IF_POSITIVE = 4  # expression, words of its body, body
    LOOP = 5  # variable, first value, step, count, words of its body, body
    MOVE = 6  # place to, place from, expression: bytes
    RESET = 7  # words of its body, body: it runs only in the first call


class _Place(IntEnum):
    NULL = 0
    INTEGER = 1  # expression
    IN_REGION = 2  # region, expression
    IN_CONSTANT = 3  # offset, bytes, expression


_NUMBER, _VARIABLE = 0, 1  # each is followed by one word
_OPERATIONS = {
    Operation.ADD: 2,
    Operation.SUBTRACT: 3,
    Operation.MULTIPLY: 4,
    Operation.DIVIDE: 5,
    Operation.SHIFT_RIGHT: 6,
    Operation.MIN: 7,
    Operation.MAX: 8,
}


def _packed(words: Sequence[int]) -> bytes:
    return struct.pack(f"<{len(words)}I", *(int(word) & 0xFFFFFFFF for word in words))


def _bits(real: float) -> int:
    return int(np.float32(real).view(np.uint32))


def _counted(words: Words) -> Words:
    return [len(words), *words]


def with_checksum(blob: bytes | bytearray) -> bytes:
    rest = bytes(blob[_UNSUMMED_BYTES:])
    return bytes(blob[: _UNSUMMED_BYTES - 4]) + _packed([zlib.crc32(rest)]) + rest


class _Contents:
    """What follows the header. Things with the same bytes are stored once."""

    def __init__(self) -> None:
        self.bytes = bytearray(4 * _HEADER_WORDS)
        self._offsets: dict[tuple[bytes, int], int] = {}

    def add(self, data: bytes, alignment: int = 4) -> int:
        if (data, alignment) not in self._offsets:
            self.bytes += bytes(-len(self.bytes) % alignment)
            self._offsets[data, alignment] = len(self.bytes)
            self.bytes += data
        return self._offsets[data, alignment]

    def words(self, words: Sequence[int]) -> int:
        return self.add(_packed(words))

    def name(self, name: str) -> int:
        return self.add(_packed([layouts.id_of(name)]) + name.encode() + b"\0")

    def array(self, values: np.ndarray, alignment: int = 1) -> int:
        return self.add(values.tobytes(), max(4, values.itemsize, alignment))

    def record(self, structure: interface.Structure, fields: Fields | list[Fields]) -> int:
        items = fields if isinstance(fields, list) else [fields]
        return self.words([word for item in items for word in self._fields(structure, item)])

    def _fields(self, structure: interface.Structure, fields: Fields) -> Words:
        return [word for field in structure.fields for word in self._field(field, fields)]

    def _field(self, field: interface.Field, fields: Fields) -> Words:
        value: Any = fields.get(field.name)
        if isinstance(field, interface.Inline):
            return self._fields(field.structure, value or {})
        if isinstance(field, interface.Int):
            return [int(value or 0) >> 32 * i for i in range(layouts.words_in_record(field))]
        if isinstance(field, interface.Float):
            return [_bits(value or 0)]
        if isinstance(field, interface.RoutinePointer):
            return [self.name(value.name) if value else 0]
        described = pointee(field, fields)
        if value is None or described is None:
            return [0]
        if isinstance(described, interface.Array):
            return [self.array(value, described.alignment)]
        return [self.record(described, value)]


class _Code:
    def __init__(self, schedule: Schedule, contents: _Contents) -> None:
        self._contents = contents
        self._regions = list(schedule.regions)
        self._variables: dict[Variable, int] = {}
        self.tasks = {task: index for index, task in enumerate(dict.fromkeys(schedule.tasks))}
        self.words: Words = []
        if schedule.reset:
            self.words += [_Statement.RESET, *_counted(self._statements(schedule.reset))]
        self.variable_count = len(self._variables)
        for step in schedule.steps:
            self._variables = {}
            words = self._statements(step.statements)
            self.words += [_Statement.STEP, *words] if self._variables else words
            self.variable_count = max(self.variable_count, len(self._variables))

    def _variable(self, variable: Variable) -> int:
        return self._variables.setdefault(variable, len(self._variables))

    def _terms(self, item: Expression) -> Words:
        if isinstance(item, Binary):
            return [*self._terms(item.left), *self._terms(item.right), _OPERATIONS[item.operation]]
        if isinstance(item, Variable):
            return [_VARIABLE, self._variable(item)]
        return [_NUMBER, int(item)]  # type: ignore[arg-type]

    def _expression(self, expression: Expression) -> Words:
        return _counted(self._terms(expression))

    def _place(self, item: Address | InConstant | Expression | None) -> Words:
        if isinstance(item, Address):
            region = self._regions.index(item.region)
            return [_Place.IN_REGION, region, *self._expression(item.offset)]
        if isinstance(item, InConstant):
            assert item.value.data is not None
            start = self._contents.array(item.value.data.numpy())
            return [_Place.IN_CONSTANT, start, item.value.nbytes, *self._expression(item.offset)]
        return [_Place.NULL] if item is None else [_Place.INTEGER, *self._expression(item)]

    def _statement(self, statement: Statement) -> Words:
        match statement:
            case Invoke(task, arguments):
                places = (word for argument in arguments for word in self._place(argument))
                return [_Statement.INVOKE, self.tasks[task], *places]
            case Slide(buffer, row_bytes, dropped, kept):
                amounts = (word for x in (row_bytes, dropped, kept) for word in self._expression(x))
                return [_Statement.SLIDE, *self._place(buffer), *amounts]
            case Move(target, source, size):
                places = (word for x in (target, source) for word in self._place(x))
                return [_Statement.MOVE, *places, *self._expression(size)]
            case Assign(variable, value):
                return [_Statement.ASSIGN, self._variable(variable), *self._expression(value)]
            case IfPositive(value, body):
                test = self._expression(value)
                return [_Statement.IF_POSITIVE, *test, *_counted(self._statements(body))]
            case Loop(variable, values, body):
                turns = [self._variable(variable), values.start, values.step, len(values)]
                return [_Statement.LOOP, *turns, *_counted(self._statements(body))]

    def _statements(self, statements: tuple[Statement, ...]) -> Words:
        return [word for statement in statements for word in self._statement(statement)]


def ports_of(schedule: Schedule) -> list[tuple[Value, Port, Address]]:
    """The inputs, and then the outputs."""
    graph = schedule.graph
    return [
        *zip(graph.inputs, graph.input_ports, schedule.inputs, strict=True),
        *zip(graph.outputs, graph.output_ports, schedule.outputs, strict=True),
    ]


def write_blob(schedule: Schedule) -> bytes:
    contents, regions = _Contents(), list(schedule.regions)
    code = _Code(schedule, contents)
    tasks, ports = Words(), Words()
    for task in code.tasks:
        function = task.call.function
        tasks += [contents.name(function.name), contents.record(function.structure, task.structure)]
    for value, port, address in ports_of(schedule):
        assert isinstance(address.offset, int)
        ports += [regions.index(address.region), address.offset, TYPES[value.dtype], port.is_index]
        ports += [_bits(port.quantization.scale), port.quantization.zero_point, len(port.shape)]
        ports += [contents.words(port.shape), contents.words(port.dim_order)]
    tables = [
        *(len(regions), contents.words(list(schedule.regions.values()))),
        *(len(schedule.inputs), len(schedule.outputs), contents.words(ports)),
        *(len(code.tasks), contents.words(tasks)),
        *(code.variable_count, len(code.words), contents.words(code.words)),
    ]
    header = b"CMSB" + _packed([VERSION, len(contents.bytes), 0, *tables])
    return with_checksum(header + contents.bytes[len(header) :])
