"""Sums of squares keep their precision through a root or a logarithm, however they are spelled."""

import pytest
import torch
import torch.nn.functional as F
from executorch.exir import EdgeCompileConfig, EdgeProgramManager, to_edge
from torch import nn
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e, prepare_qat_pt2e

import cortex_m
from cortex_m.passes import CortexMPassManager
from cortex_m.quantizer import CortexMQuantizer, canonicalize, round_weights
from cortex_m.tests.support import (
    Lambda,
    assert_all_agree,
    decibels,
    float_outputs,
    operators,
    run_pte,
)

SHAPE = (1, 12, 8)
# Triangles, of which the last is empty and the others get fainter.
BANK = (1 - (torch.arange(12.0) - torch.tensor([[1.0], [4], [7.5], [10], [30]])).abs() / 2).relu()
BANK *= 0.1 ** torch.arange(5.0)[:, None]


def with_weights(layer, weight, bias=0.0):
    layer.weight.data, layer.bias.data = weight, torch.zeros(len(weight)) + bias
    return layer


LAYERS = {
    "linear": with_weights(nn.Linear(12, 5), BANK),
    "conv": with_weights(nn.Conv1d(12, 5, 1), BANK[..., None], 10 ** -torch.arange(5.0)),
}
SPELLINGS = {
    "linear": lambda m, x: torch.log(m.linear((x * x).mT) + 1e-6),
    "convolution": lambda m, x: m.conv(x.abs().pow(2)).log2(),
    "on the left": lambda m, x: 10 * (BANK @ x.square()).clamp(min=1e-3).log10() - 20,
    "complex": lambda m, x: ((x[..., 0::2] ** 2 + x[..., 1::2] ** 2).mT @ BANK.T).log1p(),
    "einsum": lambda m, x: (torch.einsum("bft,mf->btm", x * x, BANK) + 1e-4) ** 0.15,
    "hypot": lambda m, x: torch.hypot(*x.chunk(2, 1)),
    "magnitude squared": lambda m, x: (torch.hypot(x[:, :6], x[:, 6:]).pow(2) + 1e-3).log(),
    "three axes": lambda m, x: sum(part**2 for part in x.square().sqrt().split(4, 1)).sqrt(),
    "two shapes": lambda m, x: (x**2 + x[:, :1] ** 2 / 4 + 0.1).rsqrt(),
    "mean": lambda m, x: x.pow(2).reshape(3, 4, 8).mean((0, 2), True).sqrt(),
    "pooled": lambda m, x: (F.avg_pool1d(x * x, 3, 2, 1) + 1e-4).log(),
    "pooled twice": lambda m, x: F.adaptive_avg_pool2d(x * x, (5, 3)).sum(-1).sqrt(),
    "norm": lambda m, x: x.norm(dim=1).clamp(min=0.01).log(),
}


def on_the_grid(count, seed, dtype):
    """Columns from loud to nearly silent, which lose nothing as an input of that type."""
    generator, most = torch.Generator().manual_seed(seed), torch.iinfo(dtype).max
    loudness = most ** torch.rand(count, 1, 1, SHAPE[-1], generator=generator)
    x = (torch.rand(count, *SHAPE, generator=generator) * 2 - 1) * loudness / 2
    x[0, 0, 0, 0] = (most + 1) / 2  # int16 leaves as much again to spare
    return [(sample,) for sample in x.round() / (most + 1)]


def worst_error(exact, rounded):
    """As a share of the range."""
    return float(
        (exact - rounded).abs().max() / (exact.max().clamp(min=0) - exact.min().clamp(max=0))
    )


@pytest.mark.parametrize(
    ("target", "dtype", "options", "step"),
    [
        ("cortex-m4", torch.int8, {"input_quantization": (1 / 128, 0)}, 1.01 / 255),
        ("cortex-m55", torch.int16, {"io": "int16"}, 4 / 32768),  # log1p of little is the worst
    ],
)
def test_spellings_are_right_to_a_step_or_two(target, dtype, options, step):
    model = Lambda(lambda m, x: [spell(m, x) for spell in SPELLINGS.values()], **LAYERS)
    calls = on_the_grid(8, 0, dtype)
    compiled = cortex_m.compile(model, calls, target, robust_ranges=False, **options)
    assert operators(compiled).count("sum_of_squares") == len(SPELLINGS)
    results = zip(float_outputs(model, calls), assert_all_agree(compiled, calls), strict=True)
    errors = {name: worst_error(*pair) for name, pair in zip(SPELLINGS, results, strict=True)}
    assert max(errors.values()) < step, errors


