"""Single layers, from the examples that each operator's description draws."""

from dataclasses import replace
from itertools import product

import torch

from cortex_m.ir import OPERATORS, Layer, Value
from cortex_m.kernels import families  # noqa: F401 - importing registers the kernels
from cortex_m.kernels.registry import KERNELS
from cortex_m.ops.arithmetic import Rounding
from cortex_m.ops.convolution import Conv2d, DepthwiseConv2d, Linear, Widths
from cortex_m.ops.elementwise import Add, Mul
from cortex_m.ops.geometry import Sliding
from cortex_m.ops.normalization import Softmax
from cortex_m.ops.pooling import AvgPool2d, MaxPool2d, Pool

WITH_KERNELS = [
    kind for kind in OPERATORS.values() if any(issubclass(kind, k.covers) for k in KERNELS)
]
_WEIGHTED = [*[Conv2d, DepthwiseConv2d] * 3, Linear, Linear]


def any_layer(draw):
    """Half are weighted layers, which have the most variants."""
    return draw.pick(*(_WEIGHTED if draw.sometimes(0.5) else WITH_KERNELS)).example(draw)


def wide_layers(draw):
    """One for each 16-bit micro-kernel, since chance alone can miss the rarer ones."""
    padded = Sliding((3, 3), before=(1, 1), after=(1, 1))
    for weights, rounding in product((torch.int8, torch.int16), Rounding):
        widths = Widths(torch.int16, weights, draw.pick(torch.int8, torch.int16), rounding)
        for shape in ((1, 37), (6, 13), (6, 32), (6, 60), (6, 37)):
            yield Linear.drawn_wide(draw, widths, Value(shape), 9, shape[-1])
        yield Conv2d.drawn_wide(draw, widths, Value((1, 2, 16, 16)), 9, 9 * 16, sliding=padded)
        for stride in (1, 2, 3):
            sliding = replace(padded, stride=(stride, stride))
            x = Value((1, 3, 7, 11))
            yield DepthwiseConv2d.drawn_wide(draw, widths, x, 11, 9, sliding=sliding)


def mixed_layers(draw):
    """A small one of each operator without weights, in each mix of types that it draws."""
    found = {}
    for kind in WITH_KERNELS:
        for _ in range(0 if kind in _WEIGHTED else 60):
            layer = kind.example(draw)
            if all(value.count < 2000 for value in layer.inputs):
                found.setdefault(
                    (kind, *(x.dtype for x in (*layer.inputs[:2], layer.output))), layer
                )
    return [layer for key, layer in found.items() if torch.int16 in key]


def _plain_pool(draw):
    x, sliding, output_size = Pool.drawn(draw)
    if draw.sometimes(0.5):
        return Layer.of(MaxPool2d(sliding, output_size), x)
    draw.pick(0, 0, 0, draw.size(9))  # the recorded layers drew a divisor, and did not use it
    return Layer.of(AvgPool2d(sliding, output_size, draw.zero_point()), x)


def layer_in_cmsis_nn(draw):
    kind = draw.pick(*_WEIGHTED, Pool, Pool, Add, Mul, Softmax)
    return _plain_pool(draw) if kind is Pool else kind.example(draw)
