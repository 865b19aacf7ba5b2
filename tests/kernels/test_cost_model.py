"""The cost model against the cycles that the timing rules give for QEMU's trace.

If one of these fails after a change to a kernel or to those rules, run //bench:fit_costs.
"""

from functools import cache

import numpy as np
import pytest
import torch
from torch import nn

import cortex_m
from cortex_m.bench import fit_costs
from cortex_m.bench.cost_samples import TARGET_OF_TIMING, draw_samples, trace_samples
from cortex_m.kernels import costs
from cortex_m.kernels.choosing import choose_call
from cortex_m.kernels.registry import candidates
from cortex_m.ops.drawing import Draw
from cortex_m.simulator import Firmware
from cortex_m.tests import support
from cortex_m.tests.random_layers import any_layer

UNSEEN_SEEDS = range(fit_costs.SEEDS.stop, fit_costs.SEEDS.stop + 40)


@cache
def traced(timing):
    target = TARGET_OF_TIMING[timing]
    samples = list(draw_samples(target, UNSEEN_SEEDS, each=1))
    return samples, list(trace_samples(samples, target, [support.kernel_archive(target.name)]))


def assert_close(timing):
    samples, cycles = traced(timing)
    errors = abs(fit_costs.relative_errors(samples, cycles, TARGET_OF_TIMING[timing]))
    assert len(samples) > 50
    assert np.median(errors) < 0.02, "the typical error is too large"
    follows_data = any(sample.is_worst_case for sample in samples)
    assert np.percentile(errors, 95) < (0.15 if follows_data else 0.11), "too many errors are large"
    # The worst are a few rows at a border, and C whose branches follow the data.
    assert errors.max() < 0.6, f"the largest error is in {samples[errors.argmax()].title}"


@pytest.mark.parametrize("timing", TARGET_OF_TIMING)
def test_single_calls(timing):
    assert_close(timing)


@pytest.mark.parametrize(
    ("timing", "event", "factor"),
    [("m0plus", "thumb_gemm.block_depth", 2), ("m55", "softmax.step", 2)],
)
def test_a_planted_wrong_rate_is_caught(timing, event, factor, monkeypatch):
    monkeypatch.setitem(costs.RATES[timing], event, costs.RATES[timing][event] * factor)
    with pytest.raises(AssertionError, match="error"):
        assert_close(timing)


def test_fitting_finds_a_rate_again():
    event, rates = "dsp_gemm.block_depth", costs.RATES["m4"]
    others = {name: rate for name, rate in rates.items() if name != event}
    assert fit_costs.fit(*traced("m4"), others) == {event: pytest.approx(rates[event], rel=0.1)}


def test_every_event_has_a_rate():
    draw = Draw(UNSEEN_SEEDS.start)
    for layer in (any_layer(draw) for _ in range(300)):
        for target in TARGET_OF_TIMING.values():
            for call in candidates(layer, target):
                assert call.least_cycles > 0
                assert call.cycles(call.tilings[0], 1) > 0


def test_a_missing_rate_names_the_remedy(monkeypatch):
    monkeypatch.setitem(costs.RATES, "m4", {})
    with pytest.raises(LookupError, match="fit_costs"):
        choose_call(any_layer(Draw(0)), TARGET_OF_TIMING["m4"])


def images():
    layers = [nn.Conv2d(3, 16, 3, padding=1), nn.ReLU(), nn.Conv2d(16, 16, 3, 1, 1, groups=16)]
    layers += [nn.ReLU(), nn.Conv2d(16, 8, 1), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(800, 10)]
    return nn.Sequential(*layers, nn.Softmax(1)).eval(), (1, 3, 20, 20)


def growing():
    layers = [nn.Conv2d(12, 8, 3, padding=1), nn.Conv2d(8, 8, 3, padding=1), nn.Conv2d(8, 16, 1)]
    return nn.Sequential(*layers).eval(), (1, 12, 40, 40)


def sequence():
    parts = {"lstm": nn.LSTM(8, 16, batch_first=True), "norm": nn.LayerNorm(16)}
    return support.Lambda(lambda m, x: m.norm(m.lstm(x)[0]).mean(1), **parts), (1, 12, 8)


@pytest.mark.filterwarnings("ignore::cortex_m.AccuracyWarning")
@pytest.mark.parametrize(
    ("build", "target", "ram_budget", "sign"),
    [
        (images, "cortex-m0plus", None, "cm_depthwise_by_channel"),
        (images, "cortex-m55", 4500, "cm_slide"),
        (growing, "cortex-m4", None, "from the last row up"),
        (sequence, "cortex-m7", None, "cm_lstm"),
    ],
)
def test_whole_models(build, target, ram_budget, sign, tmp_path):
    """`sign` is what the C has if the model runs in the way that the case is here for."""
    torch.manual_seed(0)
    model, shape = build()
    calls = support.noise_calls([shape], 4, seed=1)
    compiled = cortex_m.compile(model, calls, target, ram_budget=ram_budget)
    assert sign in (compiled.save(tmp_path) / "model.c").read_text()
    inputs = [x.numpy() for x in compiled.encode(calls[0][0][None])]
    with Firmware(tmp_path, kernels=support.kernel_archive(target)) as firmware:
        cycles = sum(layer.estimated_cycles for layer in firmware.profile(inputs))
        # The model can only guess how many inputs are skipped.
        error = 0.12 if firmware.time_depends_on_data else 0.04
    assert compiled.report["estimated_cycles"] == pytest.approx(cycles, rel=error)
