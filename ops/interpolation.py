"""Any function of an int16 tensor."""

from dataclasses import dataclass

import torch
from torch import Tensor

from cortex_m.ir import Independent, Layer, Operator, TensorType, Value, require
from cortex_m.ops.arithmetic import round_right
from cortex_m.ops.drawing import Draw
from cortex_m.ops.elementwise import draw_operands

SEGMENT_BITS = 14
MOST_PAGES = 1 << 12


def knot_fraction_bits(dtype: torch.dtype) -> int:
    """Knots fill 16 bits, whatever the result's type."""
    return 16 - 8 * dtype.itemsize


@dataclass(frozen=True, eq=False)
class Interpolate(Operator):
    """The inputs are cut into equal pages, and each page into as many equal segments as it needs.

    So a pole, a corner or a step takes room only in its own page, wherever that is. A page is
    its first knot << SEGMENT_BITS, plus its segments. A segment is the line between two `knots`.
    """

    name = "interpolate"
    independent = Independent.ELEMENTS

    pages: Tensor
    knots: Tensor
    dtype: torch.dtype

    @staticmethod
    def pages_of(segments: Tensor) -> Tensor:
        """Those where each starts at the last knot of the one before."""
        return ((segments.cumsum(0) - segments << SEGMENT_BITS) + segments).int()

    def _unpacked_pages(self) -> tuple[Tensor, Tensor]:
        return self.pages.long() >> SEGMENT_BITS, self.pages.long() % (1 << SEGMENT_BITS)

    def result_types(self, x: Value) -> list[TensorType]:
        first, segments = self._unpacked_pages()
        require(x.dtype == self.knots.dtype == torch.int16, "its input and knots must be int16")
        require(1 <= len(self.pages) <= MOST_PAGES, f"it must have 1 to {MOST_PAGES} pages")
        inside = (first >= 0) & (segments > 0) & (first + segments < len(self.knots))
        require(inside.all(), "a page leaves its knots")
        return [TensorType(x.shape, self.dtype)]

    def reference(self, x: Tensor) -> Tensor:
        (first, segments), knots = self._unpacked_pages(), self.knots.long()
        in_pages = (x.long() + 32768) * len(self.pages)
        page = in_pages >> 16
        in_segments = (in_pages & 0xFFFF) * segments[page]
        knot = first[page] + (in_segments >> 16)
        rise = (knots[knot + 1] - knots[knot]) * ((in_segments & 0xFFFF) >> 1)
        y = round_right(knots[knot] + round_right(rise, 15), knot_fraction_bits(self.dtype))
        return y.clamp(max=torch.iinfo(self.dtype).max).to(self.dtype)

    @classmethod
    def example(cls, draw: Draw) -> Layer:
        segments = torch.tensor([draw.size(40) for _ in range(draw.size(64))])
        segments[0] = draw.pick(1, 8192)
        knots = draw.values(int(segments.sum()) + 1, dtype=torch.int16)
        operator = cls(cls.pages_of(segments), knots, draw.pick(torch.int8, torch.int16))
        return Layer.of(operator, draw_operands(draw, torch.int16)[0])
