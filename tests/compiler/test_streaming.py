"""Each call of a streamed model gives the bits of the unstreamed one on the latest window."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import cortex_m
from cortex_m.ir import Independent, Layer, Value
from cortex_m.ops import OPERATORS
from cortex_m.ops.drawing import Draw
from cortex_m.passes.stream_pass import stream
from cortex_m.passes.stream_units import ways_to_cut
from cortex_m.tests import random_graphs, support
from cortex_m.tests.random_streams import assert_same_bits, check_streams, windows_of
from cortex_m.tests.support import Lambda


def test_random_graphs():
    shares = [share for seed in range(10) for share in check_streams(seed)]
    assert sum(share < 0.6 for share in shares) >= 6


@pytest.mark.parametrize(
    "kind", [x for x in OPERATORS.values() if x.independent != Independent.NOTHING]
)
def test_any_units_of_a_layer_can_be_computed_alone(kind):
    for seed in range(6):
        draw = Draw(seed)
        layer = kind.example(draw)
        given = {x: draw.values(1, *x.shape, dtype=x.dtype) for x in layer.inputs}
        results = layer.run(given.get)
        for units in ways_to_cut(layer):
            count = len(units.writes[0])
            for part in units.parts(draw.random.permutation(count)[: draw.between(1, count)]):
                taken = [
                    x and given[x].flatten()[index].masked_fill(torch.tensor(index < 0), 0)
                    for x, index in zip(layer.operands, part.operands, strict=True)
                ]
                values = [x if x is None else Value(tuple(x.shape), x.dtype, data=x) for x in taken]
                alone = Layer.of(part.operator, *values).run(lambda value: value.data[None])
                for got, whole, index in zip(alone, results, part.results, strict=True):
                    assert torch.equal(got[0], whole.flatten()[index])


def log_spectrum(x, **framing):
    spectrum = torch.stft(x, 64, 16, window=torch.hann_window(64), return_complex=True, **framing)
    return torch.log(spectrum.abs().square() + 1e-3)


def separable(taps, dilation):
    depthwise = nn.Conv1d(8, 8, taps, dilation=dilation, groups=8)
    return nn.Sequential(depthwise, nn.Conv1d(8, 8, 1), nn.ReLU())


def causal(m, x):
    for layer in m.layers:
        x = x + layer(F.pad(x, (2 * layer.dilation[0], 0))).tanh()
    return x[:, :, -1]


def listener(**framing):
    def listen(m, x):
        return m.head(m.body(m.first(log_spectrum(x, **framing))).mean(2))

    body = nn.Sequential(separable(3, 1), separable(3, 2))
    return Lambda(listen, first=nn.Conv1d(33, 8, 1), body=body, head=nn.Linear(8, 3))


# The model, its input, the axis and step, the most of the window's products that a call may do, and
# the operators that run whole.
CASES = {
    "front end": (lambda: listener(center=False), (1, 640), 1, 16, 0.05, ["sum", "linear"]),
    "centred front end": (listener, (1, 640), -1, 32, 0.3, ["sum", "linear"]),
    "causal and dilated": (
        lambda: Lambda(
            causal, layers=nn.ModuleList(nn.Conv1d(4, 4, 3, dilation=d) for d in (1, 2, 4))
        ),
        (1, 4, 40),
        2,
        1,
        0.03,
        [],
    ),
    "time along the width": (
        lambda: nn.Sequential(
            nn.Conv2d(1, 8, (3, 5), padding=(1, 0)),
            nn.ReLU(),
            nn.MaxPool2d(2),
            nn.Conv2d(8, 8, (2, 3)),
            nn.Flatten(),
            nn.Linear(8 * 3 * 16, 2),
        ),
        (1, 1, 8, 40),
        3,
        2,
        0.1,
        ["linear"],
    ),
    "frames before a recurrent layer": (
        lambda: Lambda(
            lambda m, x: m.gru(m.norm(m.each(x)).relu())[0][:, -1],
            each=nn.Linear(64, 8),
            norm=nn.LayerNorm(8),
            gru=nn.GRU(8, 2, batch_first=True),
        ),
        (1, 20, 64),
        1,
        3,
        0.3,
        ["gru"],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_it_gives_the_window_s_bits_for_less_work(name):
    make, shape, axis, step, most, whole = CASES[name]
    model, target = make().eval(), support.ONE_TARGET_PER_ISA[list(CASES).index(name) % 3]
    calls = support.noise_calls([shape], 16, seed=0)
    windowed = cortex_m.compile(model, calls, target, **support.NO_SEARCH)
    streamed = cortex_m.compile(
        model, calls, target, stream_axis=axis, stream_step=step, **support.NO_SEARCH
    )
    steps = torch.randn(shape[axis] // step + 3, *streamed.report["inputs"][0]["shape"])
    (outputs,) = support.assert_all_agree(streamed, [(x,) for x in steps])
    assert torch.equal(outputs, windowed(windows_of(steps, shape, axis)))
    assert torch.equal(outputs[:, 0], streamed(torch.cat(list(steps), axis)))
    facts = streamed.report["streaming"]
    assert streamed.report["macs"] <= most * facts["window_macs"]
    assert [layer["operator"] for layer in facts["layers"] if layer["runs_whole"]] == whole


def test_beside_state_and_an_input_that_is_not_streamed():
    def step(m, x, gain):
        m.level = 0.5 * m.level + m.conv(x).amax(2) * gain
        return m.level

    model = Lambda(step, conv=nn.Conv1d(2, 4, 3), level=torch.zeros(1, 4))
    calls = support.noise_calls([(1, 2, 12), (1, 4)], 32, seed=0)
    windowed = cortex_m.compile(model, calls, **support.NO_SEARCH)
    streamed = cortex_m.compile(model, calls, stream_axis=2, stream_step=2, **support.NO_SEARCH)
    steps, gains = torch.randn(10, 1, 2, 2), torch.randn(10, 1, 4)
    (outputs,) = support.assert_all_agree(streamed, list(zip(steps, gains, strict=True)))
    assert torch.equal(outputs, windowed(windows_of(steps, (1, 2, 12), 2), gains))


def test_what_depends_on_its_place_in_the_window_runs_whole_and_is_warned_of():
    model = Lambda(
        lambda m, x: m.conv(x + m.places), conv=nn.Conv1d(4, 4, 3), places=torch.randn(4, 16)
    )
    with pytest.warns(cortex_m.AccuracyWarning, match="streaming saves nothing"):
        compiled = cortex_m.compile(model, torch.randn(16, 4, 16), stream_axis=2, stream_step=1)
    assert "Runs whole" in compiled.summary() and compiled(torch.randn(3, 4, 1)).shape == (3, 4, 14)


def test_steps_that_strides_allow_and_others():
    model = nn.Sequential(nn.Conv1d(2, 4, 3, 2), nn.ReLU(), nn.AvgPool1d(3), nn.Conv1d(4, 4, 2))
    graph = cortex_m.compile(model, torch.randn(16, 2, 61), **support.NO_SEARCH)._graph
    for step in (6, 12, 60, 61):
        assert_same_bits(graph, stream(graph, 2, step), "cortex-m4")
    for axis, step, message in (
        (2, 1, r"'0' \(conv2d\) 2 inputs apart. Steps that work are multiples of 6: 6, 12, 18"),
        (2, 4, r"'2' \(avg_pool2d\) 6 inputs apart"),
        (2, 62, "has only 61"),
        (3, 6, r"the input has the shape \[1, 2, 61\]"),
    ):
        with pytest.raises(cortex_m.CompileError, match=message):
            stream(graph, axis, step)
    for options in ({"stream_axis": 2}, {"stream_axis": 2, "stream_step": 0}):
        with pytest.raises(cortex_m.CompileError, match="stream_step"):
            cortex_m.compile(model, torch.randn(16, 2, 61), **options)


def test_a_ram_budget_counts_the_state():
    model, x = nn.Sequential(nn.Conv1d(8, 8, 9), nn.Conv1d(8, 8, 9)), torch.randn(16, 8, 17)
    options = {"stream_axis": 2, "stream_step": 1, **support.NO_SEARCH}
    with pytest.raises(cortex_m.CompileError, match="smallest ram_budget") as refusal:
        cortex_m.compile(model, x, ram_budget=100, **options)
    report = cortex_m.compile(model, x, ram_budget=refusal.value.smallest, **options).report
    assert report["arena_bytes"] + report["state_bytes"] == refusal.value.smallest


@pytest.mark.parametrize("target", support.ONE_TARGET_PER_ISA)
def test_a_chain_of_1d_layers_fits_a_ram_budget(target):
    def chain(m, x):
        x = m.first(x)
        return m.last(x + m.second(x).sigmoid())

    first = nn.Sequential(nn.Conv1d(2, 32, 5, padding=2), nn.ReLU())
    last = nn.Sequential(nn.MaxPool1d(2), nn.Conv1d(32, 2, 3, dilation=2))
    model = Lambda(chain, first=first, second=nn.Conv1d(32, 32, 3, padding=1, groups=32), last=last)
    calls = support.noise_calls([(1, 2, 500)], 8, seed=0)
    plain = cortex_m.compile(model, calls, target, **support.NO_SEARCH)
    assert random_graphs.smallest_budget(plain) < 4000 < 16000 < plain.report["arena_bytes"]
    small = cortex_m.compile(model, calls, target, ram_budget=4000, **support.NO_SEARCH)
    assert torch.equal(support.assert_all_agree(small, calls[:1])[0][0], plain(*calls[0]))
    assert all(layer["snr_db"] for layer in small.report["layers"] if layer["macs"])
