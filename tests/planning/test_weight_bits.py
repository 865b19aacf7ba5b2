"""`weight_bits`: how 4-bit weights are rounded, which layers get them, and what they work with."""

import itertools
import random
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch
from torch import nn

import cortex_m
from cortex_m.cli.main import main
from cortex_m.compiler.narrowing import Saving, quietest
from cortex_m.ir import InvalidGraph, Layer, Value
from cortex_m.kernels.checking import fault_in
from cortex_m.kernels.registry import candidates
from cortex_m.ops.convolution import Linear, Widths, with_nibbles
from cortex_m.ops.drawing import Draw
from cortex_m.quantizer import canonicalize
from cortex_m.quantizer.nibbles import can_take_nibbles, round_to_nibbles
from cortex_m.schedule import BudgetError
from cortex_m.simulator import Firmware
from cortex_m.targets import TARGETS
from cortex_m.tests import onnx_files, support, tflite_files
from cortex_m.tests.random_streams import windows_of
from cortex_m.tests.support import NO_SEARCH, Lambda
from cortex_m.tests.tflite_cases import dense

ROWS = support.noise_calls([(1, 64)], 48, 0)


def narrowed(compiled):
    return [x["name"] for x in compiled.report["layers"] if x["weights"] == "int4 per-channel"]


def linked_bytes(compiled, folder):
    kernels = support.kernel_archive(compiled.report["target"])
    with Firmware(compiled.save(folder), kernels=kernels) as firmware:
        return firmware.flash_bytes


# ---- Rounding ----


def test_clipping_and_compensation_each_lower_the_error():
    torch.manual_seed(0)
    layer, mixing = nn.Linear(96, 16), torch.randn(12, 96)
    nn.init.normal_(layer.weight)
    seen, unseen = ((torch.randn(400, 12) @ mixing + torch.randn(400, 96) + 2) for _ in range(2))
    module = torch.export.export(layer, (seen,)).module(check_guards=False)
    canonicalize(module)

    def decibels(weight, bias):
        return support.decibels(layer(unseen), unseen @ weight.float().T + bias)

    def rounded(**options):
        (result,) = round_to_nibbles(
            module, [(seen,)], can_take_nibbles(module), **options
        ).values()
        assert (result.integers.min(), result.integers.max()) == (-8, 7)
        return decibels(result.integers * result.steps, result.bias)

    with torch.no_grad():
        steps = layer.weight.abs().amax(1, keepdim=True) / 7
        plain = decibels((layer.weight / steps).round() * steps, layer.bias)
        clipped = rounded(bias_correction=False, adaptive_rounding=False)
        corrected = rounded(bias_correction=True, adaptive_rounding=False)
        compensated = rounded(bias_correction=True, adaptive_rounding=True)
    assert plain + 0.3 < clipped < corrected - 0.3
    assert compensated > corrected + 4


# ---- All layers ----


def every_kind():
    def forward(m, x):
        x = m.first(x).relu()
        x = m.up(x + m.grouped(m.depthwise(x)))
        return m.head(m.kept(x).relu().flatten(1))

    torch.manual_seed(0)
    model = Lambda(
        forward,
        first=nn.Conv2d(3, 8, 3, padding=1),
        depthwise=nn.Conv2d(8, 8, 3, padding=1, groups=8),
        grouped=nn.Conv2d(8, 8, 3, padding=1, groups=2),
        up=nn.ConvTranspose2d(8, 6, 2, 2, groups=2),
        kept=nn.Conv2d(6, 4, 1),
        head=nn.Linear(4 * 12 * 10, 20),
    )
    with torch.no_grad():
        model.first.weight[3] = 0
    return model


@pytest.mark.parametrize(
    ("target", "activations"),
    [("cortex-m55", "int8"), ("cortex-m4", "int16"), ("cortex-m0plus", "int8")],
)
def test_every_kind_of_layer(target, activations):
    options = {"weight_bits": 4, "module_weights": {"kept": "per-tensor"}}
    compiled = support.check(
        every_kind(),
        (1, 3, 6, 5),
        least_db=17,
        targets=[target],
        activations=activations,
        **options,
    )
    assert narrowed(compiled) == ["first", "grouped", "up", "head"]
    head = next(x for x in compiled.report["layers"] if x["operator"] == "linear")
    assert head["flash_bytes"] < 0.7 * head["macs"]


def test_with_streaming_and_the_least_ram():
    torch.manual_seed(0)
    layers = [nn.Conv1d(4, 16, 3), nn.ReLU(), nn.Conv1d(16, 8, 3), nn.Flatten(), nn.Linear(96, 3)]
    model, shape = nn.Sequential(*layers).eval(), (1, 4, 16)
    calls, options = support.noise_calls([shape], 16, 0), {"weight_bits": 4, **NO_SEARCH}
    windowed = cortex_m.compile(model, calls, **options)
    options |= {"stream_axis": 2, "stream_step": 2}
    with pytest.raises(BudgetError) as refusal:
        cortex_m.compile(model, calls, ram_budget=1, **options)
    streamed = cortex_m.compile(model, calls, ram_budget=refusal.value.smallest, **options)
    steps = torch.randn(11, 1, 4, 2)
    (outputs,) = support.assert_all_agree(streamed, [(x,) for x in steps])
    assert torch.equal(outputs, windowed(windows_of(steps, shape, 2)))
    assert narrowed(streamed) == ["0", "2", "4"] and streamed.report["state_bytes"]


