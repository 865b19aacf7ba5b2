"""The choice between 8 bits and 16: as asked, and by the search."""

import io
import sys

import pytest
import torch
from torch import nn

import cortex_m
from cortex_m.tests import imprecise_models, support
from cortex_m.tests.random_graphs import smallest_budget
from cortex_m.tests.support import Lambda, worst_column_db

pytestmark = pytest.mark.filterwarnings("error::cortex_m.AccuracyWarning")


def as_calls(samples):
    return [(x[None],) for x in samples]


def widths(compiled):
    return {layer["name"]: layer["dtype"] for layer in compiled.report["layers"]}


def port_types(compiled):
    return [port["dtype"] for port in (*compiled.report["inputs"], *compiled.report["outputs"])]


def chain():
    blocks = [nn.Sequential(nn.Linear(8, 8, bias=False), nn.ReLU()) for _ in range(3)]
    return nn.Sequential(*blocks, nn.Linear(8, 4, bias=False))


@pytest.mark.parametrize("case", imprecise_models.AT_THE_PORTS)
def test_free_ports_rescue_a_model_everywhere_that_it_runs(case, tmp_path):
    model, draw = case()
    target = support.ONE_TARGET_PER_ISA[imprecise_models.AT_THE_PORTS.index(case) % 3]
    compiled = cortex_m.compile(model, draw(300), target, io="auto", min_snr_db=30)
    fresh = draw(300)
    assert worst_column_db(model(fresh), compiled(fresh)) >= 25
    support.assert_all_agree(compiled, as_calls(fresh[35:39]))
    assert cortex_m.load(compiled.save(tmp_path))(fresh).equal(compiled(fresh))


def test_only_what_needs_it_is_widened_and_the_report_says_what_that_cost():
    model, draw = imprecise_models.small_difference()
    data, fresh = draw(200), draw(200)
    with pytest.warns(cortex_m.AccuracyWarning, match="With activations='auto' this reaches"):
        narrow = cortex_m.compile(model, data, activations="int8")
    mixed = cortex_m.compile(model, data)
    wide = cortex_m.compile(model, data, activations="int16", min_snr_db=0)

    assert worst_column_db(model(fresh), mixed(fresh)) > 17
    assert port_types(mixed) == port_types(wide) == ["int8", "int8"]
    assert [widths(mixed)[name] for name in ("stem.0", "first", "head.0")] == [
        "int8",
        "int16",
        "int8",
    ]
    cycles = [x.report["estimated_cycles"] for x in (narrow, mixed, wide)]
    assert cycles == sorted(set(cycles))

    widening = mixed.report["widening"]
    assert widening["extra_estimated_cycles"] == pytest.approx(cycles[1] - cycles[0], abs=1)
    assert widening["extra_pte_bytes"] == len(mixed.pte) - len(narrow.pte)
    assert widening["outputs_without"][0]["snr_db"] == narrow.report["outputs"][0]["snr_db"]
    assert {"where": "'first' (linear)", "what": "int16 result"} in widening["changes"]
    assert "Widened" in mixed.summary()
    support.assert_all_agree(mixed, as_calls(fresh[:3]))


def test_weights_get_finer_before_activations_get_wider():
    model = nn.Linear(16, 8)
    model.weight.data[0, 0] = 100
    data = torch.randn(200, 16)
    data[:, 0] = 0
    model.weight.data[0, 1:] = 0
    compiled = cortex_m.compile(model, data)
    assert [change["what"] for change in compiled.report["widening"]["changes"]] == [
        "per-channel weights"
    ]
    with pytest.warns(cortex_m.AccuracyWarning, match="per-tensor weights of"):
        kept = cortex_m.compile(model, data, module_weights={"": "per-tensor"})
    assert kept.report["layers"][0]["weights"] == "int8 per-tensor"


def test_weights_get_wider_where_a_scale_for_each_channel_is_not_enough():
    model, data = nn.Linear(16, 8), torch.randn(200, 16)
    model.weight.data[:, 0], data[:, 0] = 100, 0
    compiled = cortex_m.compile(model, data)
    assert compiled.report["layers"][0]["weights"].startswith("int16")
    (outputs,) = support.assert_all_agree(compiled, as_calls(data[:8]))
    assert support.decibels(model(data[:8]), outputs[:, 0]) > 30


def test_a_model_that_is_good_in_int8_stays_as_it_is():
    model, data = chain(), torch.randn(100, 8)
    expected = cortex_m.compile(model, data, activations="int8").pte
    assert cortex_m.compile(model, data).pte == expected
    assert cortex_m.compile(model, data, io="auto").pte == expected


