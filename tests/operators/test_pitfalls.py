"""Faults that users of similar tools have met, each on the real kernels of every instruction set.

Compiler flags are in tests/kernels, and the arena's bounds are checked on every simulated run.
"""

from itertools import product

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

import cortex_m
from cortex_m.ir import Layer, Value
from cortex_m.ops.convolution import Conv2d, DepthwiseConv2d, Linear, Weights
from cortex_m.ops.drawing import Draw
from cortex_m.ops.geometry import Sliding
from cortex_m.targets import TARGETS
from cortex_m.tests import layer_cases, support
from cortex_m.tests.support import Lambda


def check(model, *shapes, **options):
    return support.check(model.eval(), *shapes, targets=support.ONE_TARGET_PER_ISA, **options)


def with_statistics(norm):
    norm.running_mean.normal_(), norm.running_var.uniform_(0.2, 2), norm.bias.data.normal_()
    return norm


def test_nchw_and_channels_last_are_equal():
    model, data = nn.Conv2d(2, 3, 1).eval(), torch.randn(16, 2, 4, 5)
    last = data.to(memory_format=torch.channels_last)
    exported = torch.export.export(model, (last[:1],))
    assert cortex_m.compile(model, data)(data).equal(cortex_m.compile(exported, last)(last))
    check(model, (1, 2, 4, 5))


def test_pad_and_cat_along_each_axis():
    def forward(m, x):
        return F.pad(x, (1, 2, 0, 3)), *(torch.cat([x, m.conv(x)], axis) for axis in range(4))

    check(Lambda(forward, conv=nn.Conv2d(3, 3, 1)), (1, 3, 4, 5))


@pytest.mark.parametrize("shape", [(1, 1, 4, 5), (2, 3, 1, 1), (1, 3, 1, 5), (1, 1, 1, 1)])
def test_shapes_whose_strides_hide_the_layout(shape):
    def forward(m, x):
        y = m.wide(x)
        return y, m.narrow(y), y.flatten(1)

    check(
        Lambda(forward, wide=nn.Conv2d(shape[1], 4, 3, padding=1), narrow=nn.Conv2d(4, 1, 1)), shape
    )


def test_a_large_bias_with_an_input_zero_point():
    model = nn.Sequential(nn.Softplus(), nn.Linear(8, 2))
    model[1].bias.data = torch.tensor([40.0, -25.0])
    check(model, (1, 8))


def test_transposed_padding_that_the_stride_does_not_divide():
    check(nn.ConvTranspose2d(8, 4, 4, stride=2, padding=1), (1, 8, 4, 4))