def test_the_warning_names_4_bit_weights():
    with pytest.warns(cortex_m.AccuracyWarning, match=r"4-bit weights of .*weight_bits='auto'"):
        cortex_m.compile(nn.Linear(64, 8), ROWS, weight_bits=4, min_snr_db=30)


# ---- As few as the budget needs ----


@cache
def branches(**options):
    """Three layers of 6,144 weights. The louder one is in the output, the more its rounding is."""
    torch.manual_seed(0)
    parts = {name: nn.Linear(64, 96) for name in ("loud", "quiet", "middling")}
    model = Lambda(
        lambda m, x: m.loud(x).tanh() + m.quiet(x).tanh() / 16 + m.middling(x).tanh() / 4, **parts
    )
    if "regions" in options:
        options["flash_budget"] = dict(options.pop("regions"))
    return cortex_m.compile(model, ROWS, **{"weight_bits": "auto"} | NO_SEARCH | options)


def smallest(**options):
    with pytest.raises(BudgetError, match=r"smallest flash_budget that works is \d+") as refusal:
        branches(**options)
    return refusal.value.smallest


def test_auto_narrows_the_layers_that_suffer_least(tmp_path):
    whole = smallest(flash_budget=1, weight_bits=8)
    assert not narrowed(branches(flash_budget=whole))
    assert narrowed(branches(flash_budget=whole - 1)) == ["quiet"]
    tighter = branches(flash_budget=whole - 4000)
    assert narrowed(tighter) == ["quiet", "middling"]
    assert linked_bytes(tighter, tmp_path) <= tighter.report["flash_bound_bytes"] <= whole - 4000
    assert "4-bit weights" in (tmp_path / "report.html").read_text()
    support.assert_all_agree(cortex_m.load(tmp_path), ROWS[:2])

    regions = branches(regions=(("fast", 5400), ("slow", whole - 5500)))
    assert narrowed(regions) == ["quiet"] and regions.report["flash_regions"]["fast"] > 3000


def test_a_refusal_gives_the_smallest_budget_with_4_bit_weights():
    least = smallest(flash_budget=1)
    assert len(narrowed(branches(flash_budget=least))) == 3
    assert smallest(flash_budget=least - 1) == least


def test_the_choice_is_the_quietest_that_saves_enough():
    chance = random.Random(0)
    savings = [Saving(chance.randint(1, 60), chance.random(), (i,)) for i in range(7)]
    subsets = [x for count in range(8) for x in itertools.combinations(savings, count)]
    for needed in range(1, 400, 13):
        noises = [sum(y.noise for y in x) for x in subsets if sum(y.bytes for y in x) >= needed]
        chosen = quietest(savings, needed)
        assert (chosen and chosen.noise) == (pytest.approx(min(noises)) if noises else None)


# ---- Files and refusals ----


def test_a_float_file_from_the_command_line(tmp_path, capsys):
    net = onnx_files.Net()
    path = net.save(tmp_path, net.MatMul(net.input(1, 64), net.weights(64, 24), name="product"))
    np.save(tmp_path / "x.npy", torch.cat([x for (x,) in ROWS]).numpy())
    options = ["--calibration", str(tmp_path / "x.npy"), "-o", str(tmp_path / "out")]
    assert main(["compile", str(path), *options, "--weight-bits", "4", "--min-snr-db", "10"]) == 0
    assert "4-bit weights    product (linear)" in capsys.readouterr().out


def test_refusals(tmp_path):
    model = nn.Linear(64, 8)
    for options, message in (
        ({"weight_bits": 2}, 'weight_bits must be 8, 4 or "auto", not 2'),
        ({"weight_bits": "4"}, "weight_bits must be"),
        ({"weight_bits": 4, "kernels": "cmsis-nn"}, "weight_bits=4 needs kernels='native'"),
    ):
        with pytest.raises(cortex_m.CompileError, match=message):
            cortex_m.compile(model, ROWS, **options)
    file = tflite_files.File()
    (tmp_path / "model.tflite").write_bytes(file.finish(dense(file, file.input([1, 64]), 8)))
    for quantised in (support.converted(model, ROWS), tmp_path / "model.tflite"):
        with pytest.raises(cortex_m.CompileError, match=r"quantised already.*weight_bits cannot"):
            cortex_m.compile(quantised, ROWS, weight_bits=4)


def test_weights_that_do_not_fit_4_bits_are_an_invalid_graph():
    layer = Linear.drawn(Draw(0, extreme=False), Value((1, 40)), 9, 40)
    with pytest.raises(InvalidGraph, match="do not fit 4 bits"):
        Layer.of(replace(layer.operator, has_nibbles=True), layer.input)


@pytest.mark.parametrize("widths", [Widths(), Widths(torch.int16)])
def test_a_second_pass_over_4_bit_weights_is_refused(widths):
    """It would read past them."""
    layer = with_nibbles(Linear.drawn_wide(Draw(0), widths, Value((6, 40)), 24, 40))
    for target in support.ONE_TARGET_PER_ISA:
        for call in candidates(layer, TARGETS[target]):
            fields = call.describe({}, call.tilings[-1])
            assert "one pass" in fault_in(call.function, fields | {"tile_channels": 16})
