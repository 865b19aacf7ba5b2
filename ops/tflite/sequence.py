"""An LSTM, and the product of two int16 activations, as TensorFlow Lite Micro rounds them."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from cortex_m.ir import Axes, Independent, Layer, Operator, TensorType, Value, require
from cortex_m.ops.arithmetic import (
    HIGHEST_LONG_SHIFT,
    INT32_MAX,
    Rounding,
    Scaling,
    exact_matmul,
    fixed_point,
    round_right,
    scale_long,
)
from cortex_m.ops.convolution import INPUT_REACH, Weights
from cortex_m.ops.drawing import Draw
from cortex_m.ops.elementwise import require_centred
from cortex_m.ops.sequence import DEEPEST_WIDE_PRODUCT
from cortex_m.ops.tflite.elementwise import sigmoid, tanh

GATES, GATE_INPUT_BITS = 4, 12
MOST_CELL_BITS = 30
INT16_LIMITS = (-32768, 32767)


@dataclass(frozen=True)
class TfliteMatmul16(Operator):
    """As `matmul` with all in int16, but its 64-bit sums are rounded as by `scale_long`."""

    name = "tflite_matmul_16"
    independent = Independent.ENTRIES
    operands = ("a", "b")
    axes = Axes.THREE

    multiplier: int
    shift: int

    @property
    def zero_points(self) -> tuple[int | None, ...]:
        return 0, 0, 0

    def macs(self, a: Value, b: Value) -> int:
        return a.count * b.shape[1]

    def result_types(self, a: Value, b: Value) -> list[TensorType]:
        batches, rows, depth = a.shape
        require(a.dtype == b.dtype == torch.int16, "its operands must be int16")
        require(b.shape[::2] == (batches, depth), "its operands do not match")
        require(depth <= DEEPEST_WIDE_PRODUCT, f"it sums over {DEEPEST_WIDE_PRODUCT} products")
        require(self.shift <= HIGHEST_LONG_SHIFT, "its scale is too large")
        return [TensorType((batches, rows, b.shape[1]), torch.int16)]

    def reference(self, a: Tensor, b: Tensor) -> Tensor:
        scaling = torch.tensor(self.multiplier), torch.tensor(self.shift)
        return scale_long(exact_matmul(a, b.mT), *scaling).clamp(*INT16_LIMITS).to(torch.int16)

    @classmethod
    def example(cls, draw: Draw) -> Layer:
        batches, depth = draw.size(3), draw.size(70)
        a, b = (Value((batches, draw.size(most), depth), torch.int16) for most in (9, 30))
        return Layer.of(cls(*fixed_point(2 ** draw.random.uniform(-18, -13))), a, b)


@dataclass(frozen=True, eq=False)
class TfliteLstm(Operator):
    """On [batches, steps, features], all int8 or all int16 but for the cell, which is int16.

    The results are every step's hidden state, and the last of each state. The matrices hold the
    gates in PyTorch's order, with one scale for each gate, and each yields an int16 in Q12. With
    int16 they round long. `kept`, `added` and `output` scale the three products of a step.
    """

    name = "tflite_lstm"
    independent = Independent.ENTRIES
    operands = ("input", "hidden", "cell")
    axes = Axes.THREE

    from_input: Weights
    from_hidden: Weights
    input_zero_point: int
    kept: Scaling
    added: Scaling
    output: Scaling
    cell_bits: int
    cell_clamp: tuple[int, int]

    @property
    def units(self) -> int:
        return self.from_hidden.matrix.shape[1]

    @property
    def zero_points(self) -> tuple[int | None, ...]:
        return self.input_zero_point, self.output.zero_point, None

    def macs(self, x: Value, *states: Value) -> int:
        batches, steps, _ = x.shape
        return batches * steps * (self.from_input.matrix.size + self.from_hidden.matrix.size)

    def result_types(self, x: Value, hidden: Value, cell: Value) -> list[TensorType]:
        batches, steps, features = x.shape
        require_centred(x, self.input_zero_point)
        require_centred(x, self.output.zero_point)
        rounding = Rounding.LONG if x.dtype == torch.int16 else Rounding.DOUBLE
        for weights, depth in ((self.from_input, features), (self.from_hidden, self.units)):
            require(weights.matrix.shape == (GATES * self.units, depth), "its weights do not match")
            require(weights.bias.shape == (GATES * self.units,), "its bias does not match")
            require(len(weights.shift) == len(weights.multiplier) == GATES, "a gate has no scale")
            heaviest = int(abs(weights.matrix.astype(int)).sum(1).max())
            fits = heaviest * INPUT_REACH[x.dtype] <= INT32_MAX
            require(fits and weights.largest_sum(x.dtype) <= rounding.value, "a sum could overflow")
            require(weights.shift.max() <= HIGHEST_LONG_SHIFT, "a gate's scale is too large")
        require(0 <= self.cell_bits <= MOST_CELL_BITS, "its cell's scale is out of range")
        states = [TensorType((batches, self.units), dtype) for dtype in (x.dtype, torch.int16)]
        require([hidden.type, cell.type] == states, "a state has the wrong type")
        return [TensorType((batches, steps, self.units), x.dtype), *states]

    def _project(self, weights: Weights, x: Tensor, zero_point: int) -> Tensor:
        sums = exact_matmul(x.long() - zero_point, torch.from_numpy(weights.matrix).T)
        by_gate = (sums + torch.from_numpy(weights.bias)).unflatten(-1, (GATES, -1)).mT
        rounding = Rounding.LONG if x.dtype == torch.int16 else Rounding.DOUBLE
        return weights.scaled(by_gate, rounding).clamp(*INT16_LIMITS)

    def reference(self, x: Tensor, hidden: Tensor, cell: Tensor) -> tuple[Tensor, ...]:
        outputs, finer = [], self.cell_bits - GATE_INPUT_BITS
        for from_input in self._project(self.from_input, x, self.input_zero_point).unbind(2):
            from_hidden = self._project(self.from_hidden, hidden, self.output.zero_point)
            gates = 3 * (from_input + from_hidden).clamp(*INT16_LIMITS)
            admit, keep, fresh, show = gates.unbind(-1)
            kept = self.kept.apply(sigmoid(keep) * cell, torch.int64)
            added = self.added.apply(sigmoid(admit) * tanh(fresh), torch.int64)
            cell = (kept + added).clamp(*self.cell_clamp)
            squashed = tanh(round_right(3 * cell << max(-finer, 0), max(finer, 0)))
            hidden = self.output.apply(sigmoid(show) * squashed, x.dtype)
            outputs.append(hidden)
        return torch.stack(outputs, 2), hidden, cell.to(torch.int16)

    @classmethod
    def example(cls, draw: Draw) -> Layer:
        units, dtype, cell_bits = draw.size(20), draw.element_type(), draw.between(8, 15)
        x = Value((draw.size(2), draw.size(5), draw.size(20)), dtype)

        def projection(depth: int) -> Weights:
            typical = 30 * 256**dtype.itemsize * depth**0.5
            gains = 2 ** draw.random.uniform(12, 16, GATES) / typical
            multiplier, shift = zip(*map(fixed_point, gains), strict=True)
            bias = draw.random.randint(-typical, typical, GATES * units)
            return Weights(
                draw.values(GATES * units, depth).numpy(),
                bias.astype(f"int{32 * dtype.itemsize}"),
                np.array(multiplier, np.int32),
                np.array(shift, np.int8),
            )

        operator = cls(
            from_input=projection(x.shape[2]),
            from_hidden=projection(units),
            input_zero_point=draw.zero_point_of(dtype),
            kept=Scaling(*fixed_point(2**-15), 0, *INT16_LIMITS),
            added=Scaling(*fixed_point(2 ** (cell_bits - 30)), 0, *INT16_LIMITS),
            output=draw.scaling_to(dtype, 1 << 29),
            cell_bits=cell_bits,
            cell_clamp=draw.pick(INT16_LIMITS, (-5000, 5000)),
        )
        states = (Value((x.shape[0], units), kind) for kind in (dtype, torch.int16))
        return Layer.of(operator, x, *states)
