"""Convolution, depthwise convolution and linear layers."""

from dataclasses import dataclass, replace
from math import prod
from typing import Any, Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from cortex_m.ir import Axes, Independent, Layer, Operator, TensorType, Value, require
from cortex_m.ops import arithmetic
from cortex_m.ops.arithmetic import HIGHEST_LONG_SHIFT, INT32_MAX, Clamp, Rounding, fixed_point
from cortex_m.ops.drawing import Draw
from cortex_m.ops.elementwise import Add
from cortex_m.ops.geometry import Axis, Sliding, Window

# How far an input can lie from its zero point.
INPUT_REACH = {torch.int8: 255, torch.int16: 1 << 15}
LOWEST_WEIGHT = {torch.int8: -128, torch.int16: -32767}

NIBBLES = range(-8, 8)
# What a step of a 4-bit weight counts for, by the input's type. With int8 it fills a byte, so that
# sums are as fine as the fast rescalings need. With int16 it leaves the sums room.
NIBBLE_STEP = {torch.int8: 16, torch.int16: 1}
MOST_NIBBLE_CHANNELS = 1 << 14  # a kernel's tile holds them all


def _largest_row(matrix: np.ndarray) -> int:
    return int(np.abs(matrix.astype(np.int64)).sum(axis=1).max())


@dataclass(frozen=True)
class Widths:
    """The types that a layer computes with. The defaults are those of a plain int8 layer."""

    input: torch.dtype = torch.int8
    weights: torch.dtype = torch.int8
    output: torch.dtype = torch.int8
    rounding: Rounding = Rounding.DOUBLE

    @property
    def are_plain(self) -> bool:
        return self == Widths()

    @classmethod
    def drawn(cls, draw: Draw) -> "Widths":
        """Any but the plain ones."""
        narrow, wide = torch.int8, torch.int16
        widths = cls(
            draw.pick(narrow, wide, wide),
            draw.pick(narrow, narrow, wide),
            draw.pick(narrow, wide, wide),
            draw.pick(Rounding.DOUBLE, Rounding.DOUBLE, Rounding.LONG),
        )
        return cls(output=wide) if widths.are_plain else widths


@dataclass(frozen=True, eq=False)
class Weights:
    """`matrix` is int8 or int16 [channels, depth], with depth in the order (y, x, input channel).

    `bias` is int32, or int64 for long rounding. `multiplier` (int32) and `shift` (int8) have one
    value, or one per channel.
    """

    matrix: np.ndarray
    bias: np.ndarray
    multiplier: np.ndarray
    shift: np.ndarray

    @property
    def is_per_channel(self) -> bool:
        return len(self.multiplier) > 1

    def largest_sum(self, input_type: torch.dtype = torch.int8) -> int:
        """A bound on any accumulator's magnitude, whatever the input and its zero point."""
        products = np.abs(self.matrix.astype(np.int64)).sum(axis=1) * INPUT_REACH[input_type]
        return int((products + np.abs(self.bias.astype(np.float64))).max())

    def check(self, depth: int) -> None:
        channels = len(self.bias)
        require(self.matrix.shape == (channels, depth), f"its weights must be {depth} deep")
        scales = {len(self.multiplier), len(self.shift)}
        require(scales in ({1}, {channels}), "it needs one scale, or one for each channel")

    def scaled(self, sums: Tensor, rounding: Rounding = Rounding.DOUBLE) -> Tensor:
        scale = arithmetic.scale if rounding is Rounding.DOUBLE else arithmetic.scale_long
        return scale(sums, torch.from_numpy(self.multiplier), torch.from_numpy(self.shift))

    @classmethod
    def drawn_wide(cls, draw: Draw, widths: Widths, channels: int, depth: int) -> "Weights":
        """Their sums may come right up to the limit of their rounding."""
        is_long, reach = widths.rounding is Rounding.LONG, INPUT_REACH[widths.input]
        matrix = (
            draw.values(channels, depth, dtype=widths.weights)
            .clamp(min=LOWEST_WEIGHT[widths.weights])
            .numpy()
        )
        while (products := reach * _largest_row(matrix)) > widths.rounding.value:
            matrix = (matrix / 2).astype(matrix.dtype)
        typical, room = max(products / depth**0.5, 1), widths.rounding.value - products
        limit = room if draw.sometimes(0.1) else min(int(typical), room)
        bias = draw.random.randint(-limit, limit + 1, channels, np.int64 if is_long else np.int32)

        # Draw's gains suit int8 outputs.
        spread = max(typical, limit) / 4
        boost = 256 if widths.output == torch.int16 else 1
        gains = [draw.gain(spread) * boost for _ in range(draw.pick(1, channels))]
        if draw.sometimes(0.5):
            gains = list(gains[0] * draw.random.uniform(0.3, 1, len(gains)))
        multiplier, shift = (np.array(x) for x in zip(*map(fixed_point, gains), strict=True))
        shift = shift.clip(None, HIGHEST_LONG_SHIFT) if is_long else shift
        return cls(matrix, bias, multiplier.astype(np.int32), shift.astype(np.int8))


