"""Goes through a file's operators in order, for a backend that gives each its meaning."""

from collections import defaultdict
from collections.abc import Callable, Container
from dataclasses import dataclass
from math import prod
from typing import Any

import torch
from torch import Tensor

from cortex_m.errors import CompileError, first_line
from cortex_m.frontends.tflite.geometry import broadcast_shape, integers
from cortex_m.frontends.tflite.reading import (
    Model,
    Operand,
    Operation,
    Shape,
    bounded,
    damaged,
    expect,
)
from cortex_m.frontends.values import NotConvertible
from cortex_m.ir import InvalidGraph

_MOST_NAMED = 4
_ADVICE = {
    "custom operator 'TFLite_Detection_PostProcess'": "convert the model without it, and decode "
    "the boxes in your own code",
    "custom operator 'ethos-u'": "give the file from before Vela compiled it",
    "WHILE": "convert with a batch size of 1 so that an LSTM is fused, or with unroll=True",
    "IF": "a compiled model runs one fixed sequence of layers",
    "DENSIFY": "convert the model without sparsity",
}

# The inputs that may be left out, by position.
_OPTIONAL: dict[str, Container[int]] = {
    **dict.fromkeys(("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "PAD"), (2,)),
    **dict.fromkeys(("TRANSPOSE_CONV", "SVDF"), (3,)),
    "RESHAPE": (1,),
    "UNIDIRECTIONAL_SEQUENCE_LSTM": range(1, 24),
}

OF_VARIABLES = ("CALL_ONCE", "VAR_HANDLE", "READ_VARIABLE", "ASSIGN_VARIABLE")

VariableName = tuple[bytes | None, bytes | None]


@dataclass(frozen=True)
class Handle:
    """What a resource tensor holds."""

    variable: VariableName

    @property
    def name(self) -> str:
        return (self.variable[1] or b"variable").decode(errors="replace")


def _filled(op: Operation, shape: Any, value: Any) -> Tensor:
    if not isinstance(value, Tensor):
        raise NotConvertible("its value must be constant")
    return value.reshape(()).expand(bounded(integers(shape)))


def _zeros_like(op: Operation, x: Any) -> Tensor:
    return torch.zeros(tuple(x.shape), dtype=op.output.dtype)


def _broadcast_args(op: Operation, *shapes: Any) -> Tensor:
    return torch.tensor(broadcast_shape(*(bounded(integers(x)) for x in shapes)))


# Their results are constant, whatever they read.
OF_SHAPES: dict[str, Callable[..., Tensor]] = {
    "SHAPE": lambda op, x: torch.tensor(tuple(x.shape), dtype=op.output.dtype),
    "FILL": _filled,
    "ZEROS_LIKE": _zeros_like,
    "BROADCAST_ARGS": _broadcast_args,
}


def _unsupported(problems: dict[Operation, str]) -> CompileError:
    alike = defaultdict(list)
    for op, advice in problems.items():
        alike[op.kind, advice].append(repr(op.name))
    count = "1 operator" if len(problems) == 1 else f"{len(problems)} operators"
    lines = [f"{count} cannot run in integers:"]
    for (kind, advice), names in alike.items():
        others = len(names) - _MOST_NAMED
        where = ", ".join(names[:_MOST_NAMED]) + (f" and {others} more" if others > 0 else "")
        lines.append(f"  {kind} in {where}" + (f"\n      {advice}" if advice else ""))
    return CompileError("\n".join(lines))


class Walk:
    """`values` has what each tensor stands for. A constant is a torch tensor, in any backend.

    `variables` has what each resource variable holds at this point of a call, if that is known
    yet, and `initial` what it is given before the first.
    """

    def __init__(self, model: Model) -> None:
        self.model = model
        self.values: dict[Operand, Any] = {}
        self.variables: dict[Handle, Any] = {}
        self.initial: dict[Handle, Any] = {}
        self._problems: dict[Operation, str] = {}

    # ---- What a backend supplies ----

    def converter(self, op: Operation, operands: list[Any]) -> Callable[..., Any] | None:
        """A function of the operation and its operands, that gives a result or a list of them."""
        raise NotImplementedError

    def constant(self, operand: Operand, data: Tensor) -> Tensor:
        raise NotImplementedError

    def result(self, operand: Operand, value: Any, shape: Shape) -> Any:
        """`value` as the tensor `operand`, with that shape."""
        raise NotImplementedError

    def stand_in(self, operand: Operand) -> Any:
        """For the result of a refused operator, so that those after it can be tried."""
        raise NotImplementedError

    def state(self, key: Operand | Handle, like: Operand) -> Any:
        """A new state, for a variable tensor or a resource variable."""
        raise NotImplementedError

    # ---- The walk ----

    def value_of(self, operand: Operand) -> Any:
        if operand not in self.values:
            if operand.is_variable:
                self.values[operand] = self.state(operand, operand)
            else:
                expect(operand.data is not None, f"nothing makes the tensor {operand.name!r}")
                assert operand.data is not None
                self.values[operand] = self.constant(operand, operand.data)
        return self.values[operand]

    def assignments(self, handle: Handle) -> list[Operand]:
        """What the main graph stores in a variable."""
        operations = self.model.main.operations
        tensors = {
            op.output for op in operations if op.kind == "VAR_HANDLE" and _handle(op) == handle
        }
        stores = (op for op in operations if op.kind == "ASSIGN_VARIABLE")
        return [op.operand(1) for op in stores if op.operand(0) in tensors]

    def _call_once(self, op: Operation) -> list[Any]:
        index, held = op.option("initSubgraphIndex", 0), self.variables
        expect(0 < index < len(self.model.subgraphs), f"there is no graph {index}")
        expect(held is not self.initial, "it is within another")
        self.variables = self.initial
        self._run(self.model.subgraphs[index].operations)
        self.variables = held
        return []

    def _read(self, op: Operation, handle: Handle) -> Any:
        expect(isinstance(handle, Handle), "it reads no variable")
        if handle not in self.variables:
            is_fixed = handle in self.initial and not self.assignments(handle)
            self.variables[handle] = (
                self.initial[handle] if is_fixed else self.state(handle, op.output)
            )
        return self.variables[handle]

    def _assign(self, op: Operation, handle: Handle, value: Any) -> list[Any]:
        expect(isinstance(handle, Handle), "it writes no variable")
        if self.variables is self.initial and not isinstance(value, Tensor):
            raise NotConvertible("a variable's first value must be constant")
        self.variables[handle] = value
        return []

    def _keep(self, operand: Operand, value: Any) -> None:
        expect(operand not in self.values, f"the tensor {operand.name!r} is made twice")
        if isinstance(value, Handle):
            self.values[operand] = value
            return
        shape = bounded(value.shape)
        if not operand.admits(shape):  # old files differ in axes of size 1
            squeezed = ([size for size in x if size != 1] for x in (shape, operand.shape))
            rule = f"its result has the shape {list(shape)}, not {list(operand.shape)}"
            expect(next(squeezed) == next(squeezed), rule)
            shape = operand.shape
        self.values[operand] = self.result(operand, value, shape)

    def _convert(self, op: Operation) -> None:
        handlers = self._call_once, _handle, self._read, self._assign
        own: dict[str, Any] = dict(zip(OF_VARIABLES, handlers, strict=True))
        if op.kind in _ADVICE or op.kind.startswith("custom"):
            raise NotConvertible(_ADVICE.get(op.kind, ""))
        for operand in filter(None, (*op.inputs, *op.outputs)):
            if operand.dtype is None and op.kind not in own:
                raise NotConvertible(f"it has a tensor of {operand.type_name}")
        operands = [operand and self.value_of(operand) for operand in op.inputs]
        convert = (own | OF_SHAPES).get(op.kind) or self.converter(op, operands)
        if convert is None:
            raise NotConvertible
        for position, given in enumerate(op.inputs):
            expect(given or position in _OPTIONAL.get(op.kind, ()), f"it has no input {position}")
        results = convert(op, *operands)
        results = results if isinstance(results, list) else [results]
        expect(len(results) == len(op.outputs), "it has another number of results")
        for operand, value in zip(op.outputs, results, strict=True):
            self._keep(operand, value)

    def _run(self, operations: list[Operation]) -> None:
        for op in operations:
            try:
                self._convert(op)
                continue
            except (NotConvertible, InvalidGraph) as error:
                self._problems[op] = str(error)
            # What torch and Python raise where operands' numbers, shapes or types do not fit.
            except (ValueError, TypeError, IndexError, RuntimeError, ArithmeticError) as error:
                if not self._problems:  # or else a stand-in may be the cause
                    cause = f"{op.kind} {op.name!r}: {first_line(error)}"
                    raise damaged(self.model.path, cause) from error
            for operand in op.outputs:
                self.values[operand] = self.stand_in(operand)

    def run(self) -> list[Any]:
        """The outputs, given the inputs in `values`. One error lists all that is unsupported."""
        self._run(self.model.main.operations)
        if self._problems:
            raise _unsupported(self._problems)
        results = list(map(self.value_of, self.model.main.outputs))
        for result in results:
            expect(not isinstance(result, Handle) and prod(result.shape), "an output is empty")
        return results


def _handle(op: Operation) -> Handle:
    return Handle((op.option("container") or b"", op.option("sharedName")))
