"""The shape of a sliding-window layer."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass
from math import prod

Pair = tuple[int, int]


def round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple


@dataclass(frozen=True)
class Axis:
    """How a window slides along one axis. A kernel of 0 is adaptive."""

    input: int
    output: int
    kernel: int = 1
    stride: int = 1
    dilation: int = 1
    padding: int = 0

    @property
    def span(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    @property
    def is_identity(self) -> bool:
        return (self.kernel, self.padding, self.output) == (1, 0, self.input) and (
            self.stride == 1 or self.input == 1
        )

    def reads(self, output: int) -> Pair:
        """The half-open range of inputs that holds every tap of one output."""
        if self.kernel == 0:
            return output * self.input // self.output, -(-(output + 1) * self.input // self.output)
        start = output * self.stride - self.padding
        return min(max(start, 0), self.input), min(max(start + self.span, 0), self.input)

    def taps_inside(self, output: int) -> list[int]:
        """The inputs that one output reads."""
        if self.kernel == 0:
            return list(range(*self.reads(output)))
        start = output * self.stride - self.padding
        return [i for i in range(start, start + self.span, self.dilation) if 0 <= i < self.input]


@dataclass(frozen=True)
class Sliding:
    """A window's attributes, each as (y, x). `before` and `after` are the padding."""

    kernel: Pair = (1, 1)
    stride: Pair = (1, 1)
    dilation: Pair = (1, 1)
    before: Pair = (0, 0)
    after: Pair = (0, 0)

    def transposed(self) -> "Sliding":
        return Sliding(*((x, y) for y, x in astuple(self)))

    def axis(self, which: int, size: int, output: int | None = None) -> Axis:
        """By default it has as many outputs as fit."""
        kernel, stride, dilation = self.kernel[which], self.stride[which], self.dilation[which]
        if output is None:
            padded = self.before[which] + size + self.after[which]
            output = (padded - (kernel - 1) * dilation - 1) // stride + 1
        return Axis(size, output, kernel, stride, dilation, self.before[which])


@dataclass(frozen=True)
class Window:
    batch: int
    y: Axis
    x: Axis
    input_channels: int
    output_channels: int
    groups: int = 1

    @classmethod
    def of_pixels(cls, shape: Sequence[int]) -> "Window":
        """A tensor of any rank as rows of pixels, each its own window."""
        if len(shape) < 3:  # a matrix is an image one pixel wide
            shape = (*shape[:-1], 1, *(shape[-1:] or [1]))
        *outer, width, channels = shape
        return cls(1, Axis(prod(outer), prod(outer)), Axis(width, width), channels, channels)

    @property
    def output_shape(self) -> tuple[int, int, int, int]:
        return self.batch, self.y.output, self.x.output, self.output_channels

    @property
    def pixels(self) -> int:
        return self.batch * self.y.output * self.x.output

    @property
    def taps(self) -> int:
        return self.y.kernel * self.x.kernel

    @property
    def depth(self) -> int:
        """Products per output."""
        return self.taps * self.input_channels // self.groups

    @property
    def is_pointwise(self) -> bool:
        return self.y.is_identity and self.x.is_identity

    def rows_read(self, row: int) -> Pair:
        """The input rows that one output row reads, both counted through the batch."""
        image, y = divmod(row, self.y.output)
        first, end = self.y.reads(y)
        return image * self.y.input + first, image * self.y.input + end
