"""Depthwise layers whose window is their whole input, which random layers seldom are."""

from cortex_m.ir import Value
from cortex_m.kernels.families.depthwise_pixel import DEPTHWISE_PIXEL
from cortex_m.kernels.registry import candidates
from cortex_m.ops.convolution import DepthwiseConv2d
from cortex_m.ops.drawing import Draw
from cortex_m.ops.geometry import Sliding
from cortex_m.tests.layer_cases import case_of


def one_pixel_cases(target):
    draw, cases = Draw(0), []
    for _ in range(16):
        tall, wide, channels = draw.size(15), draw.pick(1, 1, draw.size(5)), 8 * draw.size(20)
        x, sliding = Value((1, tall, wide, channels)), Sliding((tall, wide))
        layer = DepthwiseConv2d.drawn(draw, x, channels, tall * wide, sliding=sliding)
        calls = [call for call in candidates(layer, target) if call.function is DEPTHWISE_PIXEL]
        cases += [case_of(call, draw) for call in calls]
    return cases
