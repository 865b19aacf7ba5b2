"""What CMSIS-NN computes, and the scratch that it asks for.

The sizes are those of its `*_get_buffer_size` functions, which forward_cmsis_nn.c calls to check.
"""

from cortex_m.ops.convolution import Weights
from cortex_m.ops.geometry import Axis, Window, round_up

# With longer rows of equal values, its last shift passes 31 bits.
LONGEST_SOFTMAX = 511
_LARGEST_DIMENSION = (1 << 15) - 1
_DEPTHWISE_BLOCK = 124


def _padding_after(axis: Axis) -> int:
    return (axis.output - 1) * axis.stride + axis.span - axis.padding - axis.input


def _is_ordinary(window: Window) -> bool:
    """Whether its sizes fit 16 bits, and every window meets the input."""
    sizes = (window.y.input, window.x.input, window.depth, window.output_channels)
    return max(sizes) <= _LARGEST_DIMENSION and all(
        max(axis.padding, _padding_after(axis)) < axis.span for axis in (window.y, window.x)
    )


def _takes_one_row_path(window: Window) -> bool:
    one_row = (window.y.input, window.y.kernel, window.x.dilation, window.groups) == (1, 1, 1, 1)
    return one_row and window.x.kernel > 1 and window.x.stride * window.input_channels % 4 == 0


def computes(operator: str, window: Window, weights: Weights) -> bool:
    if (
        not _is_ordinary(window)
        or weights.largest_sum() << max(int(weights.shift.max()), 0) >= 1 << 30
    ):
        return False
    x = window.x
    if operator == "depthwise_conv2d":  # its 3x3 path pads by at most one element
        return (window.y.kernel, x.kernel) != (3, 3) or all(
            _padding_after(axis) <= 1 < axis.input for axis in (window.y, x)
        )
    if _takes_one_row_path(window):  # which assumes equal padding, that the stride divides
        return _padding_after(x) == x.padding and x.padding % x.stride == 0 and x.input >= x.span
    return True


def pools(window: Window) -> bool:
    plain = all(axis.kernel > 0 and axis.dilation == 1 for axis in (window.y, window.x))
    return plain and _is_ordinary(window)


def scratch_bytes(operator: str, window: Window, isa: str) -> int:
    channels = window.input_channels
    if operator == "avg_pool2d":
        return 4 * channels * (isa == "dsp")
    if operator == "depthwise_conv2d":
        per_tap = {"helium": 4 * _DEPTHWISE_BLOCK, "dsp": 2 * channels, "portable": 0}
        return per_tap[isa] * window.taps
    if operator != "conv2d" or (window.taps == 1 and window.groups == 1):
        return 0
    return 4 * round_up(window.taps * channels, 16 if isa == "helium" else 4)
