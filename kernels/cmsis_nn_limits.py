"""The scratch that CMSIS-NN asks for.

The sizes are those of its `*_get_buffer_size` functions, which forward_cmsis_nn.c calls to check.
"""

from cortex_m.ops.geometry import Window, round_up

_DEPTHWISE_BLOCK = 124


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
