"""The accuracy check: what it must notice, whom it blames, and what it lets pass."""

import re

import pytest
import torch
from torch import nn

import cortex_m
from cortex_m.tests import imprecise_models
from cortex_m.tests.support import Lambda, worst_column_db

pytestmark = pytest.mark.filterwarnings("error::cortex_m.AccuracyWarning")


def warned(model, data, match, **options):
    with pytest.warns(cortex_m.AccuracyWarning, match=match):
        return cortex_m.compile(model, data, **options)


@pytest.mark.parametrize(
    ("case", "cause"),
    [
        (imprecise_models.thermostat, "scale of output 0"),
        (imprecise_models.detector, r"\(cat\), shared by all the parts"),
        (imprecise_models.customers, "scale of input 'inputs_0'"),
        (imprecise_models.vocabulary, r"\(softmax\)"),
        (imprecise_models.knocks, "clipping of"),
    ],
)
def test_the_warning_blames_the_cause_and_its_advice_has_been_tried(case, cause):
    model, draw = case()
    data = draw(300)
    (warning,) = warned(model, data, f"far from float.*Most is lost in [^;]*{cause}").report[
        "warnings"
    ]
    promised = float(re.search(r"With io='auto' this reaches ([\d.]+) dB", warning)[1])
    assert "per-channel" not in warning
    output = cortex_m.compile(model, data, io="auto").report["outputs"][0]
    assert promised in [figure for name, figure in output.items() if name.endswith("snr_db")]


def test_a_large_mean_hides_nothing():
    model, draw = imprecise_models.thermostat()
    compiled, fresh = warned(model, draw(300), "far from float"), draw(300)
    output = compiled.report["outputs"][0]
    assert output["snr_db"] > 35
    assert output["centred_snr_db"] < 20
    worst = worst_column_db(model(fresh), compiled(fresh))
    assert output["worst_feature_snr_db"] == pytest.approx(worst, abs=2)


def test_a_classifier_is_judged_by_its_choices():
    # A level that all the classes share gives a good ratio, and no information.
    model = Lambda(lambda _, x: x[:, :1] * 100 + x[:, 1:])
    compiled = warned(model, torch.randn(200, 6), "of the same classes", activations="int8")
    assert compiled.report["outputs"][0]["centred_snr_db"] > 30
    assert compiled.report["outputs"][0]["class_agreement"] < 0.8


def test_a_channel_that_is_constant_in_float_is_no_fault():
    model = nn.Linear(8, 4)
    model.weight.data[2] = 0
    assert cortex_m.compile(model, torch.randn(100, 8)).report["widening"] is None


def test_samples_that_set_no_range_are_judged():
    # Each of these samples fits the range that it helped to set.
    data = torch.rand(50, 4)
    data[22] += 2.5
    options = {"robust_ranges": False, "activations": "int8"}
    output = warned(nn.Identity(), data, "far from float", **options).report["outputs"][0]
    assert output["snr_db"] > 40


def test_the_goal_decides_what_is_warned_of():
    model, data = nn.Linear(8, 4), torch.randn(100, 8)
    warned(model, data, "where min_snr_db is 60", min_snr_db=60)
    model, draw = imprecise_models.vocabulary()
    assert not cortex_m.compile(model, draw(100), min_snr_db=-20).report["warnings"]


def test_fixed_input_quantization_is_blamed_and_left_alone():
    data = torch.rand(100, 8) / 100
    options = {"input_quantization": (1 / 255, -128), "io": "auto"}
    compiled = warned(nn.Linear(8, 4), data, "Check input_quantization", **options)
    assert compiled.report["inputs"][0]["dtype"] == "int8"


@pytest.mark.parametrize(("copies", "distinct"), [(1, 1), (50, 1), (30, 3)])
def test_too_few_distinct_samples_warn(copies, distinct):
    data = torch.randn(distinct, 16).repeat(copies, 1)
    warned(nn.Linear(16, 4), data, f"only {distinct} distinct sample")


def test_an_input_that_never_varies_is_named():
    class Gain(nn.Module):
        def forward(self, signal, volume):
            return signal * volume

    calls = [(torch.randn(1, 8), torch.full((1, 1), 0.5)) for _ in range(40)]
    warned(Gain(), calls, "input 'volume' never varies")


def test_the_eager_module_is_the_judge_and_not_its_export():
    model = Lambda(lambda _, x: x.tanh() if torch.compiler.is_exporting() else x.sin())
    warned(model, 3 * torch.randn(40, 8), "behaves otherwise under torch.export")


def count_calls(module, x):
    module.calls += 1
    return x * module.calls


def add_pythons_noise(module, x):
    return x + next(module.numbers)


@pytest.mark.parametrize("function", [count_calls, add_pythons_noise])
def test_a_model_that_is_no_function_of_its_inputs_is_refused(function):
    model = Lambda(function, calls=0, numbers=iter(torch.rand(1000).tolist()))
    with pytest.raises(cortex_m.CompileError, match="not a function of its inputs"):
        cortex_m.compile(model, torch.randn(20, 4))
    assert model.calls == 0
