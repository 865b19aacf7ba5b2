"""The scratch that CMSIS-NN asks for.

The sizes cover those of its `*_get_buffer_size` functions from version 7.0.0, whichever compiler
built it. forward_cmsis_nn.c calls those to check.
"""

from cortex_m.ops.geometry import Window, round_up

_DEPTHWISE_BLOCK = 124


def _convolution_bytes(window: Window, isa: str) -> int:
    is_pointwise = window.groups == 1 and all(
        (axis.kernel, axis.dilation, axis.padding) == (1, 1, 0) for axis in (window.y, window.x)
    )
    if not is_pointwise:
        return 4 * round_up(window.taps * window.input_channels, 16 if isa == "helium" else 4)
    # Built by Arm Compiler 6, it widens two pixels at a time.
    widens = isa == "dsp" and window.y.stride == window.x.stride == 1
    return 4 * window.input_channels * widens


def _depthwise_bytes(window: Window, isa: str) -> int:
    per_tap = {"helium": 4 * _DEPTHWISE_BLOCK, "dsp": 2 * window.input_channels, "portable": 0}
    usual = per_tap[isa] * window.taps
    if isa == "helium" and window.input_channels == 1:
        # It may run as a convolution, on a transposed copy of the weights.
        return max(usual, _convolution_bytes(window, isa) + window.taps * window.output_channels)
    return usual


def scratch_bytes(operator: str, window: Window, isa: str) -> int:
    if operator == "avg_pool2d":
        return 4 * window.input_channels * (isa == "dsp")
    if operator == "depthwise_conv2d":
        return round_up(_depthwise_bytes(window, isa), 4)
    return _convolution_bytes(window, isa) if operator == "conv2d" else 0
