"""What the random layers seldom reach in the kernels of the M0+ and M3."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch

from cortex_m.ir import Layer, Value
from cortex_m.kernels import sources
from cortex_m.kernels.families.rescale import THUMB_RESCALES
from cortex_m.kernels.registry import candidates
from cortex_m.ops.convolution import Conv2d, DepthwiseConv2d, Linear, Weights
from cortex_m.ops.drawing import Draw
from cortex_m.ops.geometry import Sliding
from cortex_m.simulator.profile import worst_case_objects
from cortex_m.targets import TARGETS
from cortex_m.tests.layer_cases import assert_as_expected, case_of, run_on_board
from cortex_m.tests.support import kernel_archive

TARGET = TARGETS["cortex-m0plus"]


class Given(Draw):
    """Its layers' inputs are `fill(random values)`."""

    def __init__(self, seed, fill):
        super().__init__(seed)
        self.fill = fill

    def values(self, *shape, dtype=torch.int8):
        return self.fill(super().values(*shape, dtype=dtype))


def thumb_calls(layer):
    return [call for call in candidates(layer, TARGET) if call.kernel.startswith("thumb")]


def linear(matrix, bias, multiplier, shift, pixels=1, **zero_points):
    weights = Weights(
        np.asarray(matrix, np.int8),
        np.asarray(bias, np.int32),
        np.asarray(multiplier, np.int32),
        np.asarray(shift, np.int8),
    )
    operator = Linear(weights=weights, clamp=(-128, 127), **zero_points)
    return Layer.of(operator, Value((pixels, weights.matrix.shape[1])))


def sparse_cases():
    draw = Draw(0)
    for seed in range(90):
        kind, stride = draw.pick(Conv2d, DepthwiseConv2d), draw.pick(1, 2)
        before, after = ((draw.pick(0, 1), draw.pick(0, 1)) for _ in range(2))
        sliding = Sliding((3, 3), (draw.between(1, 3), stride), (1, 1), before, after)
        size = (draw.between(3 - a - b, 7) for a, b in zip(before, after, strict=True))
        x = Value((draw.pick(1, 2), *size, draw.between(2, 6)))
        shape = (draw.between(1, 40), 9 * x.shape[-1]) if kind is Conv2d else (x.shape[-1], 9)
        layer = kind.drawn(draw, x, *shape, sliding=sliding)
        if layer.operator.widths(layer.input).are_plain:
            layer = Layer.of(replace(layer.operator, input_zero_point=-128), *layer.inputs)
            least = draw.pick(-64, 0, 120, 128)
            sparse = Given(seed, lambda x, least=least: torch.where(x.int() < least, -128, x))
            yield from (case_of(call, sparse) for call in thumb_calls(layer))


def limit_layer(depth, zero_point, signs):
    """Its biases cancel the largest sums, so that the outputs show their lowest bits."""
    matrix = np.repeat(127 * signs[:, None], depth, axis=1)
    largest = (255 if zero_point == -128 else -128 - zero_point) * matrix.sum(1)
    bias = np.arange(len(signs)) - largest
    return linear(matrix, bias, [2**31 - 1], [-1], input_zero_point=zero_point, output_zero_point=0)


def limit_cases():
    """Every mix of signs in a word, with sums just within 24 bits."""
    signs = np.array([[1 - 2 * (word >> lane & 1) for lane in range(4)] for word in range(16)])
    for depth, zero_point, value in ((259, -128, 127), (516, 0, -128)):
        (call,) = thumb_calls(limit_layer(depth, zero_point, signs.ravel()))
        constant = Given(0, lambda x, value=value: torch.full_like(x, value))
        for tiling in (call.tilings[0], call.tilings[-1]):
            yield case_of(replace(call, tilings=[tiling]), constant, whole=True)


def rounding_cases():
    """Runs of 256 sums across the ties of both roundings, on either side of 0 and of 2^16."""
    random = np.random.RandomState(0)
    ramp = Given(0, lambda x: torch.arange(-128, 128, dtype=x.dtype).reshape(x.shape))
    for zero_point in (-128, 0, 100):
        shift = np.repeat(np.arange(-16, 0), 6)
        halves = [2**30, 3 * 2**29, 2**31 - 1, 2**30 + 2**16]
        multiplier = np.where(random.rand(96) < 0.7, random.choice(halves, 96), 0)
        multiplier += (multiplier == 0) * random.randint(2**30, 2**31, 96)
        tie = (random.randint(-140, 260, 96) + 0.5) * 2.0 ** (31 - shift) / multiplier
        ends = np.tile([0, 2**16, -(2**16), 2**31 - 256, 256 - 2**31, 0], 16)
        for bias in (tie.round(), ends):
            zero_points = {"input_zero_point": 0, "output_zero_point": zero_point}
            layer = linear(np.ones((96, 1)), bias, multiplier, shift, 256, **zero_points)
            yield from (case_of(call, ramp, whole=True) for call in thumb_calls(layer))


@cache
def cases():
    return [*sparse_cases(), *limit_cases(), *rounding_cases()]


@pytest.mark.parametrize("is_worst_case", [False, True])
def test_on_qemu(is_worst_case, tmp_path):
    assert {name for case in cases() for name in case.variants} >= {
        *(f"cm_thumb_gemm{suffix}" for suffix in ("", "_skipping", "_listing")),
        *(f"cm_thumb_3x3_s{stride}_skipping" for stride in (1, 2)),
        *(routine.name for routine in THUMB_RESCALES.values()),
    }
    slowest = worst_case_objects(TARGET, sources.ROOT.glob("*/*"), tmp_path) * is_worst_case
    kernels = [*slowest, kernel_archive(TARGET.name)]
    assert_as_expected(cases(), run_on_board(cases(), TARGET, kernels, tmp_path))


def test_sums_beyond_24_bits_go_to_another_kernel():
    assert not thumb_calls(limit_layer(517, 0, np.ones(8, int)))
    (call,) = thumb_calls(limit_layer(260, -128, np.ones(8, int)))
    assert call.kernel == "thumb_gemm"
