"""The product of two activations, and recurrent layers."""

from collections.abc import Callable

import torch
from torch import Tensor

from cortex_m.kernels.geometry import round_up
from cortex_m.ops.arithmetic import (
    Quantization,
    exact_matmul,
    multiply,
    round_right,
    scale,
    to_output,
)
from cortex_m.ops.dialect import Arguments, TensorType, operator

HIDDEN_BITS, CELL_BITS, _GATE_BITS = 12, 10, 15
HIDDEN_STATE = Quantization(2.0**-HIDDEN_BITS, 0, torch.int16)
CELL_STATE = Quantization(2.0**-CELL_BITS, 0, torch.int16)
GATE_INPUT_LIMIT = 1 << 24


@operator(
    "Tensor a, Tensor b, int a_zero_point, int b_zero_point, int[] output, int rescale",
    lambda a: [((*a.a.shape[:2], a.b.shape[1]), torch.int8)],
    activations=("a", "b"),
    scratch=lambda a: 8 * round_up(a.b.shape[1], 8) + 2 * a.b.shape[2],
)
def matmul(a: Arguments) -> Tensor:
    """[batches, rows, depth] times the transpose of [batches, columns, depth]."""
    sums = exact_matmul(a.a.long() - a.a_zero_point, (a.b.long() - a.b_zero_point).mT)
    return to_output(sums, a.output)


def sigmoid_table() -> Tensor:
    points = torch.arange(257, dtype=torch.float64) / 16
    return ((points.sigmoid() - 0.5) * 65536).round().clamp(max=32767).to(torch.int16)


def _half_tanh(table: Tensor, x: Tensor) -> Tensor:
    magnitude = x.abs().clamp(max=0xFFFF)
    below, above = table.long()[magnitude >> 8], table.long()[(magnitude >> 8) + 1]
    return (below + round_right((above - below) * (magnitude & 0xFF), 8)) * x.sign()


def _sigmoid(table: Tensor, x: Tensor) -> Tensor:
    return round_right(_half_tanh(table, x) + (1 << _GATE_BITS), 1)


def _tanh(table: Tensor, x: Tensor) -> Tensor:
    return _half_tanh(table, 2 * x)


def _project(a: Arguments, side: str, vectors: Tensor) -> Tensor:
    weight, bias, multiplier, shift = (
        getattr(a, f"{side}_{part}") for part in ("weight", "bias", "multiplier", "shift")
    )
    scaled = scale(exact_matmul(vectors, weight.T), multiplier, shift)
    return scaled.clamp(-GATE_INPUT_LIMIT, GATE_INPUT_LIMIT) + bias


_State = tuple[Tensor, ...]


def _unroll(
    a: Arguments, initial: list[Tensor | None], update: Callable[[Tensor, Tensor, _State], _State]
) -> _State:
    zeros = torch.zeros(*a.input.shape[:2], a.hidden_weight.shape[1], dtype=torch.int64)
    state = tuple(zeros if part is None else part.long() for part in initial)
    from_input = _project(a, "input", a.input.long() - a.input_zero_point)
    steps = range(a.input.shape[2])
    outputs = {}
    for step in reversed(steps) if a.reverse else steps:
        state = update(from_input[:, :, step], _project(a, "hidden", state[0]), state)
        outputs[step] = to_output(state[0], a.output)
    sequence = torch.stack([outputs[step] for step in steps], 2)
    return sequence, *(part.to(torch.int16) for part in state)


def _recurrent_shapes(states: int) -> Callable[[Arguments], list[TensorType]]:
    def shapes(a: Arguments) -> list[TensorType]:
        (batch, steps, _), units = a.input.shape, a.hidden_weight.shape[1]
        return [((batch, steps, units), torch.int8), *[((batch, units), torch.int16)] * states]

    return shapes


def _recurrent_scratch(a: Arguments) -> int:
    return 8 * a.input_weight.shape[0] + 2 * a.input_weight.shape[1]


_RECURRENT = (
    "Tensor input_weight, Tensor input_bias, Tensor input_multiplier, Tensor input_shift, "
    "Tensor hidden_weight, Tensor hidden_bias, Tensor hidden_multiplier, Tensor hidden_shift, "
    "Tensor sigmoid, int input_zero_point, int[] output, int reverse"
)


@operator(
    f"Tensor input, Tensor? hidden, Tensor? cell, {_RECURRENT}",
    _recurrent_shapes(2),
    activations=("input", "hidden", "cell"),
    results=("out", "last_hidden", "last_cell"),
    scratch=_recurrent_scratch,
)
def lstm(a: Arguments) -> _State:
    def update(from_input: Tensor, from_hidden: Tensor, state: _State) -> _State:
        admit, keep, fresh, show = (from_input + from_hidden).chunk(4, -1)
        added = _sigmoid(a.sigmoid, admit) * _tanh(a.sigmoid, fresh) >> (_GATE_BITS - CELL_BITS)
        cell = round_right(_sigmoid(a.sigmoid, keep) * state[1] + added, _GATE_BITS)
        cell = cell.clamp(*CELL_STATE.limits)
        shown = _sigmoid(a.sigmoid, show) * _tanh(a.sigmoid, cell << (HIDDEN_BITS - CELL_BITS))
        return round_right(shown, 2 * _GATE_BITS - HIDDEN_BITS), cell

    return _unroll(a, [a.hidden, a.cell], update)


@operator(
    f"Tensor input, Tensor? hidden, {_RECURRENT}",
    _recurrent_shapes(1),
    activations=("input", "hidden"),
    results=("out", "last_hidden"),
    scratch=_recurrent_scratch,
)
def gru(a: Arguments) -> _State:
    def update(from_input: Tensor, from_hidden: Tensor, state: _State) -> _State:
        x, h = from_input.chunk(3, -1), from_hidden.chunk(3, -1)
        reset, keep = _sigmoid(a.sigmoid, x[0] + h[0]), _sigmoid(a.sigmoid, x[1] + h[1])
        recalled = multiply(2 * h[2], reset << (30 - _GATE_BITS))
        fresh = round_right(_tanh(a.sigmoid, x[2] + recalled), _GATE_BITS - HIDDEN_BITS)
        return (fresh + round_right((state[0] - fresh) * keep, _GATE_BITS),)

    return _unroll(a, [a.hidden], update)
