"""Integer expressions over a schedule's variables. They never depend on the model's data."""

import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Enum


class Operation(Enum):
    ADD = "+"
    SUBTRACT = "-"
    MULTIPLY = "*"
    DIVIDE = "/"  # only of numbers that are not negative, where C and Python agree
    SHIFT_RIGHT = ">>"
    MIN = "min"
    MAX = "max"


_COMPUTE: dict[Operation, Callable[[int, int], int]] = {
    Operation.ADD: operator.add,
    Operation.SUBTRACT: operator.sub,
    Operation.MULTIPLY: operator.mul,
    Operation.DIVIDE: operator.floordiv,
    Operation.SHIFT_RIGHT: operator.rshift,
    Operation.MIN: min,
    Operation.MAX: max,
}


class _Arithmetic:
    """Python's operators build expressions."""

    def __add__(self, other: "Expression") -> "Expression":
        return combine(Operation.ADD, self, other)

    def __radd__(self, other: "Expression") -> "Expression":
        return combine(Operation.ADD, other, self)

    def __sub__(self, other: "Expression") -> "Expression":
        return combine(Operation.SUBTRACT, self, other)

    def __rsub__(self, other: "Expression") -> "Expression":
        return combine(Operation.SUBTRACT, other, self)

    def __mul__(self, other: "Expression") -> "Expression":
        return combine(Operation.MULTIPLY, self, other)

    def __floordiv__(self, other: "Expression") -> "Expression":
        return combine(Operation.DIVIDE, self, other)

    def __rshift__(self, other: "Expression") -> "Expression":
        return combine(Operation.SHIFT_RIGHT, self, other)


@dataclass(frozen=True)
class Variable(_Arithmetic):
    """An int32. It belongs to one step of a schedule, and is 0 when that starts."""

    name: str


@dataclass(frozen=True)
class Binary(_Arithmetic):
    operation: Operation
    left: "Expression"
    right: "Expression"


Expression = int | _Arithmetic

_NEUTRAL = {Operation.ADD: 0, Operation.SUBTRACT: 0, Operation.MULTIPLY: 1, Operation.DIVIDE: 1}


def combine(operation: Operation, left: Expression, right: Expression) -> Expression:
    if isinstance(left, int) and isinstance(right, int):
        return _COMPUTE[operation](left, right)
    if right == _NEUTRAL.get(operation):
        return left
    if operation is Operation.ADD and left == 0:
        return right
    return Binary(operation, left, right)


def minimum(left: Expression, right: Expression) -> Expression:
    return combine(Operation.MIN, left, right)


def clamp(x: Expression, low: int, high: int) -> Expression:
    return minimum(combine(Operation.MAX, x, low), high)


def evaluate(expression: Expression, variables: Mapping[Variable, int]) -> int:
    if isinstance(expression, Binary):
        left, right = evaluate(expression.left, variables), evaluate(expression.right, variables)
        return _COMPUTE[expression.operation](left, right)
    return variables[expression] if isinstance(expression, Variable) else int(expression)  # type: ignore[arg-type]


def as_text(expression: Expression, nested: bool = False) -> str:
    """As C, given `cm_min` and `cm_max`."""
    if not isinstance(expression, Binary):
        return expression.name if isinstance(expression, Variable) else str(expression)
    operation = expression.operation
    if operation in (Operation.MIN, Operation.MAX):
        return f"cm_{operation.value}({as_text(expression.left)}, {as_text(expression.right)})"

    def side(operand: Expression) -> str:
        is_product = isinstance(operand, Binary) and operand.operation is Operation.MULTIPLY
        binds_tighter = is_product and operation in (Operation.ADD, Operation.SUBTRACT)
        return as_text(operand, nested=not binds_tighter)

    text = f"{side(expression.left)} {operation.value} {side(expression.right)}"
    return f"({text})" if nested else text
