"""The product of two activations, and recurrent layers."""

import math
from dataclasses import dataclass
from functools import cache
from typing import ClassVar

import torch
from torch import Tensor

from cortex_m.ir import Axes, Independent, Layer, Operator, Quantization, TensorType, Value, require
from cortex_m.ops.arithmetic import (
    INT32_MAX,
    INT32_MIN,
    Scaling,
    exact_matmul,
    multiply,
    round_right,
)
from cortex_m.ops.convolution import Weights
from cortex_m.ops.drawing import Draw
from cortex_m.ops.elementwise import require_centred

HIDDEN_BITS, CELL_BITS, _GATE_BITS = 12, 10, 15
HIDDEN_STATE = Quantization(2.0**-HIDDEN_BITS, 0, torch.int16)
CELL_STATE = Quantization(2.0**-CELL_BITS, 0, torch.int16)
STATES = HIDDEN_STATE, CELL_STATE  # in the order of a layer's operands
GATE_INPUT_LIMIT = 1 << 24
LARGEST_PRODUCT = 255 * 255
DEEPEST_WIDE_PRODUCT = 1 << 16


@dataclass(frozen=True)
class Matmul(Operator):
    """[batches, rows, depth] times the transpose of [batches, columns, depth].

    If anything is int16, sums have 64 bits. They lose `dropped_bits`, and then saturate to 32.
    """

    name = "matmul"
    independent = Independent.ENTRIES
    operands = ("a", "b")
    axes = Axes.THREE
    written_as = (
        "`matmul`, `bmm`, `einsum`; with `linear` and `softmax`, `scaled_dot_product_attention`, "
        "`MultiheadAttention` and `TransformerEncoderLayer`"
    )

    a_zero_point: int
    b_zero_point: int
    output: Scaling
    dtype: torch.dtype = torch.int8
    dropped_bits: int = 0

    @staticmethod
    def bits_to_drop(gain: float) -> int:
        """At `gain` output steps each, a sum that then saturates is far outside even int16."""
        return min(max(-13 - math.frexp(gain)[1], 0), 31)

    @property
    def zero_points(self) -> tuple[int | None, ...]:
        return self.a_zero_point, self.b_zero_point, self.output.zero_point

    def macs(self, a: Value, b: Value) -> int:
        return a.count * b.shape[1]

    def result_types(self, a: Value, b: Value) -> list[TensorType]:
        batches, rows, depth = a.shape
        is_wide = torch.int16 in (a.dtype, b.dtype, self.dtype)
        deepest = DEEPEST_WIDE_PRODUCT if is_wide else INT32_MAX // LARGEST_PRODUCT
        require(is_wide or not self.dropped_bits, "in int8 it drops no bits")
        require_centred(a, self.a_zero_point)
        require_centred(b, self.b_zero_point)
        require(b.shape[::2] == (batches, depth), "its operands do not match")
        require(depth <= deepest, f"it sums more than {deepest} products")
        return [TensorType((batches, rows, b.shape[1]), self.dtype)]

    def reference(self, a: Tensor, b: Tensor) -> Tensor:
        sums = exact_matmul(a.long() - self.a_zero_point, (b.long() - self.b_zero_point).mT)
        return self.output.apply(
            (sums >> self.dropped_bits).clamp(INT32_MIN, INT32_MAX), self.dtype
        )

    @classmethod
    def example(cls, draw: Draw) -> Layer:
        batches, depth = draw.size(3), draw.size(70)
        a, b = Value((batches, draw.size(9), depth)), Value((batches, draw.size(30), depth))
        if draw.if_extreme(0.6):
            a.dtype, b.dtype, dtype = draw.wide_types(3)
            dropped = draw.pick(0, draw.between(0, 12), draw.between(0, 31))
            typical = 256 ** (a.dtype.itemsize + b.dtype.itemsize) / 7 * depth**0.5 / 2**dropped
            zero_points = draw.zero_point_of(a.dtype), draw.zero_point_of(b.dtype)
            output = draw.scaling_to(dtype, typical)
            return Layer.of(cls(*zero_points, output, dtype, dropped), a, b)
        output = draw.scaling(9000 * depth**0.5)
        return Layer.of(cls(draw.zero_point(), draw.zero_point(), output), a, b)


@cache
def sigmoid_table() -> Tensor:
    """sigmoid(i / 16) - 1/2 in Q16, which is also tanh(i / 32) in Q15."""
    points = torch.arange(257, dtype=torch.float64) / 16
    return ((points.sigmoid() - 0.5) * 65536).round().clamp(max=32767).to(torch.int16)


def _half_tanh(x: Tensor) -> Tensor:
    table, magnitude = sigmoid_table().long(), x.abs().clamp(max=0xFFFF)
    below, above = table[magnitude >> 8], table[(magnitude >> 8) + 1]
    return (below + round_right((above - below) * (magnitude & 0xFF), 8)) * x.sign()


def _sigmoid(x: Tensor) -> Tensor:
    return round_right(_half_tanh(x) + (1 << _GATE_BITS), 1)


def _tanh(x: Tensor) -> Tensor:
    return _half_tanh(2 * x)


def _project(weights: Weights, vectors: Tensor) -> Tensor:
    scaled = weights.scaled(exact_matmul(vectors, torch.from_numpy(weights.matrix).T))
    return scaled.clamp(-GATE_INPUT_LIMIT, GATE_INPUT_LIMIT) + torch.from_numpy(weights.bias)


State = tuple[Tensor, ...]