@dataclass(frozen=True, eq=False, kw_only=True)
class Weighted(Operator):
    """With `add`, the result is rounded to int8 as usual, and then joined with `residual`.

    `dtype` is the result's. An int16 input or result has a zero point of 0. One that `wraps`
    may have sums that overflow 32 bits, as an imported layer's then do in its own runtime.
    If it `has_nibbles`, each weight is one of NIBBLES times NIBBLE_STEP, and is stored in 4 bits.
    """

    operands = ("input", "residual")
    independent = Independent.ENTRIES

    weights: Weights
    input_zero_point: int
    output_zero_point: int
    clamp: Clamp
    add: Add | None = None
    dtype: torch.dtype = torch.int8
    rounding: Rounding = Rounding.DOUBLE
    wraps: bool = False
    has_nibbles: bool = False

    @property
    def title(self) -> str:
        return f"{self.name}+add" if self.add else self.name

    @property
    def channels(self) -> int:
        return len(self.weights.matrix)

    @property
    def zero_points(self) -> tuple[int | None, ...]:
        if self.add:
            return self.input_zero_point, self.add.b.zero_point, self.add.output.zero_point
        return self.input_zero_point, None, self.output_zero_point

    def widths(self, x: Value) -> Widths:
        weights = torch.int8 if self.weights.matrix.itemsize == 1 else torch.int16
        return Widths(x.dtype, weights, self.dtype, self.rounding)

    def window(self, shape: tuple[int, ...]) -> Window:
        """Its geometry on an input whose last axes are `shape`."""
        raise NotImplementedError

    def sums(self, centred: Tensor) -> Tensor:
        """Of the products alone, from the input less its zero point."""
        raise NotImplementedError

    def macs(self, x: Value, residual: Value | None) -> int:
        return self.window(x.shape).pixels * self.weights.matrix.size

    def _check_arithmetic(self, x: Value) -> None:
        weights = self.weights
        require({x.dtype, self.dtype} <= set(INPUT_REACH), "it takes and gives int8 or int16")
        require(weights.matrix.dtype in (np.int8, np.int16), "its weights must be int8 or int16")
        require(int(weights.matrix.min()) >= LOWEST_WEIGHT[torch.int16], "a weight is -32768")
        for dtype, zero_point in (
            (x.dtype, self.input_zero_point),
            (self.dtype, self.output_zero_point),
        ):
            require(dtype == torch.int8 or zero_point == 0, "an int16 tensor has a zero point")
        limits = torch.iinfo(self.dtype)
        require(
            limits.min <= min(self.clamp) and max(self.clamp) <= limits.max,
            "it clamps outside its type",
        )
        fits = weights.largest_sum(x.dtype) <= self.rounding.value
        require(
            fits or (self.wraps and self.rounding is Rounding.DOUBLE), "its sums could overflow"
        )
        if self.rounding is Rounding.LONG:
            require(weights.shift.max() <= HIGHEST_LONG_SHIFT, "a scale is too large to round long")
        else:
            require(weights.bias.dtype == np.int32, "its bias must be int32")
        require(self.add is None or self.widths(x).are_plain, "an add fuses only into plain int8")

    def _check_nibbles(self, x: Value) -> None:
        steps, rest = np.divmod(self.weights.matrix, NIBBLE_STEP[x.dtype])
        fit = not rest.any() and NIBBLES[0] <= steps.min() and steps.max() <= NIBBLES[-1]
        require(fit and steps.dtype == np.int8, "its weights do not fit 4 bits")
        require(self.rounding is Rounding.DOUBLE, "4-bit weights need 32-bit sums")
        require(self.channels <= MOST_NIBBLE_CHANNELS, "it has too many channels for 4-bit weights")

    def result_types(self, x: Value, residual: Value | None) -> list[TensorType]:
        window = self.window(x.shape)
        require(x.shape[-1] % window.groups == self.channels % window.groups == 0, "uneven groups")
        self.weights.check(window.depth)
        self._check_arithmetic(x)
        if self.has_nibbles:
            self._check_nibbles(x)
        shape = window.output_shape if self.axes is Axes.NHWC else (x.shape[0], self.channels)
        result = TensorType(shape, self.dtype)
        require((residual and residual.type) == (self.add and result), "its residual must match")
        return [result]

    def to_output(self, sums: Tensor) -> Tensor:
        sums = sums + torch.from_numpy(self.weights.bias)
        scaled = self.weights.scaled(sums.int().long() if self.wraps else sums, self.rounding)
        return (scaled + self.output_zero_point).clamp(*self.clamp).to(self.dtype)

    def reference(self, x: Tensor, residual: Tensor) -> Tensor:
        result = self.to_output(self.sums(x.int() - self.input_zero_point))
        return self.add.reference(result, residual) if self.add else result

    @classmethod
    def drawn_wide(
        cls, draw: Draw, widths: Widths, x: Value, channels: int, depth: int, **geometry: Any
    ) -> Layer:
        """`x` gives only the input's shape."""
        if widths.output == torch.int8:
            zero_point = draw.zero_point()
            clamp = draw.clamp(zero_point)
        else:
            ends = tuple(sorted(draw.between(-32768, 32767) for _ in range(2)))
            zero_point, clamp = 0, draw.pick((-32768, 32767), (-32768, 32767), (0, 32767), ends)
        operator = cls(
            weights=Weights.drawn_wide(draw, widths, channels, depth),
            input_zero_point=draw.zero_point() if widths.input == torch.int8 else 0,
            output_zero_point=zero_point,
            clamp=clamp,
            dtype=widths.output,
            rounding=widths.rounding,
            **geometry,
        )
        return Layer.of(operator, Value(x.shape, widths.input))

    @classmethod
    def drawn(cls, draw: Draw, x: Value, channels: int, depth: int, **geometry: Any) -> Layer:
        if draw.if_extreme(0.2):
            return cls.drawn_wide(draw, Widths.drawn(draw), x, channels, depth, **geometry)
        matrix = draw.values(channels, depth).numpy()
        matrix = matrix if draw.if_extreme(0.2) else matrix.clip(-127)
        typical = 7000 * depth**0.5
        limit = INT32_MAX - 255 * 128 * depth if draw.if_extreme(0.05) else int(typical)
        bias = draw.random.randint(-limit, limit + 1, channels).astype(np.int32)
        zero_point = draw.zero_point()
        operator = cls(
            input_zero_point=draw.zero_point(),
            output_zero_point=zero_point,
            clamp=draw.clamp(zero_point),
            weights=Weights(matrix, bias, *draw.scales(channels, max(typical, limit))),
            **geometry,
        )
        layer = Layer.of(operator, x)
        if cls is DepthwiseConv2d or not draw.if_extreme(0.1):
            return layer
        return Layer.of(replace(operator, add=Add.drawn(draw)), x, Value(layer.output.shape))