@pytest.mark.parametrize(
    ("options", "inner", "ports"),
    [
        ({"activations": "int16"}, [16, 16, 16], "int8"),
        ({"io": "int16"}, [8, 8, 8], "int16"),
        ({"module_activations": {"1": "int16"}}, [8, 16, 8], "int8"),
        ({"activations": "int16", "module_activations": {"2": "int8"}}, [16, 16, 8], "int8"),
    ],
)
def test_widths_are_as_asked(options, inner, ports):
    compiled = support.check(chain(), (1, 8), **options)
    assert [widths(compiled)[f"{i}.0"] for i in range(3)] == [f"int{bits}" for bits in inner]
    assert port_types(compiled) == [ports, ports]


def test_sixteen_bits_leave_room_for_more_than_was_seen():
    model, data = chain(), torch.randn(100, 8)
    compiled = cortex_m.compile(model, data, activations="int16", io="int16")
    assert support.decibels(model(1.8 * data), compiled(1.8 * data)) > 35


def test_a_cats_scale_does_not_spread_back_to_its_parts():
    model = Lambda(lambda _, x: (torch.cat([y := x.sigmoid(), 500 * x], 1), 2 * y - 1))
    data = torch.randn(100, 4)
    compiled = cortex_m.compile(model, data, activations="int8", min_snr_db=-50)
    assert support.decibels(model(data)[1], compiled(data)[1]) > 35


def test_a_waveform_never_gets_a_scale_for_each_sample():
    loudness = torch.logspace(0, -3, 32)
    model = Lambda(lambda _, x: torch.fft.rfft(x / loudness).abs())
    compiled = cortex_m.compile(model, torch.randn(40, 32) * loudness, io="auto", min_snr_db=10)
    assert compiled.report["inputs"][0]["scale_axis"] is None


def test_the_budget_holds_and_is_blamed():
    lift = nn.Conv2d(1, 8, 1)
    lift.bias.data += 60
    model = Lambda(lambda m, x: ((y := m.lift(x)) - y.flip(2)).amax(1), lift=lift)
    data = torch.randn(40, 1, 12, 12)
    with pytest.warns(cortex_m.AccuracyWarning):
        budget = smallest_budget(cortex_m.compile(model, data, activations="int8"))
    assert cortex_m.compile(model, data).report["arena_bytes"] > budget
    with pytest.warns(cortex_m.AccuracyWarning, match="A larger ram_budget"):
        assert cortex_m.compile(model, data, ram_budget=budget).report["arena_bytes"] <= budget


def test_the_search_goes_round_a_layer_that_is_too_large_for_16_bits():
    difference, draw = imprecise_models.small_difference()
    model = Lambda(
        lambda m, x, y: (m.difference(x), m.norm(2 * y + y.flip(1))[:, :4]),
        difference=difference,
        norm=nn.LayerNorm(33_000),
    )
    calls = [(x[None], torch.randn(1, 33_000)) for x in draw(24)]
    with pytest.raises(cortex_m.CompileError, match="32,768"):
        cortex_m.compile(model, calls, activations="int16")
    assert widths(cortex_m.compile(model, calls, min_snr_db=10))["difference.first"] == "int16"


@pytest.mark.parametrize("seed", [3, 11])
def test_the_search_aims_higher_where_its_trials_were_too_hopeful(seed):
    """A near tie between two experts can fall one way in a trial, and the other in the end."""

    def forward(m, x):
        gates, chosen = m.gate(x).topk(2)
        experts = m.experts(x).view(1, 4, 6).gather(1, chosen[..., None].expand(1, 2, 6))
        return (experts * gates.softmax(1)[..., None]).sum(1)

    torch.manual_seed(seed)
    model = support.Lambda(forward, experts=nn.Linear(8, 24), gate=nn.Linear(8, 4))
    compiled = cortex_m.compile(model, torch.randn(100, 8), io="auto", min_snr_db=30)
    assert compiled.report["outputs"][0]["worst_feature_snr_db"] >= 27


def test_the_search_shows_progress(monkeypatch):
    stream = io.StringIO()
    stream.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", stream)
    model, draw = imprecise_models.small_difference()
    cortex_m.compile(model, draw(50), io="auto")
    assert "Trying precisions" in stream.getvalue()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"activations": "int4"}, "unknown activations 'int4'"),
        ({"io": 16}, "unknown io 16"),
        ({"module_activations": {"0": "float"}}, "unknown activations 'float'"),
        ({"module_activations": {"head": "int16"}}, "'head'"),
        ({"module_activations": ["0"]}, "must be a mapping"),
        ({"min_snr_db": float("nan")}, "min_snr_db must be a number"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(cortex_m.CompileError, match=message):
        cortex_m.compile(chain(), torch.randn(20, 8), **options)
