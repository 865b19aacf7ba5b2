"""Plans under random budgets, the checker, and what a plan should share."""

import re

import pytest
import torch
from torch import nn

import cortex_m
from cortex_m.schedule import overlap, planning, streaming, writing
from cortex_m.tests import support
from cortex_m.tests.random_graphs import check_graph
from cortex_m.tests.support import Lambda


@pytest.mark.parametrize("seed", range(100, 110))
def test_a_random_graph_under_a_random_budget(seed):
    check_graph(seed, streamable=True)


def bottleneck():
    torch.manual_seed(0)
    widen = nn.Conv2d(4, 48, 1), nn.ReLU(), nn.Conv2d(48, 48, 3, padding=1, groups=48), nn.ReLU()
    return Lambda(lambda m, x: x + m.block(x), block=nn.Sequential(*widen, nn.Conv2d(48, 4, 1)))


CALLS = support.noise_calls([(1, 4, 24, 20)], 4, 0)


def test_the_error_gives_the_smallest_budget_that_works():
    with pytest.raises(cortex_m.CompileError, match=r"layer 'block\.[02]' sets") as refusal:
        cortex_m.compile(bottleneck(), CALLS, ram_budget=1000)
    smallest = int(re.search(r"works is (\d+) bytes", str(refusal.value))[1])
    assert smallest < 48 * 24 * 20 / 3
    compiled = cortex_m.compile(bottleneck(), CALLS, ram_budget=smallest)
    assert compiled.report["arena_bytes"] == smallest
    assert support.assert_all_agree(compiled, CALLS)[0].equal(
        support.assert_all_agree(cortex_m.compile(bottleneck(), CALLS), CALLS)[0]
    )
    with pytest.raises(cortex_m.CompileError, match=f"works is {smallest} bytes"):
        cortex_m.compile(bottleneck(), CALLS, ram_budget=smallest - 1)


def test_streamed_code_loops(tmp_path):
    cortex_m.compile(bottleneck(), CALLS, ram_budget=9000).save(tmp_path)
    code = (tmp_path / "model.c").read_text()
    assert (len(re.findall(r"cm_conv2d\w*\(&", code)), code.count("for (")) == (2, 1)


FAULTS = {
    "forward": (overlap, "forward_limit", lambda real: lambda *a: real(*a) + 600, None),
    "line buffer": (
        streaming.Stage,
        "buffer_bytes",
        lambda real: property(lambda s: max(real.func(s) - s.row_bytes, 4)),
        9000,
    ),
    "slide": (writing, "Slide", lambda real: lambda *a: real(*a[:3], kept=a[3] - 1), 9000),
    "loop": (writing, "Loop", lambda real: lambda *a: real(a[0], a[1][:-1], a[2]), 9000),
}


@pytest.mark.parametrize("name", FAULTS)
def test_the_checker_catches_a_planted_fault(name, monkeypatch):
    owner, attribute, spoil, budget = FAULTS[name]
    monkeypatch.setattr(owner, attribute, spoil(getattr(owner, attribute)))
    with pytest.raises(cortex_m.CompileError, match=r"PlanError.*a fault in cortex_m"):
        cortex_m.compile(bottleneck(), CALLS, ram_budget=budget)

    # The fault is real: without the checker, the device goes wrong.
    monkeypatch.setattr(planning, "check_schedule", lambda schedule: None)
    compiled = cortex_m.compile(bottleneck(), CALLS, ram_budget=budget)
    inputs = compiled.encode(*map(torch.stack, zip(*CALLS, strict=True)))
    with pytest.raises(
        (AssertionError, cortex_m.SimulationError), match=r"device differs|outside its arena"
    ):
        (device,) = support.run_on_qemu(compiled, inputs).outputs
        assert (device == compiled.run_integers(inputs)[0].numpy()).all(), "the device differs"


def test_a_layer_that_grows_runs_backward(tmp_path):
    model = nn.Sequential(
        nn.Conv2d(12, 8, 3, padding=1), nn.Conv2d(8, 8, 3, padding=1), nn.Conv2d(8, 16, 1)
    )
    compiled = support.check(model, (1, 12, 40, 40), targets=support.ONE_TARGET_PER_ISA)
    assert compiled.report["arena_bytes"] < 1.15 * 16 * 40 * 40
    assert "from the last row up" in (compiled.save(tmp_path) / "model.c").read_text()


def test_slices_and_concatenations_are_views():
    def forward(m, x):
        a, b = m.first(x).chunk(2, 1)
        inner = torch.cat([m.left(a), b.sigmoid()], 1)
        return m.last(torch.cat([inner, m.right(inner)], 1)[:, :, 2:]).flatten(2)

    layers = {"first": (3, 8), "left": (4, 5), "right": (9, 6), "last": (15, 24)}
    model = Lambda(
        forward, **{name: nn.Conv2d(*sizes, 3, padding=1) for name, sizes in layers.items()}
    )
    compiled = support.check(model, (1, 3, 9, 9), targets=support.ONE_TARGET_PER_ISA)
    assert sorted(support.operators(compiled)) == [*["conv2d"] * 4, "lookup"]


def test_branches_run_in_the_order_that_needs_least():
    def forward(m, x):
        wide = [layer(x) for layer in m.wide]
        return sum(layer(y) for layer, y in zip(m.narrow, wide, strict=True))

    wide, narrow = (
        nn.ModuleList(nn.Conv2d(*sizes, 1) for _ in range(4)) for sizes in ((2, 64), (64, 2))
    )
    compiled = support.check(Lambda(forward, wide=wide, narrow=narrow), (1, 2, 16, 16))
    assert compiled.report["arena_bytes"] < 1.3 * 64 * 16 * 16