@dataclass(frozen=True, eq=False)
class Recurrent(Operator):
    """One direction of one layer, on [batches, steps, features]. A state that is left out is zero.

    The results are every step's hidden state, and then the last of each state. The two matrices
    hold all gates in PyTorch's order, and their biases are added after scaling.
    """

    axes = Axes.THREE
    gates: ClassVar[int]
    independent = Independent.ENTRIES

    from_input: Weights
    from_hidden: Weights
    input_zero_point: int
    output: Scaling
    reverse: bool
    dtype: torch.dtype = torch.int8

    @property
    def units(self) -> int:
        return self.from_hidden.matrix.shape[1]

    @property
    def zero_points(self) -> tuple[int | None, ...]:
        return self.input_zero_point, *(0 for _ in self.operands[1:]), self.output.zero_point

    def macs(self, x: Value, *initial: Value | None) -> int:
        batches, steps, _ = x.shape
        return batches * steps * (self.from_input.matrix.size + self.from_hidden.matrix.size)

    def result_types(self, x: Value, *initial: Value | None) -> list[TensorType]:
        batches, steps, features = x.shape
        for weights, depth in ((self.from_input, features), (self.from_hidden, self.units)):
            weights.check(depth)
            require(len(weights.matrix) == self.gates * self.units, "a gate has no weights")
        require_centred(x, self.input_zero_point)
        if x.dtype == torch.int16:
            heaviest = int(abs(self.from_input.matrix.astype(int)).sum(1).max())
            require(heaviest << 15 <= INT32_MAX, "a sum over its input could overflow")
        state = TensorType((batches, self.units), torch.int16)
        require(all(x.type == state for x in initial if x), "a state has the wrong type")
        return [TensorType((batches, steps, self.units), self.dtype), *[state] * len(initial)]

    def update(self, from_input: Tensor, from_hidden: Tensor, state: State) -> State:
        raise NotImplementedError

    def reference(self, x: Tensor, *initial: Tensor | None) -> State:
        zeros = torch.zeros(*x.shape[:2], self.units, dtype=torch.int64)
        state = tuple(zeros if part is None else part.long() for part in initial)
        from_input = _project(self.from_input, x.long() - self.input_zero_point)
        steps, outputs = range(x.shape[2]), {}
        for step in reversed(steps) if self.reverse else steps:
            state = self.update(from_input[:, :, step], _project(self.from_hidden, state[0]), state)
            outputs[step] = self.output.apply(state[0], self.dtype)
        sequence = torch.stack([outputs[step] for step in steps], 2)
        return sequence, *(part.to(torch.int16) for part in state)

    @classmethod
    def example(cls, draw: Draw) -> Layer:
        units, x = draw.size(20), Value((draw.size(2), draw.size(5), draw.size(20)))
        rows, x.dtype, dtype = cls.gates * units, draw.element_type(), draw.element_type()

        def projection(depth: int, typical: int) -> Weights:
            bias = draw.values(rows, dtype=torch.int16).int() >> draw.between(0, 4)
            scales = draw.scales(rows, typical * depth**0.5)
            return Weights(draw.values(rows, depth).numpy(), bias.numpy(), *scales)

        operator = cls(
            from_input=projection(x.shape[2], 100 if x.dtype == torch.int8 else 25000),
            from_hidden=projection(units, 3000),
            input_zero_point=draw.zero_point_of(x.dtype),
            output=draw.scaling_to(dtype, 3000),
            reverse=draw.sometimes(0.5),
            dtype=dtype,
        )
        initial = [
            draw.pick(None, Value((x.shape[0], units), torch.int16)) for _ in cls.operands[1:]
        ]
        return Layer.of(operator, x, *initial)


@dataclass(frozen=True, eq=False)
class Lstm(Recurrent):
    name = "lstm"
    operands = ("input", "hidden", "cell")
    gates = 4
    written_as = "`LSTM`, `LSTMCell`"
    notes = (
        "Stacked and bidirectional, with state passed in and out as int16. The hidden state "
        "saturates at ±8 and the cell state at ±32. Weights are always int8. No `proj_size`."
    )

    def update(self, from_input: Tensor, from_hidden: Tensor, state: State) -> State:
        admit, keep, fresh, show = (from_input + from_hidden).chunk(4, -1)
        added = _sigmoid(admit) * _tanh(fresh) >> (_GATE_BITS - CELL_BITS)
        cell = round_right(_sigmoid(keep) * state[1] + added, _GATE_BITS).clamp(*CELL_STATE.limits)
        shown = _sigmoid(show) * _tanh(cell << (HIDDEN_BITS - CELL_BITS))
        return round_right(shown, 2 * _GATE_BITS - HIDDEN_BITS), cell


@dataclass(frozen=True, eq=False)
class Gru(Recurrent):
    name = "gru"
    operands = ("input", "hidden")
    gates = 3
    written_as = "`GRU`, `GRUCell`"
    notes = "As `lstm`."

    def update(self, from_input: Tensor, from_hidden: Tensor, state: State) -> State:
        x_reset, x_keep, x_fresh = from_input.chunk(3, -1)
        h_reset, h_keep, h_fresh = from_hidden.chunk(3, -1)
        reset, keep = _sigmoid(x_reset + h_reset), _sigmoid(x_keep + h_keep)
        recalled = multiply(2 * h_fresh, reset << (30 - _GATE_BITS))
        fresh = round_right(_tanh(x_fresh + recalled), _GATE_BITS - HIDDEN_BITS)
        return (fresh + round_right((state[0] - fresh) * keep, _GATE_BITS),)
