"""Every operator without weights on int16, alone and mixed with int8."""

import math

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from cortex_m.frontends.builder import Builder
from cortex_m.frontends.pytorch.elementwise import added
from cortex_m.frontends.tables import every_integer, every_value, wide_function
from cortex_m.frontends.values import Stored
from cortex_m.ir import Graph, Layer, Quantization, Value
from cortex_m.kernels import sources
from cortex_m.kernels.families.pooling_wide import AVG_POOL2D, SUM_OF_INT16
from cortex_m.ops.affine import Affine
from cortex_m.ops.arithmetic import Scaling
from cortex_m.ops.drawing import Draw
from cortex_m.ops.geometry import Sliding
from cortex_m.ops.pooling import SUM_BLOCK, AvgPool2d, Sum
from cortex_m.ops.wide_normalization import Decay, WideSoftmax
from cortex_m.targets import TARGETS
from cortex_m.tests import layer_cases
from cortex_m.tests.support import Lambda, check, operators

WIDE = {"activations": "int16", "io": "int16"}
IMAGE = (1, 5, 6, 7)


def int16_over(reach):
    return Quantization(reach / 32767, 0, torch.int16)


def with_distinct_slopes(channels):
    prelu = nn.PReLU(channels)
    prelu.weight.data = torch.linspace(-1.5, 2, channels)
    return prelu


def elementwise(m, x, y):
    return (
        x + y,
        torch.sub(x, y, alpha=3),
        F.relu(x - y[:, :, :1]),
        x * y,
        x * y[:, :, :1, :1],
        x * m.by_channel + m.by_channel,
        torch.minimum(x, 2 * y),
        torch.maximum(x, m.by_channel),
        m.prelu(x),
        (3 * x - 1).clamp(-2, 5),
        torch.sigmoid(x),
        F.gelu(y),
        torch.cat([x.tanh(), 5 * y], 1),
        F.pad(y, (1, 2), value=-1.25),
    )


def reductions(m, x, y):
    return (
        F.max_pool2d(x, 3, 2, 1),
        F.avg_pool2d(x, 3, 2, 1),
        F.adaptive_avg_pool2d(y, (4, 3)),
        x.mean((2, 3)),
        y.sum(1),
        x.amax(1),
        y.argmax(1),
        F.interpolate(x, (9, 11), mode="bilinear"),
        x.softmax(1),
        y.masked_fill(m.mask, -math.inf).softmax(-1),
        x.log_softmax(-1),
        m.norm(y),
        x @ y.mT,
    )


def side_by_side(function):
    norm = nn.LayerNorm(IMAGE[-1])
    norm.weight.data, norm.bias.data = torch.linspace(-1, 2, 7), torch.linspace(1, 0, 7)
    return Lambda(
        function,
        by_channel=torch.linspace(-2, 1, 5).reshape(5, 1, 1),
        prelu=with_distinct_slopes(5),
        mask=torch.ones(6, 7, dtype=torch.bool).triu(1),
        norm=norm,
    )


@pytest.mark.parametrize("function", [elementwise, reductions])
def test_in_sixteen_bits(function):
    check(side_by_side(function), IMAGE, IMAGE, least_db=60, **WIDE)


@pytest.mark.parametrize("function", [elementwise, reductions])
@pytest.mark.parametrize("narrow", [["second"], ["first", "second"], ["body"]])
def test_mixed_with_eight(function, narrow):
    def shifted():
        return Lambda(lambda m, x: x + m.shift, shift=torch.linspace(0, 1, 7))

    model = Lambda(
        lambda m, x, y: m.body(m.first(x), m.second(y)),
        first=shifted(),
        second=shifted(),
        body=side_by_side(function),
    )
    widths = dict.fromkeys(narrow, "int8")
    check(model, IMAGE, IMAGE, least_db=25, module_activations=widths, **WIDE)


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU])
def test_recurrent_layers(kind):
    torch.manual_seed(0)
    layer = kind(6, 9, batch_first=True, bidirectional=True)
    for name, weight in layer.named_parameters():
        if name.startswith("weight"):  # on int8's grid, so that only the activations round
            step = weight.data.abs().max() / 127
            weight.data = (weight.data / step).round() * step
    check(Lambda(lambda m, x: m.layer(x)[0], layer=layer), (1, 5, 6), least_db=55, **WIDE)


def test_a_change_of_scale_alone_costs_nothing():
    compiled = check(Lambda(lambda m, x, y: (x * 4 / 2) * y), (9,), (9,), least_db=60, **WIDE)
    assert operators(compiled) == ["mul"]


def tabulated(function, given, to):
    """The operator, its errors in output steps at every input, and the function's own rises."""
    values = function(every_value(given))
    operator = wide_function(values, given.dtype, to)
    exact = (values / to.scale + to.zero_point).clamp(*to.limits)
    rises = F.pad(exact.diff().abs().nan_to_num(0), (1, 1))
    errors = (operator.reference(every_integer(given.dtype).to(given.dtype)) - exact).abs()
    return operator, errors, torch.minimum(rises[:-1], rises[1:])


