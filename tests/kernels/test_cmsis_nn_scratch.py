"""The sizes are those that CMSIS-NN 7.0.0's own functions give, for its hungriest compiler."""

import pytest

from cortex_m.kernels.cmsis_nn_limits import scratch_bytes
from cortex_m.ops.geometry import Axis, Window


@pytest.mark.parametrize(
    ("operator", "axis", "channels", "isa", "expected"),
    [
        ("conv2d", Axis(5, 5, dilation=2), (7, 9), "helium", 64),
        ("conv2d", Axis(5, 5, dilation=2), (7, 9), "portable", 32),
        ("conv2d", Axis(5, 5), (7, 9), "dsp", 28),
        ("conv2d", Axis(5, 3, stride=2), (7, 9), "dsp", 0),
        ("conv2d", Axis(5, 5), (7, 9), "helium", 0),
        ("depthwise_conv2d", Axis(5, 3, kernel=3), (1, 600), "helium", 5464),
    ],
)
def test_scratch(operator, axis, channels, isa, expected):
    assert scratch_bytes(operator, Window(1, axis, axis, *channels), isa) == expected
