"""Convolutions and linear layers at 16 bits, from graphs that arrive quantised."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

import cortex_m
from cortex_m.frontends.values import Constant
from cortex_m.frontends.weights import integer_weights
from cortex_m.ir import InvalidGraph, Layer, Quantization, Value
from cortex_m.ops.arithmetic import Rounding, scale_long
from cortex_m.ops.convolution import Linear, Weights
from cortex_m.schedule import BudgetError
from cortex_m.tests import support

INT8, INT16 = torch.int8, torch.int16
OPS = torch.ops.quantized_decomposed


def spanning(peak, dtype):
    return Quantization(peak / torch.iinfo(dtype).max, 5 * (dtype == INT8), dtype)


def rounded(x, dtype):
    to = spanning(8, dtype)
    arguments = to.scale, to.zero_point, *to.limits, dtype
    return OPS.dequantize_per_tensor(OPS.quantize_per_tensor(x, *arguments), *arguments)


def per_channel(weight, dtype):
    steps = weight.flatten(1).abs().amax(1).clamp(min=1e-9) / torch.iinfo(dtype).max
    return (weight.movedim(0, -1) / steps).round().movedim(-1, 0).to(dtype), steps


class Convolution(nn.Module):
    def __init__(self, inputs, outputs, kernel, weights, result, groups=1, dead=0):
        super().__init__()
        weight = torch.randn(outputs, inputs // groups, kernel, kernel)
        weight[:dead] = 0
        self.weight, self.steps = map(
            nn.Buffer, per_channel(weight / weight[0].numel() ** 0.5, weights)
        )
        self.bias = nn.Buffer(torch.randn(outputs) / 4)
        self.padding, self.groups, self.result = kernel // 2, groups, result

    def forward(self, x):
        dtype = self.weight.dtype
        highest = torch.iinfo(dtype).max
        weight = OPS.dequantize_per_channel(
            self.weight, self.steps, None, 0, -highest, highest, dtype
        )
        y = F.conv2d(x, weight, self.bias, padding=self.padding, groups=self.groups)
        return rounded(y.relu(), self.result)


def chain(*layers):
    return support.Lambda(lambda m, x: m.layers(rounded(x, INT16)), layers=nn.Sequential(*layers))


@pytest.mark.parametrize(
    ("target", "streamed"),
    [("cortex-m55", True), ("cortex-m55", False), ("cortex-m4", False), ("cortex-m0plus", False)],
)
def test_mixed_widths_run_in_place_and_streamed(target, streamed):
    torch.manual_seed(0)
    model = chain(
        Convolution(3, 16, 3, INT8, INT16),
        Convolution(16, 32, 3, INT8, INT16),
        Convolution(32, 32, 3, INT16, INT16, groups=32),
        Convolution(32, 24, 1, INT16, INT8),
        Convolution(24, 24, 3, INT8, INT16, groups=24),
        Convolution(24, 24, 3, INT8, INT8, groups=24),
        Convolution(24, 3, 1, INT16, INT16),
    )
    calls = support.noise_calls([(1, 3, 16, 16)], 2, seed=1)
    budget = None
    if streamed:
        with pytest.raises(BudgetError) as refusal:
            cortex_m.compile(model, calls, target, ram_budget=1)
        budget = refusal.value.smallest
    compiled = cortex_m.compile(model, calls, target, ram_budget=budget)
    assert any(layer["streamed"] for layer in compiled.report["layers"]) == streamed
    (output,) = support.assert_all_agree(compiled, calls, own_kernels=not streamed)
    assert support.decibels(*support.float_outputs(model, calls), output) > 40


def test_removing_dead_channels_changes_no_bit():
    torch.manual_seed(0)
    model = chain(
        Convolution(3, 24, 3, INT8, INT16, dead=8),
        Convolution(24, 24, 1, INT16, INT16, dead=8),
        Convolution(24, 5, 1, INT8, INT16),
    )
    calls = support.noise_calls([(1, 3, 5, 5)], 2, seed=1)
    narrow, whole = (cortex_m.compile(model, calls, remove_dead_channels=x) for x in (True, False))
    assert narrow.report["macs"] == 25 * (27 * 16 + 16 * 16 + 16 * 5)
    x = 4 * torch.randn(20, 3, 5, 5)
    assert narrow(x).equal(whole(x))


def linear(weight, bias, given, weights, to):
    integers, steps = per_channel(weight, weights)
    steps = steps[:, None].double().expand(weight.shape)
    matrix = Constant(integers * steps, integers.int(), steps, weights)
    found, rounding = integer_weights(matrix, bias, given, to)
    operator = Linear(
        weights=found,
        input_zero_point=given.zero_point,
        output_zero_point=to.zero_point,
        clamp=to.limits,
        dtype=to.dtype,
        rounding=rounding,
    )
    return Layer.of(operator, Value((1, weight.shape[1]), given.dtype)), matrix.value


@pytest.mark.parametrize("depth", [3, 300, 5000, 300_000])
def test_every_width_is_within_two_steps_of_float_at_its_extremes(depth):
    torch.manual_seed(depth)
    weight, bias = (torch.rand(4, depth) + 9) * torch.randn(4, depth).sign() / depth, torch.randn(4)
    for inputs, weights, outputs in list(product((INT8, INT16), repeat=3))[1:]:
        given, to = spanning(1, inputs), spanning(14, outputs)
        layer, exact = linear(weight, bias, given, weights, to)
        x = given.quantize(
            torch.cat([2 * weight.sign(), -2 * weight.sign(), torch.randn(4, depth)])
        )
        (result,) = layer.run({layer.input: x[:, None]}.get)
        wanted = to.quantize(given.dequantize(x).double() @ exact.T + bias)
        if weights == INT8 and outputs == INT16:  # no step is too fine for a multiplier
            assert np.array_equal(layer.operator.weights.matrix, per_channel(weight, weights)[0])
        assert (result[:, 0].int() - wanted).abs().max() <= 2, (inputs, weights, outputs)


@pytest.mark.parametrize(("depth", "rounding"), [(516, Rounding.DOUBLE), (517, Rounding.LONG)])
def test_sums_are_long_only_where_int32_could_overflow(depth, rounding):
    wide = spanning(1, INT16)
    layer, _ = linear(torch.ones(2, depth), None, wide, INT8, spanning(depth, INT16))
    assert layer.operator.rounding is rounding


def test_a_nearly_dead_channel_does_not_make_its_layer_long():
    weight, wide = torch.tensor([[1.0, -0.5], [1e-6, 3e-6]]), spanning(4, INT16)
    layer, _ = linear(weight, torch.tensor([0.0, 3.0]), wide, INT8, wide)
    assert layer.operator.rounding is Rounding.DOUBLE
    (result,) = layer.run({layer.input: wide.quantize(torch.ones(1, 1, 2))}.get)
    assert torch.allclose(wide.dequantize(result).flatten(), torch.tensor([0.5, 3]), atol=0.01)


@pytest.mark.parametrize(
    ("x", "multiplier", "shift", "result"),
    [
        (3, 1 << 30, 0, 2),  # ties round up
        (-3, 1 << 30, 0, -1),
        (1 << 20, (1 << 30) + 0x7FFF, 0, 1 << 19),  # the multiplier is rounded to 15 bits
        (1 << 20, (1 << 30) + 0x8000, 0, (1 << 19) + 32),
        (1 << 46, (1 << 31) - 1, -31, 32767),  # and never up to 2^15
    ],
)
def test_long_rounding(x, multiplier, shift, result):
    assert scale_long(*map(torch.tensor, (x, multiplier, shift))) == result


@pytest.mark.parametrize(
    ("weight", "shift", "changes", "cause"),
    [
        (32767, 0, {}, "could overflow"),
        (-32768, 0, {"rounding": Rounding.LONG}, "-32768"),
        (1, 15, {"rounding": Rounding.LONG}, "too large"),
        (1, 0, {"input_zero_point": 1}, "zero point"),
        (1, 0, {"clamp": (-129, 127)}, "outside its type"),
    ],
)
def test_arithmetic_that_the_kernels_cannot_do_is_refused(weight, shift, changes, cause):
    scale = np.array([1 << 30], np.int32), np.array([shift], np.int8)
    weights = Weights(np.full((1, 3), weight, np.int16), np.zeros(1, np.int32), *scale)
    operator = Linear(weights=weights, input_zero_point=0, output_zero_point=0, clamp=(-128, 127))
    with pytest.raises(InvalidGraph, match=cause):
        Layer.of(replace(operator, **changes), Value((1, 3), INT16))
