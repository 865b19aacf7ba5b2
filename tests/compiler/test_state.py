"""Models that keep state: found, calibrated and judged closed loop, and run every way."""

import collections
import subprocess
import warnings
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader

import cortex_m
from cortex_m.cli.main import main
from cortex_m.compiler.eager import unchanged
from cortex_m.tests import support
from cortex_m.tests.stateful_models import (
    MODELS,
    gru_from_none,
    noise,
    past_frames,
    slow_average,
    slow_waves,
)
from cortex_m.tests.support import Lambda

PRECISE = {"io": "auto", "min_snr_db": 30}


def closed_loop(model, frames):
    with torch.no_grad(), unchanged(model):
        return torch.cat([model(frame[None]).clone() for frame in frames])


@pytest.mark.parametrize("case", MODELS)
def test_it_holds_over_many_calls(case):
    model, draw = case()
    target = support.ONE_TARGET_PER_ISA[MODELS.index(case) % 3]
    compiled = cortex_m.compile(model, draw(150), target, **PRECISE)
    frames = draw(600 if case in (gru_from_none, past_frames, slow_average) else 150)
    (outputs,) = support.assert_all_agree(compiled, [(frame[None],) for frame in frames])
    assert support.worst_column_db(closed_loop(model, frames), outputs[:, 0]) >= 25
    assert compiled.report["state_bytes"] > 0 and not compiled.report["warnings"]


def recurrent(kind, keep=0.0, admit=0.0, fresh=0.0):
    """With these added to its gates' biases."""

    def step(m, x):
        y, m.memory = m.rnn(x[:, None], m.memory)
        return y[:, 0]

    rnn = kind(4, 4, batch_first=True)
    with torch.no_grad():
        rnn.bias_hh_l0[:12] += torch.tensor([admit, keep, fresh]).repeat_interleave(4)
    return Lambda(step, rnn=rnn, memory=None)


@pytest.mark.parametrize(("kind", "admit"), [(nn.GRU, 0), (nn.LSTM, -7)])
def test_a_slow_unit_is_not_held_still_by_rounding(kind, admit):
    model, frames = recurrent(kind, keep=7, admit=admit), slow_waves(1200)
    compiled = cortex_m.compile(model, slow_waves(300), io="int16", min_snr_db=30)
    assert support.operators(compiled)[0].startswith("fine_")
    (outputs,) = support.assert_all_agree(compiled, [(frame[None],) for frame in frames])
    assert support.decibels(closed_loop(model, frames)[-200:], outputs[-200:, 0]) >= 35


def test_a_cell_s_range_comes_from_the_data():
    """It counts up to about 100, and is back at zero only as many steps later."""
    model = recurrent(nn.LSTM, keep=12, admit=12)
    with torch.no_grad():
        model.rnn.weight_hh_l0.zero_()
        model.rnn.weight_ih_l0[8:12] = 1
    frames = torch.tensor([1.0] * 100 + [-1.0] * 150)[:, None] + 0.1 * torch.randn(250, 4)
    compiled = cortex_m.compile(model, frames)
    assert support.decibels(closed_loop(model, frames), compiled(frames)) >= 25


def test_a_slow_tensor_may_pass_zero_though_the_data_never_did():
    model = Lambda(lambda m, x: m.level.lerp_(x, 0.5) + 1, level=torch.zeros(1, 1))
    frames = torch.linspace(0, 3, 100).sin()[:, None] * -0.95
    compiled = cortex_m.compile(model, frames)
    assert compiled(torch.full((20, 1), -1.1))[-1] == pytest.approx(-0.1, abs=0.02)


def test_drift_is_warned_of():
    model, draw = slow_average()
    with pytest.warns(cortex_m.AccuracyWarning, match="8-bit scale of state 'level'"):
        compiled = cortex_m.compile(model, draw(300), activations="int8", min_snr_db=30)
    assert compiled.report["outputs"][0]["late_snr_db"] < 27


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (lambda: torch.rand(200, 4), "'total' is still growing after 200 calls"),
        (lambda: cortex_m.Recordings(torch.randn(20, 5, 4)), "longest recording has only 5 calls"),
        (lambda: DataLoader(torch.randn(40, 4), 8, shuffle=True), "shuffles"),
    ],
)
def test_data_that_cannot_show_the_state_s_range_is_warned_of(data, message):
    model = Lambda(lambda m, x: m.total.add_(x) * 2, total=torch.zeros(1, 4))
    compiled = cortex_m.compile(model, data(), **support.NO_SEARCH)
    assert any(message in warning for warning in compiled.report["warnings"])


def test_recordings_are_reset_between_their_parts():
    model = Lambda(lambda m, x: m.total.add_(x) * 2, total=torch.zeros(1, 4))
    parts = torch.rand(4, 50, 4)
    apart, joined = (
        cortex_m.compile(model, data, **support.NO_SEARCH).report["outputs"][0]["scale"]
        for data in (cortex_m.Recordings(parts), parts.flatten(0, 1))
    )
    assert 3 < joined / apart < 5
    assert not model.total.any()


