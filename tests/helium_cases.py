"""Cases for Helium's own kernels, whether or not the cost model would choose them."""

from collections import Counter
from functools import cache

from cortex_m.ir import Value
from cortex_m.kernels.registry import candidates
from cortex_m.kernels.sources import routines_in
from cortex_m.ops.convolution import Conv2d, DepthwiseConv2d, Linear
from cortex_m.ops.drawing import Draw
from cortex_m.ops.elementwise import Mul
from cortex_m.ops.geometry import Sliding
from cortex_m.ops.normalization import LayerNorm, Softmax
from cortex_m.ops.pooling import AvgPool2d, MaxPool2d, ResizeBilinear
from cortex_m.ops.sequence import Gru, Lstm, Matmul
from cortex_m.targets import TARGETS
from cortex_m.tests.layer_cases import case_of

HELIUM_FUNCTIONS = {
    f"cm_{name}"
    for name in (
        *("conv2d_pipelined", "depthwise_squares", "depthwise_planes", "matmul_pipelined"),
        *("lstm_packed", "gru_packed", "helium_softmax"),
        "linear_units",
        *("helium_layer_norm", "helium_resize_bilinear", "helium_resize_bilinear_ties_away"),
    )
}
_KINDS = [Conv2d, Conv2d, DepthwiseConv2d, DepthwiseConv2d, Linear, Matmul, Lstm, Gru]
_KINDS += [Mul, MaxPool2d, AvgPool2d, Softmax, LayerNorm, ResizeBilinear]
_CASES_A_VARIANT = 5


class _Sized(Draw):
    """Makes a recurrent layer's example take these units, batches, steps and features, in int8."""

    def __init__(self, draw, *sizes):
        super().__init__(draw.between(0, 1 << 30), extreme=False)
        self._sizes = iter(sizes)

    def size(self, most):
        return next(self._sizes)


def _rare_layers(draw):
    """Depths that the operators' examples seldom draw."""
    for units, features in ((30, 64), (64, 17), (41, 70)):
        yield draw.pick(Lstm, Gru).example(_Sized(draw, units, 1, 2, features))
    for depth in (50, 64, 113, 128):
        yield Linear.drawn(draw, Value((1, depth)), draw.size(20), depth)
    yield Conv2d.drawn(draw, Value((1, 3, 2, 7)), draw.size(20), 42, sliding=Sliding((3, 2)))
    for depth in (32, 48, 80, 96, 128, 144, 256, 288):
        yield Linear.drawn(draw, Value((draw.between(2, 7), depth)), draw.size(20), depth)
    for kernel in ((7, 7), (6, 7), (1, 33), (50, 1)):
        before = tuple(size // 2 for size in kernel)
        x = Value((1, 5, 1 if kernel[1] == 1 else 6, draw.between(2, 20)))
        sliding = Sliding(kernel, before=before, after=before)
        yield DepthwiseConv2d.drawn(draw, x, x.shape[-1], kernel[0] * kernel[1], sliding=sliding)


def _variants(call):
    return {call.function, *routines_in(call.describe({}, call.tilings[-1]))}


@cache
def helium_cases():
    draw, target = Draw(0), TARGETS["cortex-m55"]
    layers = [kind.example(draw) for kind in _KINDS * 40]
    layers += [layer for _ in range(3) for layer in _rare_layers(draw)]
    cases, seen = [], Counter()
    for call in (call for layer in layers for call in candidates(layer, target)):
        is_own = call.function.name in HELIUM_FUNCTIONS
        if min(seen[x] for x in _variants(call)) < (_CASES_A_VARIANT if is_own else 1):
            seen.update(_variants(call))
            cases.append(case_of(call, draw))
    return [case for case in cases if all(len(data) <= 1 << 16 for data, _ in case.buffers)]
