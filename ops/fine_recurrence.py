"""LSTM and GRU for state that changes slowly, or that lies far from the usual range.

A unit that keeps 99.9% of its state moves by less than half a 16-bit step a call, so rounding
holds it still; and a 15-bit gate cannot tell 99.99% from 100%. Here gates have 31 bits, and what
rounding takes from the state is kept as a remainder and given back at the next step.
"""

from dataclasses import dataclass, replace
from functools import cache

import torch
from torch import Tensor

from cortex_m.ir import Layer, Quantization, TensorType, Value, require
from cortex_m.ops.arithmetic import INT32_MAX, multiply, round_right
from cortex_m.ops.drawing import Draw
from cortex_m.ops.sequence import CELL_STATE, HIDDEN_BITS, HIDDEN_STATE, Recurrent, State

MOST_BITS, REMAINDER_BITS = 14, 15
_LIMITS = -32768 << REMAINDER_BITS, 32767 << REMAINDER_BITS


def with_fraction(bits: int) -> Quantization:
    return Quantization(2.0**-bits, 0, torch.int16)


@dataclass(frozen=True)
class StateFormat:
    """The fraction bits of the hidden state, and of an LSTM's cell."""

    hidden_bits: int = HIDDEN_BITS
    cell_bits: int = HIDDEN_BITS

    def instead_of(self, usual: Quantization) -> Quantization:
        bits = {HIDDEN_STATE: self.hidden_bits, CELL_STATE: self.cell_bits}
        return with_fraction(bits[usual]) if usual in bits else usual


@cache
def tail_table() -> Tensor:
    """sigmoid(-i / 16) in Q31."""
    points = torch.arange(257, dtype=torch.float64) / 16
    return ((-points).sigmoid() * 2**31).round().int()


def _tail(x: Tensor) -> Tensor:
    table, magnitude = tail_table().long(), x.abs().clamp(max=0xFFFF)
    below, above = table[magnitude >> 8], table[(magnitude >> 8) + 1]
    return below + multiply(above - below, (magnitude & 0xFF) << 23)


def _sigmoid(x: Tensor) -> Tensor:
    """In Q31."""
    tail = _tail(x)
    return tail.where(x < 0, INT32_MAX - tail)


def _tanh(x: Tensor) -> Tensor:
    """In Q30."""
    return ((1 << 30) - _tail(2 * x)) * x.sign()


def _joined(state: Tensor, remainder: Tensor) -> Tensor:
    return (state << REMAINDER_BITS) + remainder


def _apart(whole: Tensor) -> tuple[Tensor, Tensor]:
    state = round_right(whole, REMAINDER_BITS)
    return state, whole - (state << REMAINDER_BITS)


@dataclass(frozen=True, eq=False)
class FineRecurrent(Recurrent):
    """The last operand and result is the remainder, of the state that accumulates."""

    format: StateFormat = StateFormat()

    def result_types(self, x: Value, *initial: Value | None) -> list[TensorType]:
        bits = self.format.hidden_bits, self.format.cell_bits
        require(0 <= min(bits) <= max(bits) <= MOST_BITS, "a state has too many fraction bits")
        return super().result_types(x, *initial)

    @classmethod
    def example(cls, draw: Draw) -> Layer:
        layer = super().example(draw)
        bits = (draw.pick(MOST_BITS, draw.between(0, MOST_BITS)) for _ in range(2))
        assert isinstance(layer.operator, FineRecurrent)
        layer.operator = replace(layer.operator, format=StateFormat(*bits))
        return layer


@dataclass(frozen=True, eq=False)
class FineLstm(FineRecurrent):
    name = "fine_lstm"
    operands = ("input", "hidden", "cell", "remainder")
    gates = 4
    written_as = "`LSTM`, `LSTMCell`"
    notes = (
        "Chosen where `lstm` falls short. The states' ranges come from the data, and the cell is "
        "carried in 31 bits."
    )

    def update(self, from_input: Tensor, from_hidden: Tensor, state: State) -> State:
        admit, keep, fresh, show = (from_input + from_hidden).chunk(4, -1)
        cell, bits = _joined(*state[1:]), self.format.cell_bits + REMAINDER_BITS
        added = round_right(multiply(_tanh(fresh), _sigmoid(admit)), 30 - bits)
        cell = (cell - multiply(cell, _sigmoid(-keep)) + added).clamp(*_LIMITS)
        shown = multiply(_tanh(round_right(cell, bits - HIDDEN_BITS)), _sigmoid(show))
        return round_right(shown, 30 - self.format.hidden_bits), *_apart(cell)


@dataclass(frozen=True, eq=False)
class FineGru(FineRecurrent):
    name = "fine_gru"
    operands = ("input", "hidden", "remainder")
    gates = 3
    written_as = "`GRU`, `GRUCell`"
    notes = "As `fine_lstm`."

    def update(self, from_input: Tensor, from_hidden: Tensor, state: State) -> State:
        x_reset, x_keep, x_fresh = from_input.chunk(3, -1)
        h_reset, h_keep, h_fresh = from_hidden.chunk(3, -1)
        hidden, bits = _joined(*state), self.format.hidden_bits + REMAINDER_BITS
        recalled = multiply(h_fresh, _sigmoid(x_reset + h_reset))
        fresh = round_right(_tanh(x_fresh + recalled), 30 - bits)
        hidden = hidden + multiply(fresh - hidden, _sigmoid(-x_keep - h_keep))
        return _apart(hidden.clamp(*_LIMITS))
