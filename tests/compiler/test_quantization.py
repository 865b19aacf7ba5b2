"""What keeps a model near float, and what compiling promises besides."""

import copy
import io
import sys
import warnings

import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import cortex_m
from cortex_m import quantizer
from cortex_m.quantizer import spellings
from cortex_m.tests import ordinary_models, support

NOTHING = dict.fromkeys(
    ["equalize", "bias_correction", "adaptive_rounding", "robust_ranges"], False
)


def ratio(model, calibration, test, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", cortex_m.AccuracyWarning)
        compiled = cortex_m.compile(model, calibration, activations="int8", **options)
    return support.decibels(model(test), compiled(test))


def uneven(activation=nn.ReLU):
    """A separable block whose channels differ a hundredfold in size."""
    model = nn.Sequential(
        nn.Conv2d(4, 16, 1),
        activation(),
        nn.Conv2d(16, 16, 3, groups=16),
        activation(),
        nn.Conv2d(16, 8, 1),
    )
    sizes = torch.logspace(-1, 1, 16)
    model[0].weight.data *= sizes.view(-1, 1, 1, 1)
    model[0].bias.data *= sizes
    model[2].weight.data /= sizes.view(-1, 1, 1, 1)
    return model.eval()


def test_equalisation_rescues_uneven_channels():
    model, data = uneven(), torch.randn(48, 4, 6, 6)
    plain = ratio(model, data[:32], data[32:], **NOTHING)
    assert ratio(model, data[:32], data[32:], **NOTHING | {"equalize": True}) > plain + 10


@pytest.mark.parametrize(
    ("activation", "changes"),
    [(nn.ReLU, True), (nn.LeakyReLU, True), (nn.ReLU6, False), (nn.SiLU, False)],
)
def test_equalisation_keeps_the_float_function(activation, changes):
    model, x = uneven(activation), 3 * torch.randn(1, 4, 6, 6)
    graph = quantizer.canonicalize(torch.export.export(model, (x,)).module(check_guards=False))
    code = graph.code
    quantizer.equalize(graph, [(x,)], quantizer.CortexMQuantizer())
    assert (graph.code != code) == changes
    torch.testing.assert_close(graph(x), model(x), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(("switch", "mean"), [("bias_correction", 3), ("adaptive_rounding", 0)])
def test_rounding_with_the_data_in_view_helps(switch, mean):
    model, data = nn.Linear(64, 16), torch.randn(400, 6) @ torch.randn(6, 64) / 3 + mean
    model.weight.data[:, 0] *= 20
    data[:, 0] = 0
    plain = ratio(model, data[:300], data[300:], **NOTHING)
    assert ratio(model, data[:300], data[300:], **NOTHING | {switch: True}) > plain + 3


def test_recurrent_weights_are_rounded_with_the_data_in_view():
    model = support.Lambda(lambda m, x: m.gru(x)[0], gru=nn.GRU(32, 8, batch_first=True))
    data = torch.randn(100, 3, 4) @ torch.randn(4, 32) / 3 + 1
    model.gru.weight_ih_l0.data[:, 0] *= 20
    data[..., 0] = 0
    plain = ratio(model, data[:80], data[80:], **NOTHING)
    assert ratio(model, data[:80], data[80:]) > plain + 6


def test_ranges_withstand_an_outlier():
    model, data = (
        nn.Sequential(nn.Linear(32, 32), nn.ReLU(), nn.Linear(32, 8)),
        torch.randn(200, 32),
    )
    data[7, 3] = 1000
    assert ratio(model, data[:100], data[100:]) > 28
    assert ratio(model, data[:100], data[100:], robust_ranges=False) < 15


def test_a_rare_sign_is_no_outlier():
    data = -torch.rand(40, 1)
    data[:2, 0] = torch.tensor([0.9, 0.01])
    data[2:5] = 0.01
    assert ratio(support.Lambda(lambda _, x: x), data, data) > 40


def test_the_largest_of_many_tensors_that_share_a_scale_is_no_outlier():
    parts = nn.ModuleList(nn.Linear(4, 2) for _ in range(50))
    parts[0].weight.data *= 20
    model = support.Lambda(lambda m, x: torch.cat([part(x) for part in m.parts], 1), parts=parts)
    data = torch.randn(32, 4)
    assert ratio(model, data, data) > 22


@pytest.mark.parametrize("weights", ["per-tensor", "per-channel"])
def test_dead_channels_and_constant_tensors(weights):
    model = nn.Sequential(
        nn.Conv2d(3, 32, 3),
        nn.ReLU(),
        nn.Conv2d(32, 32, 3, groups=32),
        nn.ReLU(),
        nn.AdaptiveAvgPool2d(2),
        nn.Conv2d(32, 8, 1),
    )
    model[0].weight.data[:10] = 0
    model[0].weight.data[10:12] *= 1e-9
    model[5].weight.data[:, 20:26] = 0
    compiled = support.check(model.eval(), (1, 3, 8, 8), weights=weights)
    assert compiled.report["layers"][0]["output_shape"][-1] == 16

    calls = support.noise_calls([(1, 3, 8, 8)], 48, seed=1)
    whole, x = (
        cortex_m.compile(model, calls, weights=weights, remove_dead_channels=False),
        5 * torch.randn(50, 3, 8, 8),
    )
    assert whole.report["layers"][0]["output_shape"][-1] == 32
    assert whole(x).equal(compiled(x))

    model[0].weight.data[:] = 0
    support.check(model, (1, 3, 8, 8), weights=weights)
    assert cortex_m.compile(model, torch.zeros(4, 3, 8, 8))(x).isfinite().all()


def test_a_constant_channel_stays_where_padding_would_show_it():
    model = nn.Sequential(nn.Conv2d(3, 16, 1), nn.ReLU(), nn.Conv2d(16, 4, 3, padding=1))
    model[0].weight.data[:8], model[0].bias.data[:8] = 0, 1
    assert support.check(model.eval(), (1, 3, 5, 5)).report["layers"][0]["output_shape"][-1] == 16


def test_a_cameras_bytes_go_in_as_they_are():
    pixels = torch.randint(0, 256, (16, 3, 6, 6))
    compiled = cortex_m.compile(
        nn.Conv2d(3, 4, 3), pixels / 255 * 0.6, input_quantization=(1 / 255, -128)
    )
    assert compiled.encode(pixels / 255)[0][:, 0].equal(
        (pixels - 128).permute(0, 2, 3, 1).to(torch.int8)
    )


def test_the_model_is_untouched_and_the_bytes_repeat(tmp_path):
    model, calls = (
        ordinary_models.MODELS["residual"]()[0],
        ordinary_models.samples("residual", 8, 1),
    )
    exported = torch.export.export(model, calls[0])
    before, code, generator = (
        copy.deepcopy(model.state_dict()),
        str(exported.graph),
        torch.get_rng_state(),
    )
    data = torch.cat([x for (x,) in calls])
    loader = DataLoader(TensorDataset(data, torch.zeros(8)), batch_size=3)
    forms = [
        (model, calls),
        (exported, data.numpy()),
        (model, loader),
        (model, iter(data)),
        (model, data[:, None].double()),
    ]
    folders = [cortex_m.compile(*form).save(tmp_path / str(i)) for i, form in enumerate(forms)]

    assert all(tensor.equal(before[name]) for name, tensor in model.state_dict().items())
    assert (str(exported.graph), torch.get_rng_state().tolist()) == (code, generator.tolist())
    contents = [
        {p.relative_to(f): p.read_bytes() for p in f.rglob("*") if p.is_file()} for f in folders
    ]
    assert all(other == contents[0] for other in contents)


def test_any_number_of_samples_runs():
    model, data = nn.Linear(4, 3), torch.randn(9, 4)
    compiled = cortex_m.compile(torch.export.export(model, (data[:2],)), data)
    for count in (1, 2, 5):
        torch.testing.assert_close(compiled(data[:count]), model(data[:count]), atol=0.06, rtol=0)


def test_a_poor_result_warns_and_names_the_layer():
    model = uneven(nn.Hardswish)
    model[2].weight.data *= torch.logspace(2, -2, 16).view(-1, 1, 1, 1)
    model[2].bias.data[:] = 0
    model[4].weight.data *= torch.logspace(-4, 2, 16).view(1, -1, 1, 1)
    with pytest.warns(cortex_m.AccuracyWarning, match=r"far from float.*'2'.*per-channel"):
        compiled = cortex_m.compile(model, torch.randn(16, 4, 6, 6), activations="int8")
    assert compiled.report["warnings"]


def test_poor_indices_warn():
    model = support.Lambda(lambda _, x: x[:, 1:].argmax(1))
    data = torch.randn(64, 6) * torch.tensor([1000, 1, 1, 1, 1, 1])
    with pytest.warns(cortex_m.AccuracyWarning, match="of the same indices"):
        compiled = cortex_m.compile(model, data)
    share = float((compiled(data) == model(data)).float().mean())
    assert compiled.report["outputs"][0]["agreement"] == pytest.approx(share, abs=1e-4)
    assert "the same as float's" in compiled.summary()


def test_a_rewrite_that_changes_the_model_is_noticed(monkeypatch):
    monkeypatch.setitem(spellings.RULES, "sin", lambda node: torch.cos)
    with pytest.warns(cortex_m.AccuracyWarning):
        cortex_m.compile(support.Lambda(lambda _, x: x.sin()), torch.randn(8, 4))


def test_progress_shows_only_on_a_terminal(monkeypatch):
    for on_terminal in (False, True):
        stream = io.StringIO()
        stream.isatty = lambda answer=on_terminal: answer
        monkeypatch.setattr(sys, "stderr", stream)
        cortex_m.compile(nn.Linear(4, 2), torch.randn(8, 4))
        assert ("Planning memory" in stream.getvalue()) == on_terminal == bool(stream.getvalue())