class Passed(nn.Module):
    def __init__(self, returns=lambda y, memory: (y, memory)):
        super().__init__()
        self.lstm, self.head, self.returns = nn.LSTM(4, 6), nn.Linear(6, 2), returns

    def forward(self, x, memory):
        y, memory = self.lstm(x, memory)
        return self.returns(self.head(y), memory)


def passed_by_hand(model, frames, memory):
    outputs = []
    for frame in frames:
        y, memory = model.lstm(frame[None], memory)
        outputs.append(model.head(y))
    return torch.cat(outputs)


Named = collections.namedtuple("Named", "memory y")
torch.utils._pytree._register_namedtuple(Named, serialized_type_name="Named")


@pytest.mark.parametrize(
    ("returns", "output"),
    [
        (lambda y, memory: (y, memory), 1),
        (lambda y, memory: {"y": y, "next": memory}, "next"),
        (lambda y, memory: Named(memory, y), "memory"),
    ],
)
def test_state_that_is_passed_in_and_out(returns, output):
    model, frames, initial = Passed(returns), torch.randn(60, 4), tuple(torch.randn(2, 1, 6))
    compiled = cortex_m.compile(model, frames, state={"memory": (output, initial)})
    assert (len(compiled.report["inputs"]), len(compiled.report["outputs"])) == (1, 1)
    assert support.decibels(passed_by_hand(model, frames, initial), compiled(frames)) > 30


def test_calls_may_include_the_state_wherever_it_stands():
    class StateFirst(nn.Module):
        def forward(self, level, x):
            return level + x, 0.5 * x

    frames = torch.randn(40, 1, 4)
    calls = [(torch.zeros(1, 4), x) for x in frames]
    compiled = cortex_m.compile(StateFirst(), calls, state={"level": 1})
    assert [port["name"] for port in compiled.report["inputs"]] == ["x"]
    assert support.decibels(frames[1:] + 0.5 * frames[:-1], compiled(frames)[1:]) > 30


def test_without_the_option_it_keeps_its_interface_and_is_warned_about():
    calls = [(torch.randn(1, 4), tuple(torch.randn(2, 1, 6))) for _ in range(16)]
    with pytest.warns(cortex_m.AccuracyWarning, match="state={'memory_0': 1, 'memory_1': 2}"):
        compiled = cortex_m.compile(Passed(), calls, **support.NO_SEARCH)
    assert (len(compiled.report["inputs"]), compiled.report["state_bytes"]) == (3, 0)


def counts_calls(m, x):
    m.ring[:, m.at % 4] = x[:, 0]
    m.at += 1
    return m.ring * 2


def starts_from_its_input(m, x):
    m.level = x if m.level is None else 0.9 * m.level + 0.1 * x
    return m.level


def grows(m, x):
    m.seen = torch.cat([m.seen, x])
    return m.seen.mean(0, True)


MEMORY = torch.zeros(1, 6), torch.zeros(1, 6)


@pytest.mark.parametrize(
    ("model", "state", "message"),
    [
        (
            Lambda(counts_calls, ring=torch.zeros(1, 4), at=0),
            None,
            "call 1 on.* a count or an index",
        ),
        (Lambda(starts_from_its_input, level=None), None, "first call is not like its others"),
        (Lambda(grows, seen=torch.zeros(0, 4)), None, "'seen' changes its shape"),
        (Passed(), {"memory": 1}, "needs its initial value"),
        (Passed(), {"h": 1}, "arguments of the model's forward are 'x', 'memory'"),
        (Passed(), {"memory": (2, MEMORY)}, "output 2, but the model has 3"),
        (Passed(), {"memory": (0, MEMORY)}, r"float32\[1, 6\], so it cannot take output 0"),
        (Passed(), {"memory": ("hn", MEMORY)}, "only positions"),
        (Passed(), ["memory"], "must be a mapping"),
    ],
)
def test_is_refused(model, state, message):
    with pytest.raises(cortex_m.CompileError, match=message):
        cortex_m.compile(model, torch.randn(20, 4), state=state)


def test_what_a_model_only_writes_down_is_not_state():
    def step(m, x):
        m.table = torch.linspace(1, 2, 4) if m.table is None else m.table
        m.last = x * m.table
        m.log.append(m.last)
        m.means = torch.cat([m.means, x.mean(1)])
        m.peak.copy_(m.peak.maximum(x))
        return m.last

    model = Lambda(step, table=None, last=None, log=[], means=torch.zeros(0))
    model.register_buffer("peak", torch.zeros(1, 4))
    assert cortex_m.compile(model, torch.randn(20, 4)).report["state_bytes"] == 0
    assert (model.table, model.log, model.peak.any()) == (None, [], False)


@dataclass
class Slot:
    total: torch.Tensor | None


