"""Cases for every kernel with 4-bit weights, whether or not the cost model would choose it."""

from collections import Counter
from dataclasses import replace

import torch

from cortex_m.ir import Layer, Value
from cortex_m.kernels.registry import candidates
from cortex_m.ops.convolution import Conv2d, Linear, Widths, with_nibbles
from cortex_m.ops.drawing import Draw
from cortex_m.ops.geometry import Sliding
from cortex_m.tests.layer_cases import case_of

_PADDED = Sliding((3, 3), before=(1, 1), after=(1, 1))


def _layers(draw):
    """One pixel and several, in each mix of widths, and after a ReLU."""
    for kind, shape, depth, geometry in (
        (Linear, (1, 77), 77, {}),
        (Linear, (5, 16), 16, {}),
        (Conv2d, (1, 3, 4, 6), 54, {"sliding": _PADDED}),
    ):
        for widths in (Widths(torch.int16), Widths(output=torch.int16)):
            yield kind.drawn_wide(draw, widths, Value(shape), 11, depth, **geometry)
        for channels, zero_point in ((11, 5), (9, -128), (27, -128)):
            layer = kind.drawn(draw, Value(shape), channels, depth, **geometry)
            yield Layer.of(replace(layer.operator, input_zero_point=zero_point), layer.input)


def nibble_cases(target):
    draw, cases, seen = Draw(0, extreme=False), [], Counter()
    for layer in map(with_nibbles, _layers(draw)):
        for call in candidates(layer, target):
            for tiling in (call.tilings[0], call.tilings[-1]):
                case = case_of(replace(call, tilings=[tiling]), draw)
                seen[key := frozenset(case.variants)] += 1
                cases += [case] * (seen[key] <= 2)
    return cases
