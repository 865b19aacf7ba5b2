"""A float or hybrid model as a torch module, for our quantiser."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.fx import GraphModule, Interpreter

from cortex_m.frontends.recording import Recorder, is_constant
from cortex_m.frontends.tflite import floats, recurrent
from cortex_m.frontends.tflite.reading import Model, Operand, Operation, Shape, expect
from cortex_m.frontends.tflite.walking import Handle, Walk
from cortex_m.frontends.values import NotConvertible

# Past this a cell's tanh is 1. The converter sets a clip of 10 where Keras has none.
_HARMLESS_CLIP = 8


def _clipped_steps(
    x: Tensor, hidden: Tensor, cell: Tensor, parameters: list[Tensor], clip: float
) -> tuple[Tensor, Tensor, Tensor]:
    """An LSTM gate by gate, on [steps, batch, features]."""
    from_input, from_hidden, bias, _ = parameters
    results = []
    for projected in F.linear(x, from_input, bias).split(1):
        admit, keep, fresh, show = (projected + F.linear(hidden, from_hidden)).chunk(4, -1)
        cell = (keep.sigmoid() * cell + admit.sigmoid() * fresh.tanh()).clamp(-clip, clip)
        results.append(hidden := show.sigmoid() * cell.tanh())
    return torch.cat(results), hidden, cell


def _lstm(values: dict[Operand, Tensor], op: Operation, *operands: Any) -> Tensor:
    """A harmless clip applies only between calls, so that one layer can take all the steps."""
    recurrent.check_lstm(op, operands[0])
    order, clip = (0, 1, 2) if op.option("timeMajor") else (1, 0, 2), op.option("cellClip")
    x = operands[0].permute(order)
    from_input, from_hidden, bias = (
        torch.cat([operands[i] for i in positions])
        for positions in (recurrent.FROM_INPUT, recurrent.FROM_HIDDEN, recurrent.BIASES)
    )
    parameters, units = (
        [from_input, from_hidden, bias, torch.zeros_like(bias)],
        from_hidden.shape[1],
    )
    hidden, cell = operands[recurrent.HIDDEN][None], operands[recurrent.CELL][None]
    fits = (
        from_input.shape == (4 * units, x.shape[2]) and len(from_hidden) == len(bias) == 4 * units
    )
    expect(
        fits and hidden.shape == cell.shape == (1, x.shape[1], units), "its operands do not match"
    )
    if 0 < clip < _HARMLESS_CLIP:
        result, hidden, cell = _clipped_steps(x, hidden, cell, parameters, clip)
    else:
        result, hidden, cell = torch.lstm(
            x, (hidden, cell), parameters, True, 1, 0.0, False, False, False
        )
        cell = cell.clamp(-clip, clip) if clip > 0 else cell
    values[op.operand(recurrent.HIDDEN)], values[op.operand(recurrent.CELL)] = hidden[0], cell[0]
    return result.permute(order)


def _svdf(
    values: dict[Operand, Tensor],
    op: Operation,
    x: Tensor,
    by_feature: Tensor,
    by_time: Tensor,
    bias: Any,
    state: Tensor,
) -> Tensor:
    units, rank, memory = recurrent.svdf_sizes(op, by_feature, by_time)
    by_rank = by_feature.reshape(units, rank, -1).transpose(0, 1).flatten(0, 1)
    newest = F.linear(x, by_rank).reshape(-1, 1, rank, units)
    window = torch.cat([state.reshape(-1, memory, rank, units)[:, 1:], newest], 1)
    values[op.operand(recurrent.SVDF_STATE)] = window.reshape(state.shape)
    filters = by_time.reshape(units, 1, rank, memory).transpose(2, 3)
    result = F.conv2d(window.permute(0, 3, 1, 2), filters, bias, groups=units)
    return floats.activated(op, result.flatten(1))


_WITH_STATE: dict[str, Callable[..., Tensor]] = {
    "UNIDIRECTIONAL_SEQUENCE_LSTM": _lstm,
    "SVDF": _svdf,
}


class _FloatWalk(Walk):
    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.recorder = Recorder()
        self.first_values: dict[Operand | Handle, Tensor] = {}

    def converter(self, op: Operation, operands: list[Any]) -> Callable[..., Any] | None:
        self.recorder.origin = {
            "operator": op.kind,
            "module": op.name,
            "source": "",
            "part": "node",
        }
        if op.kind in _WITH_STATE:
            return partial(_WITH_STATE[op.kind], self.values)
        return floats.CONVERTERS.get(op.kind)

    def constant(self, operand: Operand, data: Tensor) -> Tensor:
        return floats.real(operand, data)

    def result(self, operand: Operand, value: Tensor, shape: Shape) -> Tensor:
        """A quantised tensor's range may stand for an activation that the converter dropped."""
        if operand.is_quantised and operand.dtype is not None:
            limits = torch.iinfo(operand.dtype)
            low, high = floats.real(operand, torch.tensor([limits.min, limits.max])).tolist()
            value = floats.pointwise(lambda x: x.clamp(low, high), value)
        return value if value.shape == shape else value.reshape(shape)

    def stand_in(self, operand: Operand) -> Tensor:
        return self.recorder.stand_in(list(operand.shape), torch.float32)

    def state(self, key: Operand | Handle, like: Operand) -> Tensor:
        if not (like.is_quantised or like.dtype == torch.float32):
            raise NotConvertible(f"its variable must be float, not {like.type_name.lower()}")
        first = self.initial.get(key) if isinstance(key, Handle) else None
        expect(first is None or is_constant(first), "a variable starts from an input")
        self.first_values[key] = torch.zeros(like.shape) if first is None else first.float().clone()
        return self.recorder.input(
            f"state_{len(self.first_values)}", tuple(self.first_values[key].shape)
        )

    def last_values(self) -> list[Tensor]:
        lasts = [
            self.variables[k] if isinstance(k, Handle) else self.values[k]
            for k in self.first_values
        ]
        for (key, first), last in zip(self.first_values.items(), lasts, strict=True):
            expect(first.shape == last.shape, f"the variable {key.name!r} changes its shape")
        return lasts


class _WithVariables(nn.Module):
    """The last inputs and outputs of `step` are its variables, before and after a call."""

    def __init__(self, step: GraphModule, first_values: list[Tensor]) -> None:
        super().__init__()
        self.step, self.variables = step, first_values

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        # Export keeps the nodes' names in the file only by way of an interpreter.
        results, count = Interpreter(self.step).run(*inputs, *self.variables), len(self.variables)
        self.variables = list(results[-count:])
        return results[:-count]


def input_type(operand: Operand) -> torch.dtype:
    are_positions = operand.dtype in floats.POSITION_TYPES and not operand.is_quantised
    return torch.int64 if are_positions else torch.float32


def float_module(
    model: Model, shapes: Mapping[Operand, Shape], constants: Mapping[Operand, Tensor]
) -> nn.Module:
    """`shapes` has the inputs that remain, and `constants` the real values of the others."""
    walk = _FloatWalk(model)
    walk.values |= constants
    for position, (operand, shape) in enumerate(shapes.items()):
        walk.values[operand] = walk.recorder.input(f"input_{position}", shape, input_type(operand))
    with walk.recorder, torch.no_grad():
        results = walk.run()
    module = walk.recorder.finish([*results, *walk.last_values()])
    first_values = list(walk.first_values.values())
    return _WithVariables(module, first_values).eval() if first_values else module