def test_state_may_be_complex_or_in_objects_that_are_no_modules():
    def forward(m, x):
        first, second = m.cache.slots
        first.total.mul_(0.5).add_(m.layer(x))
        second.total = x if second.total is None else x + second.total * 0.5
        m.phasor = m.phasor * (0.6 + 0.5j) + x
        return first.total * m.gain + second.total + m.phasor.imag

    layer, slots = nn.Linear(4, 4), [Slot(torch.zeros(1, 4)), Slot(None)]
    parts = {"cache": SimpleNamespace(slots=slots), "phasor": torch.zeros(1, 4, dtype=torch.cfloat)}
    model = Lambda(forward, layer=layer, gain=layer.bias * 2, **parts)  # the gain has a history
    frames = torch.randn(80, 4)
    compiled = cortex_m.compile(model, frames, **support.NO_SEARCH)
    assert not slots[0].total.any() and slots[1].total is None
    calls = [(x,) for x in frames[:12].split(1)]
    (found,) = support.assert_all_agree(compiled, calls)
    assert support.decibels(support.float_outputs(model, calls)[0], found) > 28


def test_a_session_and_a_reopened_folder_keep_state(tmp_path):
    model, draw = past_frames()
    compiled, frames = cortex_m.compile(model, draw(40)), draw(6)
    expected, session = compiled(frames), cortex_m.load(compiled.save(tmp_path)).start()
    for _ in range(2):
        assert torch.equal(torch.cat([session(frame[None]) for frame in frames]), expected)
        session.reset()
    assert not torch.equal(compiled(frames[3:]), expected[3:])


TWO_STREAMS = r"""
#include <stdio.h>
#include "model.h"
static _Alignas(MODEL_ARENA_ALIGN) uint8_t arena[MODEL_ARENA_BYTES];
static _Alignas(MODEL_ARENA_ALIGN) uint8_t first[MODEL_STATE_BYTES], second[MODEL_STATE_BYTES];
int main(void) {
  if (model_self_test(arena, first) || model_reset(second) || !model_step(arena, NULL)) return 1;
  for (int n = 0; fread(model_input(arena, 0), MODEL_INPUT0_BYTES, 1, stdin); n++) {
    if (model_step(arena, n % 2 ? second : first)) return 2;
    fwrite(model_output(arena, 0), MODEL_OUTPUT0_BYTES, 1, stdout);
  }
  return 0;
}
"""


def test_two_instances_share_an_arena(tmp_path):
    model, draw = past_frames()
    compiled = cortex_m.compile(model, draw(40))
    (compiled.save(tmp_path) / "main.c").write_text(TWO_STREAMS)
    flags = ["-Wall", "-Wextra", "-Werror", "-o", tmp_path / "main"]
    subprocess.run(["cc", *flags, *tmp_path.rglob("*.c")], check=True)
    (inputs,) = compiled.encode(draw(12))
    run = subprocess.run([tmp_path / "main"], input=inputs.numpy().tobytes(), capture_output=True)
    outputs = np.frombuffer(run.stdout, np.int8).reshape(12, 1, 4)
    for turn in (0, 1):
        assert (outputs[turn::2] == compiled.run_integers([inputs[turn::2]])[0].numpy()).all()


class Cell(nn.Module):
    """One state is passed in and out, and another is a buffer."""

    def __init__(self):
        super().__init__()
        self.cell = nn.GRUCell(4, 4)
        self.register_buffer("last", torch.zeros(1, 4))

    def forward(self, x, h):
        h = self.cell(x - self.last, h)
        self.last.copy_(x)
        return h * 2, h


def test_on_the_command_line_each_file_is_a_recording(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model, start, recordings = Cell(), torch.randn(1, 4) / 2, noise(30, 4)(2)
    with unchanged(model):
        torch.export.save(torch.export.export(model, (start + 1, start)), "model.pt2")
    for name, array in (("a", recordings[0]), ("b", recordings[1]), ("h", start)):
        np.save(name, array.numpy())
    state = ["--state", "h=1", "--initial-state", "h=h.npy"]
    assert main(["compile", "model.pt2", "--calibration", "a.npy", "b.npy", *state]) == 0
    assert main(["run", "out", "--input", "a.npy", "b.npy", "--output", "y.npy"]) == 0
    expected = []
    for frames in recordings:
        with unchanged(model):
            h = start
            for frame in frames:
                y, h = model(frame[None], h)
                expected.append(y)
    assert support.decibels(torch.cat(expected), torch.from_numpy(np.load("y.npy"))) > 28


@pytest.mark.parametrize("rows", [3, 10])
def test_an_axis_of_time_is_not_taken_for_a_batch(rows):
    x = torch.randn(20, 5, 4)
    with warnings.catch_warnings(action="ignore"):
        over_time, by_rows = (
            cortex_m.compile(torch.export.export(model, (x[0],)), x, **support.NO_SEARCH)
            for model in (Lambda(lambda m, x: m.gru(x)[0], gru=nn.GRU(4, 3)), nn.Linear(4, 3))
        )
    assert by_rows(torch.randn(rows, 4)).shape == (rows, 3)
    assert over_time(x[:2]).shape == (2, 5, 3)
    with pytest.raises(cortex_m.CompileError, match="first axis is no batch"):
        over_time(torch.randn(rows, 4))
