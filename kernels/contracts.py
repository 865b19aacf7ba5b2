"""What a kernel that works by rows promises about the order of its reads and writes."""

from dataclasses import dataclass

from cortex_m.kernels.geometry import Window
from cortex_m.kernels.tiling import Tiling


@dataclass(frozen=True)
class Reading:
    """How one operand is read: each output pixel reads its window of it, and no other pixel.

    Output pixels are written in order, give or take a lookback L: by the time any byte of pixel p
    is written, the kernel is done reading for every pixel up to p - L. An operand that is
    `elementwise` may instead be the output itself. One that is not `ordered` has only that choice.
    If it is `channelwise`, the lookback within any one channel is 0.
    """

    window: Window
    elementwise: bool = False
    ordered: bool = True
    channelwise: bool = False


def lookback(window: Window, tiling: Tiling) -> int:
    """A tile is read whole before it is written, unless its channels take several passes."""
    if not tiling.fields:  # it goes pixel by pixel
        return 1
    return 0 if tiling.channels >= window.output_channels and tiling.one_group else tiling.pixels
