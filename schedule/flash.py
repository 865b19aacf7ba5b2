"""A bound on the flash that a schedule takes in linked firmware: its code and its constants.

It is made of named pieces, since equal arrays are stored once, and kernels share their code.
"""

from collections.abc import Hashable, Iterator
from hashlib import sha256
from typing import NamedTuple

import numpy as np

from cortex_m.kernels import sources
from cortex_m.kernels.calls import Call, Fields
from cortex_m.kernels.checking import pointee
from cortex_m.kernels.code_sizes import code_pieces
from cortex_m.kernels.families.movement import MOVE
from cortex_m.kernels.families.shared import COPY_BLOCK
from cortex_m.kernels.interface import Inline, Structure
from cortex_m.kernels.layouts import size_on_core
from cortex_m.ops.geometry import round_up
from cortex_m.schedule.expressions import Binary, Operation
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
from cortex_m.targets import Target

Pieces = dict[Hashable, int]

# What the model's own C can take on any core, which tests/planning/test_flash_budget.py checks.
_FUNCTION_BYTES = 48
_PORT_BYTES = 16
_STATEMENT_BYTES = 12
_OPERAND_BYTES = 7
_OPERATION_BYTES = 10
_SLIDE_BYTES = 96  # cm_slide
_DIVISION_BYTES = 512  # libgcc's, where the core cannot divide


class ArrayKey(NamedTuple):
    """Arrays with the same one are stored once."""

    dtype: np.dtype
    digest: bytes

    @classmethod
    def of(cls, values: np.ndarray) -> "ArrayKey":
        return cls(values.dtype, sha256(values.tobytes()).digest())


def _array(values: np.ndarray) -> Pieces:
    return {ArrayKey.of(values): round_up(values.nbytes, 4)}


def _pointed_to(structure: Structure, fields: Fields) -> Pieces:
    pieces: Pieces = {}
    for name, value in fields.items():
        field = structure[name]
        if isinstance(value, np.ndarray):
            pieces |= _array(value)
        elif value is not None and isinstance(field, Inline):
            pieces |= _pointed_to(field.structure, value)
        elif value is not None and isinstance(other := pointee(field, fields), Structure):
            for item in value if isinstance(value, list) else [value]:
                pieces |= _structure(other, item)
    return pieces


def _structure(structure: Structure, fields: Fields) -> Pieces:
    """No two are shared. One with a 64-bit field may need a word of padding before it."""
    return {object(): size_on_core(structure) + 4} | _pointed_to(structure, fields)


def pieces_of(call: Call, fields: Fields, target: Target) -> Pieces:
    pieces = _structure(call.function.structure, fields)
    pieces.update(code_pieces([call.function, *sources.routines_in(fields)], target).items())
    for value in call.inputs:
        pieces |= {} if value.data is None else _array(value.data.numpy())
    return pieces


def _operands(statement: Statement) -> tuple[object, ...]:
    match statement:
        case Invoke():
            return statement.task, *statement.arguments
        case Slide():
            return statement.buffer, statement.row_bytes, statement.dropped, statement.kept
        case Move():
            return statement.target, statement.source, statement.size
        case Assign() | IfPositive():
            return (statement.value,)
        case Loop():
            return statement.values.start, statement.values.stop, statement.values.step


def _operations(operand: object) -> Iterator[Operation]:
    if isinstance(operand, Address | InConstant):
        yield from _operations(operand.offset)
    elif isinstance(operand, Binary):
        yield operand.operation
        yield from _operations(operand.left)
        yield from _operations(operand.right)


def _statement_pieces(statement: Statement, target: Target) -> Pieces:
    operands = _operands(statement)
    operations = [operation for operand in operands for operation in _operations(operand)]
    own = _STATEMENT_BYTES + _OPERAND_BYTES * len(operands) + _OPERATION_BYTES * len(operations)
    pieces: Pieces = {object(): own}
    if Operation.DIVIDE in operations:
        pieces["division"] = _DIVISION_BYTES
    if isinstance(statement, Slide):
        pieces.update([("slide", _SLIDE_BYTES), *code_pieces([COPY_BLOCK], target).items()])
    if isinstance(statement, Move):
        pieces.update(code_pieces([MOVE], target).items())
        if isinstance(source := statement.source, InConstant) and source.value.data is not None:
            pieces |= _array(source.value.data.numpy())
    return pieces


def flash_bound(schedule: Schedule) -> int:
    """Without the self-test, which is linked only if the firmware calls it."""
    functions, ports = 3 + bool(schedule.states), len(schedule.inputs) + len(schedule.outputs)
    pieces: Pieces = {"interface": _FUNCTION_BYTES * functions + _PORT_BYTES * ports}
    for task in schedule.tasks:
        pieces |= pieces_of(task.call, task.structure, schedule.target)
    for statement in schedule.statements:
        pieces |= _statement_pieces(statement, schedule.target)
    return sum(pieces.values())