@pytest.mark.parametrize(
    ("function", "reach", "most_bytes"),
    [
        (torch.sigmoid, 1, 1200),
        (torch.tanh, 1, 1500),
        (F.gelu, 9, 1000),
        (torch.exp, 3000, 1500),
        (F.hardswish, 9, 1500),
        (F.leaky_relu, 9, 100),
        (torch.log, 10, 2500),
        (torch.sqrt, 3, 2000),
        (torch.rsqrt, 70, 2500),
        (torch.reciprocal, 100, 4500),
        (lambda x: 1 / (x - 3.3), 100, 4500),
        (lambda x: (x > 0.3).double(), 1, 2500),
        (torch.floor, 8, 8000),
    ],
)
def test_a_table_is_small_and_right_at_every_input(function, reach, most_bytes):
    operator, errors, rises = tabulated(function, int16_over(8), int16_over(reach))
    assert (errors.nan_to_num(0) <= 1.5 + rises / 8).all()
    assert operator.pages.nbytes + operator.knots.nbytes <= most_bytes

    _, errors, rises = tabulated(function, int16_over(8), Quantization(reach / 128, 3))
    assert (errors.nan_to_num(0) <= 0.6 + rises / 8).all()


def test_a_root_of_what_rounding_made_negative_is_zero():
    operator, _, _ = tabulated(torch.sqrt, int16_over(8), int16_over(3))
    assert not operator.reference(torch.tensor([-32768, -1, 0], dtype=torch.int16)).any()


@pytest.mark.parametrize("given", [int16_over(8), Quantization(0.05, -20)])
def test_a_linear_chain_needs_no_table(given):
    operator, errors, _ = tabulated(lambda x: (1 - 3 * x).clamp(-2, 9), given, int16_over(10))
    assert isinstance(operator, Affine)
    assert errors.max() <= 0.51


def test_a_scale_far_finer_than_the_operands_saturates():
    given, to = int16_over(1), int16_over(1e-4)
    x = Value((9,), torch.int16, given)
    builder = Builder(Graph([x]))
    result = builder.requantize(Stored.of(x), to)
    builder.graph.outputs = [result.source]
    integers = torch.arange(-4, 5, dtype=torch.int16)[None]
    (found,) = builder.finish().run([integers])
    assert torch.equal(found, to.quantize(given.dequantize(integers)))


def test_a_tiny_difference_of_large_operands():
    given, to = int16_over(1), int16_over(1e-4)
    x, y = (Value((9,), torch.int16, given) for _ in range(2))
    builder = Builder(Graph([x, y]))
    result = added(builder, Stored.of(x), Stored.of(y), -1).build(to, to.limits)
    builder.graph.outputs = [result.source]
    large, differences = torch.full((1, 9), 30000, dtype=torch.int16), torch.arange(-4, 5)[None]
    (found,) = builder.finish().run([large + differences.short(), large])
    assert torch.equal(found, to.quantize(given.dequantize(differences)))


def test_softmax_over_many_classes_is_right_to_a_step():
    given = int16_over(30)
    logits = given.quantize(torch.randn(8, 4096, generator=torch.Generator().manual_seed(0)) * 2)
    logits[4:, 0] = given.quantize(torch.tensor([10, 12, 14, 16.0]))  # the rest are tiny, but many
    found = WideSoftmax(Decay.of(given.scale), torch.int16).reference(logits)
    assert (found - (logits.double() * given.scale).softmax(-1) * 32768).abs().max() < 0.75


@pytest.mark.parametrize("value", [-32768, 32767])
def test_the_longest_sums_do_not_overflow(value, tmp_path, monkeypatch):
    long = Value((1, 4 * SUM_BLOCK + 5, 1), torch.int16)
    dropped, image = Sum.bits_to_drop(long), Value((1, 160, 200, 1), torch.int16)
    mean = Scaling.to(int16_over(32767), 2**dropped / long.count, (-32768, 32767))
    layers = [
        Layer.of(Sum(0, mean, torch.int16, dropped), long),
        Layer.of(AvgPool2d(Sliding(kernel=(160, 200)), (1, 1), 0), image),
    ]
    draw = Draw(0)
    monkeypatch.setattr(draw, "values", lambda *shape, dtype: torch.full(shape, value, dtype=dtype))
    cases = [layer_cases.make_case(layer, draw, TARGETS["cortex-m55"]) for layer in layers]
    for layer in layers:
        assert layer.run(lambda x: draw.values(1, *x.shape, dtype=x.dtype))[0].item() == value
    files = sources.files_for([SUM_OF_INT16, AVG_POOL2D], "portable")
    kernels = [*layer_cases.SANITIZE, *(sources.ROOT / x for x in files if x.endswith(".c"))]
    layer_cases.assert_as_expected(cases, layer_cases.run_on_host(cases, kernels, tmp_path))
