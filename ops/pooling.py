"""Pooling, reduction and resizing."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from cortex_m.ir import Axes, Independent, Layer, Operator, ScaleRule, TensorType, Value, require
from cortex_m.ops import arithmetic
from cortex_m.ops.arithmetic import Scaling
from cortex_m.ops.drawing import Draw
from cortex_m.ops.elementwise import require_centred
from cortex_m.ops.geometry import Axis, Pair, Sliding, Window

RESIZE_BITS = {torch.int8: 11, torch.int16: 15}
LONGEST_SUM = (1 << 23) - 1
LARGEST_WIDE_AVERAGE = 32000  # its sum, with half of any divisor, stays below 2^30
SUM_BLOCK = 1 << 15
LONGEST_ARGMAX = 1 << 15


@dataclass(frozen=True)
class Pool(Operator):
    """A kernel size of 0 makes that axis adaptive."""

    axes = Axes.NHWC
    independent = Independent.ENTRIES
    scale_rule = ScaleRule.SHARED

    sliding: Sliding
    output_size: Pair

    def window(self, shape: tuple[int, ...]) -> Window:
        batch, *sizes, channels = shape[-4:]
        y, x = (self.sliding.axis(i, sizes[i], self.output_size[i]) for i in (0, 1))
        return Window(batch, y, x, channels, channels)

    def result_types(self, x: Value) -> list[TensorType]:
        window = self.window(x.shape)
        for axis in (window.y, window.x):
            meets_input = all(map(axis.taps_inside, range(axis.output)))
            require(meets_input, "one of its windows holds only padding")
        return [TensorType(window.output_shape, x.dtype)]

    def transposed(self) -> Self:
        """The same, on an image whose rows and columns have changed places."""
        height, width = self.output_size
        return replace(self, sliding=self.sliding.transposed(), output_size=(width, height))

    def _pooled(self, images: Tensor, reduce: Callable[..., Tensor]) -> Tensor:
        window = self.window(tuple(images.shape))
        for dim, axis in ((2, window.y), (3, window.x)):
            taps = (torch.tensor(axis.taps_inside(output)) for output in range(axis.output))
            images = torch.stack([reduce(images.index_select(dim, i), dim) for i in taps], dim)
        return images

    @staticmethod
    def drawn(draw: Draw) -> tuple[Value, Sliding, Pair]:
        size, drawn = draw.sliding()
        x = Value((*size, draw.size(70)), draw.element_type())
        if draw.if_extreme(0.2):
            return x, Sliding(kernel=(0, 0)), (draw.size(5), draw.size(5))
        top, left = (min(drawn.before[i], drawn.kernel[i] // 2) for i in (0, 1))
        sliding = replace(drawn, dilation=(1, 1), before=(top, left), after=(top, left))
        height, width = (max(sliding.axis(i, size[1 + i]).output, 1) for i in (0, 1))
        return x, sliding, (height, width)


@dataclass(frozen=True)
class MaxPool2d(Pool):
    name = "max_pool2d"
    written_as = (
        "`MaxPool1d`, `MaxPool2d`, `AdaptiveMaxPool1d`, `AdaptiveMaxPool2d`; `max`, `amax`, "
        "`min` and `amin` over any axes"
    )
    notes = "With `ceil_mode` and dilation; without `return_indices`."

    def reference(self, x: Tensor) -> Tensor:
        return self._pooled(x, torch.amax)

    @classmethod
    def example(cls, draw: Draw) -> Layer:
        x, sliding, output_size = cls.drawn(draw)
        return Layer.of(cls(sliding, output_size), x)


@dataclass(frozen=True)
class AvgPool2d(Pool):
    """The sum is divided by `divisor`, or if that is 0, by the window's elements."""

    name = "avg_pool2d"
    written_as = "`AvgPool1d`, `AvgPool2d`, `AdaptiveAvgPool1d`, `AdaptiveAvgPool2d`"
    notes = (
        "With `ceil_mode`, `count_include_pad` and `divisor_override`. Adaptive pooling to one "
        f"element is a mean. In int16 a window holds up to {LARGEST_WIDE_AVERAGE:,} elements."
    )

    zero_point: int
    counts_padding: bool = False
    divisor: int = 0

    @property
    def zero_points(self) -> tuple[int | None, ...]:
        return self.zero_point, self.zero_point

    def result_types(self, x: Value) -> list[TensorType]:
        require_centred(x, self.zero_point)
        window = self.window(x.shape)
        tall, wide = (a.kernel or a.input // a.output + 2 for a in (window.y, window.x))
        require(
            x.dtype == torch.int8 or tall * wide <= LARGEST_WIDE_AVERAGE,
            f"in int16 a window holds at most {LARGEST_WIDE_AVERAGE:,} elements; pool in two steps",
        )
        return super().result_types(x)

    def _counts(self, axis: Axis, padding_after: int) -> Tensor:
        if not self.counts_padding or axis.kernel == 0:
            return torch.tensor([len(axis.taps_inside(output)) for output in range(axis.output)])
        starts = torch.arange(axis.output) * axis.stride - axis.padding
        return (axis.input + padding_after - starts).clamp(max=axis.kernel)

    def reference(self, x: Tensor) -> Tensor:
        window, (bottom, right) = self.window(tuple(x.shape)), self.sliding.after
        counts = torch.outer(self._counts(window.y, bottom), self._counts(window.x, right))
        divisor = self.divisor or counts[..., None]
        sums = self._pooled(x.long() - self.zero_point, torch.sum) + divisor * self.zero_point
        means = (sums.abs() + divisor // 2) // divisor * sums.sign()
        return means.clamp(torch.iinfo(x.dtype).min, torch.iinfo(x.dtype).max).to(x.dtype)

    @classmethod
    def example(cls, draw: Draw) -> Layer:
        x, sliding, output_size = cls.drawn(draw)
        divisor = draw.pick(0, 0, 0, draw.size(9))
        zero_point = draw.zero_point_of(x.dtype)
        return Layer.of(cls(sliding, output_size, zero_point, draw.sometimes(0.5), divisor), x)


def _draw_reduced(draw: Draw) -> Value:
    return Value((draw.size(3), draw.size(300), draw.size(40)), draw.element_type())


@dataclass(frozen=True)
class Sum(Operator):
    """Along the middle axis of [outer, count, inner]. A mean is a sum with a smaller scale.

    An int16 input is summed in blocks of SUM_BLOCK, and each block's sum loses `dropped_bits`.
    """

    name = "sum"
    independent = Independent.ENTRIES
    axes = Axes.THREE
    written_as = "`mean`, `sum`"
    notes = "Over any axes."

    input_zero_point: int
    output: Scaling
    dtype: torch.dtype = torch.int8
    dropped_bits: int = 0

    @staticmethod
    def bits_to_drop(x: Value) -> int:
        """The fewest that keep the whole sum within 2^30."""
        return ((x.shape[1] - 1) // SUM_BLOCK).bit_length() if x.dtype == torch.int16 else 0

    @property
    def zero_points(self) -> tuple[int | None, ...]:
        return self.input_zero_point, self.output.zero_point

    def result_types(self, x: Value) -> list[TensorType]:
        outer, count, inner = x.shape
        require(count <= LONGEST_SUM, f"it sums over {LONGEST_SUM:,} elements; reduce in two steps")
        require_centred(x, self.input_zero_point)
        require(self.dropped_bits >= self.bits_to_drop(x), "its sum could overflow")
        require(x.dtype == torch.int16 or not self.dropped_bits, "a sum of int8 drops no bits")
        return [TensorType((outer, inner), self.dtype)]

    def reference(self, x: Tensor) -> Tensor:
        blocks = (x.long() - self.input_zero_point).split(SUM_BLOCK, 2)
        sums = [arithmetic.round_right(block.sum(2), self.dropped_bits) for block in blocks]
        return self.output.apply(torch.stack(sums).sum(0), self.dtype)

    @classmethod
    def example(cls, draw: Draw) -> Layer:
        x, dtype = _draw_reduced(draw), draw.element_type()
        zero_point, is_wide = draw.zero_point_of(x.dtype), x.dtype == torch.int16
        output = draw.scaling_to(dtype, (23000 if is_wide else 90) * x.shape[1])
        return Layer.of(cls(zero_point, output, dtype, draw.pick(0, 0, 3) if is_wide else 0), x)


@dataclass(frozen=True)
class Argmax(Operator):
    """Along the middle axis of [outer, count, inner]."""

    name = "argmax"
    independent = Independent.ENTRIES
    axes = Axes.THREE
    scale_rule = ScaleRule.INDEX
    written_as = "`argmax`, `argmin`"
    notes = "As an output of the model, in int16. Of equal values the first wins."

    def result_types(self, x: Value) -> list[TensorType]:
        outer, count, inner = x.shape
        require(count <= LONGEST_ARGMAX, f"its axis is longer than {LONGEST_ARGMAX}")
        return [TensorType((outer, inner), torch.int16)]

    def reference(self, x: Tensor) -> Tensor:
        return x.argmax(2).to(torch.int16)

    @classmethod
    def example(cls, draw: Draw) -> Layer:
        return Layer.of(cls(), _draw_reduced(draw))


@dataclass(frozen=True, eq=False)
class ResizeBilinear(Operator):
    """A tap is (first input, second input, weight of the second in its type's RESIZE_BITS).

    Ties round up, or in int8 with `ties_away`, away from zero.
    """

    name = "resize_bilinear"
    independent = Independent.ENTRIES
    axes = Axes.NHWC
    scale_rule = ScaleRule.SHARED
    written_as = "Linear and bilinear `Upsample` and `interpolate`"
    notes = "To any size, with or without `align_corners`."

    row_taps: Tensor
    column_taps: Tensor
    ties_away: bool = False

    def result_types(self, x: Value) -> list[TensorType]:
        batch, height, width, channels = x.shape
        for taps, size in ((self.row_taps, height), (self.column_taps, width)):
            require(taps.min() >= 0 and taps[:, :2].max() < size, "a tap leaves the input")
        require(x.dtype == torch.int8 or not self.ties_away, "in int16 its ties round up")
        return [TensorType((batch, len(self.row_taps), len(self.column_taps), channels), x.dtype)]

    def reference(self, x: Tensor) -> Tensor:
        images, bits = x.long(), RESIZE_BITS[x.dtype]
        for dim, taps in ((3, self.column_taps.long()), (2, self.row_taps.long())):
            weight = taps[:, 2].reshape(-1, *[1] * (4 - dim))
            first, second = (images.index_select(dim, taps[:, i]) for i in (0, 1))
            images = first * ((1 << bits) - weight) + second * weight
        if x.dtype == torch.int16:  # its kernel has 32 bits, and so rounds twice
            return arithmetic.round_right(arithmetic.round_right(images, bits), bits).to(x.dtype)
        rounded = arithmetic.shift_right if self.ties_away else arithmetic.round_right
        return rounded(images, 2 * bits).to(x.dtype)

    @classmethod
    def example(cls, draw: Draw) -> Layer:
        x = Value((draw.size(2), draw.size(6), draw.size(6), draw.size(20)), draw.element_type())

        def taps(size: int) -> Tensor:
            ends = [size, size, (1 << RESIZE_BITS[x.dtype]) + 1]
            return torch.from_numpy(draw.random.randint(0, ends, (draw.size(9), 3))).int()

        rows, columns = taps(x.shape[1]), taps(x.shape[2])
        if len(columns) % 2:  # in order, as when a picture is enlarged
            columns = columns.repeat(3, 1)
            columns[:, 0] = (torch.arange(len(columns)) * 2 // 5).clamp(max=x.shape[2] - 1)
            columns[:, 1] = (columns[:, 0] + 1).clamp(max=x.shape[2] - 1)
        if ties_away := x.dtype == torch.int8 and draw.if_extreme(0.5):
            rows[:, 2], columns[:, 2] = rows[:, 2] & ~511, columns[:, 2] & ~511  # to make ties
        return Layer.of(cls(rows, columns, ties_away), x)