def with_nibbles(layer: Layer) -> Layer:
    """A drawn layer with the top 4 bits of its weights, if it can have those."""
    op, step = layer.operator, NIBBLE_STEP[layer.input.dtype]
    assert isinstance(op, Weighted)
    if op.weights.matrix.dtype != np.int8 or op.rounding is Rounding.LONG:
        return layer
    # The sums and the bias shrink alike, and the shift makes up for it. Halving the bias leaves
    # room for the weights that grew.
    old, lost_bits = op.weights, 5 - step.bit_length()
    shift = (old.shift + lost_bits).clip(None, max(old.shift.max(), 0))
    weights = Weights(old.matrix // 16 * step, old.bias >> lost_bits + 1, old.multiplier, shift)
    narrowed = replace(op, weights=weights, has_nibbles=True)
    return Layer.of(narrowed, *layer.operands)


@dataclass(frozen=True, eq=False, kw_only=True)
class Convolution(Weighted):
    axes = Axes.NHWC

    sliding: Sliding

    def groups_of(self, input_channels: int) -> int:
        raise NotImplementedError

    def window(self, shape: tuple[int, ...]) -> Window:
        batch, height, width, channels = shape[-4:]
        y, x = self.sliding.axis(0, height), self.sliding.axis(1, width)
        return Window(batch, y, x, channels, self.channels, self.groups_of(channels))

    def transposed(self) -> Self:
        """The same, on an image whose rows and columns have changed places."""
        filters = self.weights.matrix.reshape(self.channels, *self.sliding.kernel, -1)
        matrix = filters.swapaxes(1, 2).reshape(self.channels, -1)
        weights = replace(self.weights, matrix=np.ascontiguousarray(matrix))
        return replace(self, sliding=self.sliding.transposed(), weights=weights)

    def sums(self, centred: Tensor) -> Tensor:
        window, sliding = self.window(tuple(centred.shape)), self.sliding
        (top, left), (bottom, right) = sliding.before, sliding.after
        # Both types hold every partial sum exactly, and float32 has the fast depthwise convolution.
        weight_reach = -int(np.iinfo(self.weights.matrix.dtype).min)
        is_small = window.depth * int(centred.abs().max()) * weight_reach < 1 << 24
        is_depthwise = window.groups == window.input_channels > 1
        dtype = torch.float32 if is_small and is_depthwise else torch.float64
        images = centred.flatten(0, 1).to(dtype).permute(0, 3, 1, 2)
        filters = torch.from_numpy(self.weights.matrix).to(dtype)
        sums = F.conv2d(
            F.pad(images, (left, right, top, bottom)),
            filters.reshape(self.channels, *sliding.kernel, -1).permute(0, 3, 1, 2),
            stride=sliding.stride,
            dilation=sliding.dilation,
            groups=window.groups,
        )
        return sums.permute(0, 2, 3, 1).long().reshape(-1, *window.output_shape)


@dataclass(frozen=True, eq=False, kw_only=True)
class Conv2d(Convolution):
    name = "conv2d"
    written_as = "`Conv1d`, `Conv2d`, `ConvTranspose1d`, `ConvTranspose2d`"
    notes = (
        "Any kernel, stride, dilation, groups and padding. Zero padding, batch normalisation and "
        "clamps fold in."
    )

    groups: int = 1

    def groups_of(self, input_channels: int) -> int:
        return self.groups

    @classmethod
    def example(cls, draw: Draw) -> Layer:
        (batch, height, width), sliding = draw.sliding()
        groups, taps = draw.pick(1, 1, 1, 1, 2, 3), prod(sliding.kernel)
        inputs = draw.size(40) if taps > 1 else draw.pick(draw.size(160), 16 * draw.between(1, 10))
        if taps > 1 and draw.if_extreme(0.1):
            inputs = 16 * draw.between(1, 2)
        if draw.if_extreme(0.1):  # a long row, as 1-D convolutions have
            width += draw.size(60)
        x = Value((batch, height, width, inputs * groups))
        channels = groups * draw.size(40)
        layer = cls.drawn(draw, x, channels, taps * inputs, sliding=sliding, groups=groups)
        return with_nibbles(layer) if draw.if_extreme(0.2) else layer


@dataclass(frozen=True, eq=False, kw_only=True)
class DepthwiseConv2d(Convolution):
    name = "depthwise_conv2d"
    written_as = (
        "A convolution with a group for each channel; `BatchNorm1d` or `BatchNorm2d` with no layer "
        "to fold into; per-channel constants"
    )
    notes = "A normalised channel's factor is exact."

    def groups_of(self, input_channels: int) -> int:
        require(self.add is None, "no add fuses into it")
        require(not self.has_nibbles, "its weights cannot be 4-bit")
        return input_channels

    @classmethod
    def example(cls, draw: Draw) -> Layer:
        size, sliding = draw.sliding()
        inputs = max(2, draw.pick(draw.size(70), 8 * draw.size(6)) + draw.pick(0, 0, 1))
        channels = inputs * draw.pick(1, 1, 1, 1, 2, 3)
        x = Value((*size, inputs))
        return cls.drawn(draw, x, channels, prod(sliding.kernel), sliding=sliding)


@dataclass(frozen=True, eq=False, kw_only=True)
class Linear(Weighted):
    name = "linear"
    axes = Axes.MATRIX
    written_as = "`Linear`, `matmul` with a constant"
    notes = "A flatten or permute before it reorders the weights, not the data."

    def window(self, shape: tuple[int, ...]) -> Window:
        return Window(1, Axis(shape[-2], shape[-2]), Axis(1, 1), shape[-1], self.channels)

    def sums(self, centred: Tensor) -> Tensor:
        return arithmetic.exact_matmul(centred, torch.from_numpy(self.weights.matrix).T)

    @classmethod
    def example(cls, draw: Draw) -> Layer:
        short, aligned = draw.size(300), 16 * draw.between(1, 10)
        depth = draw.pick(short, aligned, draw.pick(64, 128, draw.between(500, 1300)))
        x = Value((draw.pick(1, 1, draw.size(9)), depth))
        layer = cls.drawn(draw, x, draw.size(min(300, 40000 // depth)), depth)
        return with_nibbles(layer) if draw.if_extreme(0.2) else layer