def test_parts_with_other_scales_and_squares_with_other_readers():
    def function(m, x):
        real, imaginary = m.real(x).square(), m.imaginary(x).square()
        return (real + imaginary).sqrt(), real, x.std(1)

    torch.manual_seed(0)
    model = Lambda(function, real=nn.Conv1d(12, 6, 3), imaginary=nn.Conv1d(12, 6, 3))
    calls = [(x,) for x in torch.randn(16, *SHAPE)]
    compiled = cortex_m.compile(model, calls)
    assert operators(compiled).count("sum_of_squares") == 2
    results = zip(float_outputs(model, calls), assert_all_agree(compiled, calls), strict=True)
    assert min(decibels(*pair) for pair in results) > 28


def test_the_passes_make_an_operator_of_it():
    names = ("convolution", "hypot", "pooled")
    model = Lambda(lambda m, x: [SPELLINGS[name](m, x) for name in names], **LAYERS)
    (x,), *_ = calls = on_the_grid(4, 0, torch.int8)
    graph = torch.export.export(model, (x,)).module(check_guards=False)
    prepared = prepare_pt2e(graph, CortexMQuantizer())
    float_outputs(prepared, calls)
    converted = convert_pt2e(prepared)
    config = EdgeCompileConfig(_check_ir_validity=False)
    edge = to_edge(torch.export.export(converted, (x,)), compile_config=config)
    lowered = CortexMPassManager(edge.exported_program()).transform()
    in_python = lowered.module()(x)
    in_runtime = run_pte(EdgeProgramManager(lowered).to_executorch().buffer, [x[None]])
    for simulated, first, second in zip(converted(x), in_python, in_runtime, strict=True):
        assert torch.equal(first, second[0])
        assert worst_error(simulated, first) < 1.5 / 255


def test_training_keeps_a_dynamic_batch_and_its_gradients():
    torch.manual_seed(0)
    model = Lambda(lambda m, x: (BANK @ m.mix(x).square()).sqrt(), mix=nn.Conv1d(12, 12, 1))
    x, batch = torch.randn(8, 12, 8), {"inputs": ({0: torch.export.Dim("batch")},)}
    graph = torch.export.export(model, (x,), dynamic_shapes=batch).module(check_guards=False)
    prepared = prepare_qat_pt2e(graph, CortexMQuantizer())
    prepared(x[:5]).sum().backward()
    gradients = [p.grad for p in prepared.parameters() if p.grad is not None]
    assert gradients and all(g.any() and g.isfinite().all() for g in gradients)
    prepared(x)
    compiled = cortex_m.compile(convert_pt2e(prepared), x)
    assert "sum_of_squares" in operators(compiled)
    assert decibels(model(x), compiled(x)) > 28


UNFUSED = {
    "a negative weight": lambda m, x: (m.signed((x * x).mT) + 1e-6).log(),
    "a function between": lambda m, x: (m.linear((x * x).tanh().mT).relu() + 1e-9).rsqrt(),
    "further back": lambda m, x: (m.linear(x.abs().mT).tanh() + 1e-9).sqrt(),
}


@pytest.mark.parametrize("name", UNFUSED)
def test_rounding_weights_never_makes_nan(name):
    signed = BANK.clone()
    signed[0, 5] = -1e-7
    model = Lambda(UNFUSED[name], signed=with_weights(nn.Linear(12, 5), signed), **LAYERS)
    calls = on_the_grid(8, 0, torch.int16)
    assert float_outputs(model, calls)[0].isfinite().all()
    graph = canonicalize(torch.export.export(model, calls[0]).module(check_guards=False))
    round_weights(graph, iter(calls), CortexMQuantizer())
    assert float_outputs(graph, calls)[0].isfinite().all()
