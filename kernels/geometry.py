"""The shape of a sliding-window layer."""

from dataclasses import dataclass

Pair = tuple[int, int]


def round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple


@dataclass(frozen=True)
class Axis:
    """`cm_axis`. A kernel of 0 is adaptive."""

    input: int
    output: int
    kernel: int = 1
    stride: int = 1
    dilation: int = 1
    padding: int = 0

    @classmethod
    def sliding(cls, size: int, kernel: int, stride: int, dilation: int, padding: Pair) -> "Axis":
        output = (size + sum(padding) - (kernel - 1) * dilation - 1) // stride + 1
        return cls(size, output, kernel, stride, dilation, padding[0])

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


@dataclass(frozen=True)
class Window:
    batch: int
    y: Axis
    x: Axis
    input_channels: int
    output_channels: int
    groups: int = 1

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
