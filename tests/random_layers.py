"""Single layers, from the examples that each operator's description draws."""

from cortex_m.ir import OPERATORS, Layer
from cortex_m.kernels import families  # noqa: F401 - importing registers the kernels
from cortex_m.kernels.registry import KERNELS
from cortex_m.ops.convolution import Conv2d, DepthwiseConv2d, Linear
from cortex_m.ops.elementwise import Add, Mul
from cortex_m.ops.normalization import Softmax
from cortex_m.ops.pooling import AvgPool2d, MaxPool2d, Pool

WITH_KERNELS = [
    kind for kind in OPERATORS.values() if any(issubclass(kind, k.covers) for k in KERNELS)
]
_WEIGHTED = [*[Conv2d, DepthwiseConv2d] * 3, Linear, Linear]


def any_layer(draw):
    """Half are weighted layers, which have the most variants."""
    return draw.pick(*(_WEIGHTED if draw.sometimes(0.5) else WITH_KERNELS)).example(draw)


def _plain_pool(draw):
    x, sliding, output_size = Pool.drawn(draw)
    if draw.sometimes(0.5):
        return Layer.of(MaxPool2d(sliding, output_size), x)
    draw.pick(0, 0, 0, draw.size(9))  # the recorded layers drew a divisor, and did not use it
    return Layer.of(AvgPool2d(sliding, output_size, draw.zero_point()), x)


def layer_in_cmsis_nn(draw):
    kind = draw.pick(*_WEIGHTED, Pool, Pool, Add, Mul, Softmax)
    return _plain_pool(draw) if kind is Pool else kind.example(draw)