def test_flat_kernels_over_a_sweep_of_widths():
    layers = nn.ModuleList(nn.Conv2d(4, 3, (1, n), (1, 4), (0, n // 2)) for n in (3, 6))
    model = Lambda(
        lambda m, x: [layer(x[..., :width]) for layer in m.layers for width in range(1, 14)],
        layers=layers,
    )
    check(model, (1, 4, 2, 13))


@pytest.mark.parametrize("count_include_pad", [False, True])
def test_average_pooling_with_ceil_mode(count_include_pad):
    pool = nn.AvgPool2d(3, 2, 1, ceil_mode=True, count_include_pad=count_include_pad)
    check(Lambda(lambda m, x: (m.pool(x + 2), m.pool(x[..., 1:, 1:])), pool=pool), (1, 3, 6, 7))


@pytest.mark.parametrize("size", [17, 224])
@pytest.mark.parametrize("target", support.ONE_TARGET_PER_ISA)
def test_a_global_average_of_the_largest_value(size, target):
    model, ones = (
        Lambda(lambda _, x: (F.avg_pool2d(x, size), x.mean((2, 3)))),
        torch.ones(1, 16, size, size),
    )
    compiled = cortex_m.compile(model, ones, target)
    assert (compiled.encode(ones)[0] == 127).all()
    for output in support.assert_all_agree(compiled, [(ones,)]):
        torch.testing.assert_close(output, torch.ones_like(output))


@pytest.mark.parametrize("name", support.ONE_TARGET_PER_ISA)
@pytest.mark.parametrize(
    ("sums", "multiplier", "shift", "zero_point", "expected"),
    [
        ([5, -6], 1 << 30, -1, 0, [2, -2]),  # rounded twice; once would give 1
        ([2**31 - 1, 1 - 2**31], 2**31 - 1, 0, 100, [127, -128]),
        ([2**31 - 1, 1 - 2**31], 2**31 - 1, 0, -100, [127, -128]),
        ([10, -3, 2**30, -(2**30)], 3 << 29, 3, 0, [60, -18, 127, -128]),
        ([2**31 - 1, 1 - 2**31, 2**29], 2**31 - 1, -31, 7, [8, 6, 7]),
    ],
)
def test_extreme_accumulators_and_scales(
    name, sums, multiplier, shift, zero_point, expected, tmp_path
):
    target = TARGETS[name]
    weights = Weights(
        np.zeros((len(sums), 4), np.int8), np.int32(sums), np.int32([multiplier]), np.int8([shift])
    )
    linear = Linear(
        weights=weights, input_zero_point=0, output_zero_point=zero_point, clamp=(-128, 127)
    )
    cases = [layer_cases.make_case(Layer.of(linear, Value((1, 4))), Draw(0), target, whole=True)]
    results = layer_cases.run_on_board(cases, target, [support.kernel_archive(name)], tmp_path)
    assert np.frombuffer(results[0][1], np.int8).tolist() == expected
    layer_cases.assert_as_expected(cases, results)


@pytest.mark.parametrize("weights", ["per-tensor", "per-channel"])
def test_tiny_weights_beside_large_biases(weights):
    model = nn.Conv2d(3, 4, 3)
    model.weight.data *= 1e-6
    model.bias.data = torch.tensor([5.0, -4.9, 4.0, 0.0])
    check(model, (1, 3, 5, 5), weights=weights, least_db=40)


@pytest.mark.parametrize("name", support.ONE_TARGET_PER_ISA)
def test_groups_and_channel_counts_with_exact_buffers(name, tmp_path):
    target = TARGETS[name]
    draw, pointwise, window = Draw(0), Sliding(), Sliding((3, 3), before=(1, 1), after=(1, 1))
    layers = [Conv2d.drawn(draw, Value((1, 3, 5, 8)), 8, 4, sliding=pointwise, groups=2)]
    for channels in (*range(1, 18), 257, 300):
        x = Value((1, 3, 4, channels))
        layers.append(Conv2d.drawn(draw, x, min(channels, 100), channels, sliding=pointwise))
        layers.append(Conv2d.drawn(draw, Value((1, 3, 4, 3)), channels, 27, sliding=window))
        layers.append(DepthwiseConv2d.drawn(draw, x, channels, 9, sliding=window))
    # Wide rows of flat windows are read in place, which must stop short of the buffer's end.
    for width, stride, amount in product((22, 37, 50), (1, 2), (0, 2, 9)):
        flat = Sliding((1, 5), (1, stride), before=(amount % 2, amount), after=(amount % 2, amount))
        layers.append(Conv2d.drawn(draw, Value((2, 2, width, 27)), 5, 135, sliding=flat))
    cases = [layer_cases.make_case(layer, draw, target, whole=True) for layer in layers]
    layer_cases.assert_as_expected(
        cases, layer_cases.run_on_board(cases, target, [support.kernel_archive(name)], tmp_path)
    )


def test_an_in_place_residual_fuses():
    def forward(m, x):
        out = m.conv(x)
        out += x
        return F.relu(out, inplace=True)

    compiled = check(Lambda(forward, conv=nn.Conv2d(4, 4, 3, padding=1)), (1, 4, 5, 5))
    assert support.operators(compiled) == ["conv2d+add"]


def test_relu_after_add_clamps_at_the_zero_point():
    # Sharing a scale with a signed tensor puts the zero point mid-range.
    model = Lambda(lambda _, a, b: torch.cat([F.relu(a + b), a - 3], 1))
    compiled = check(model, (1, 9), (1, 9))
    assert compiled.report["outputs"][0]["zero_point"] > -100
    assert (compiled(-torch.ones(1, 9), -torch.ones(1, 9))[:, :9] == 0).all()


def test_one_convolution_and_batch_norm_on_two_inputs():
    block = nn.Sequential(nn.Conv2d(16, 16, 3), with_statistics(nn.BatchNorm2d(16)))
    compiled = check(
        Lambda(lambda m, a, b: (m.block(a), m.block(2 * b.tanh())), block=block),
        (1, 16, 5, 5),
        (1, 16, 4, 4),
    )
    assert compiled.report["constant_bytes"] < 2 * block[0].weight.numel()


def test_a_convolution_with_a_reader_besides_its_batch_norm(monkeypatch):
    # The batch norm stays, and must not set off torchao's minute-long search for training's.
    monkeypatch.delattr("torchao.quantization.pt2e.qat_utils._fold_conv_bn_qat_helper")

    def forward(m, x):
        y = m.conv(x)
        return y + m.norm(y)

    check(
        Lambda(forward, conv=nn.Conv2d(3, 4, 3), norm=with_statistics(nn.BatchNorm2d(4))),
        (1, 3, 6, 6),
    )


@pytest.mark.parametrize("layer", [nn.LSTM, nn.GRU])
@pytest.mark.parametrize("target", support.ONE_TARGET_PER_ISA)
def test_a_recurrent_layer_keeps_nothing_between_runs(layer, target):
    model, calls = layer(3, 5, batch_first=True).eval(), support.noise_calls([(2, 4, 3)], 16, 0)
    outputs = support.assert_all_agree(cortex_m.compile(model, calls, target), [calls[0], calls[0]])
    assert outputs[0][0].equal(outputs[0][1])
    assert support.decibels(model(*calls[0])[0], outputs[0][1]) > 25


def test_compiling_needs_no_c_compiler(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", "")
    monkeypatch.delenv("CORTEX_M_ARM_GCC", raising=False)
    folder = cortex_m.compile(nn.Linear(4, 2), torch.randn(8, 4)).save(tmp_path)
    assert cortex_m.load(folder)(torch.randn(3, 4)).shape == (3, 2)
