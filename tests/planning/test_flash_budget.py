"""`flash_budget`: what spare flash buys, the smallest budget, and the bound against the linker."""

import json
from functools import cache

import pytest
import torch
from torch import nn

import cortex_m
from cortex_m.kernels import code_sizes
from cortex_m.schedule import BudgetError
from cortex_m.schedule.flash_budget import schedule_within_flash
from cortex_m.simulator import Firmware
from cortex_m.targets import TARGETS
from cortex_m.tests import support
from cortex_m.tests.code_sizes import ONE_TARGET_PER_CPU, measured
from cortex_m.tests.support import Lambda

CALLS = support.noise_calls([(1, 8, 12, 16)], 4, 0)


def residual():
    torch.manual_seed(0)
    layers = [nn.Conv2d(8, 24, 3, padding=1), nn.ReLU(), nn.Conv2d(24, 24, 3, padding=1, groups=24)]
    block = nn.Sequential(*layers, nn.ReLU(), nn.Conv2d(24, 8, 3, padding=1), nn.Conv2d(8, 8, 1))
    return Lambda(
        lambda m, x: m.head((x + m.block(x)).mean((2, 3))), block=block, head=nn.Linear(8, 3)
    )


@cache
def compiled(target="cortex-m4", **options):
    return cortex_m.compile(residual(), CALLS, target, **support.NO_SEARCH, **options)


def smallest(target, ram_budget=None, flash_budget=1):
    """What the error gives. Every core has the same graph."""
    with pytest.raises(BudgetError, match=r"smallest \w+_budget that works is \d+") as refusal:
        schedule_within_flash(compiled()._graph, TARGETS[target], ram_budget, flash_budget)
    return refusal.value.smallest


def assert_linked_within_its_budget(model, folder):
    report = model.report
    with Firmware(model.save(folder), kernels=support.kernel_archive(report["target"])) as firmware:
        assert firmware.flash_bytes <= report["flash_bound_bytes"] <= report["flash_budget"]
        assert report["flash_bound_bytes"] < firmware.flash_bytes * 1.1 + 600


def kernels_of(model):
    return " ".join(layer["kernel"] for layer in model.report["layers"])


def test_spare_flash_buys_speed_and_changes_no_bit(tmp_path):
    plain, ample = compiled(), compiled(flash_budget=1 << 20)
    assert ("winograd" in kernels_of(plain), kernels_of(ample).count("winograd")) == (False, 2)
    assert support.assert_all_agree(ample, CALLS)[0].equal(
        support.assert_all_agree(plain, CALLS)[0]
    )
    assert_linked_within_its_budget(ample, tmp_path / "ample")

    less = compiled(flash_budget=ample.report["flash_bound_bytes"] - 2000)
    assert_linked_within_its_budget(less, tmp_path / "less")
    cycles = [model.report["estimated_cycles"] for model in (ample, less, plain)]
    assert cycles[0] < cycles[1] < cycles[2]


@pytest.mark.parametrize("target", support.ONE_TARGET_PER_ISA)
def test_the_error_gives_the_smallest_budget_that_works(target, tmp_path):
    """In the least RAM too, where the model's own code is at its longest."""
    ram_budget = smallest(target, ram_budget=1)
    least = smallest(target, ram_budget)
    model = compiled(target, ram_budget=ram_budget, flash_budget=least)
    assert model.report["arena_bytes"] <= ram_budget
    assert any(layer["streamed"] for layer in model.report["layers"])
    assert_linked_within_its_budget(model, tmp_path)


def test_a_byte_less_than_the_smallest_is_refused():
    least = smallest("cortex-m4")
    assert smallest("cortex-m4", flash_budget=least - 1) == least


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"flash_budget": "64K"}, "flash_budget must be a whole number"),
        ({"flash_budget": 1000}, r"The smallest flash_budget that works is \d+ bytes"),
        ({"flash_budget": 0}, "flash_budget must be a whole number"),
        ({"flash_budget": 1 << 20, "kernels": "cmsis-nn"}, "cannot know the size"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(cortex_m.CompileError, match=message):
        compiled(**options)


@pytest.mark.parametrize("cpu", ONE_TARGET_PER_CPU)
def test_no_kernel_has_outgrown_its_recorded_size(cpu):
    def by_kernel(pieces):
        totals = {}
        for users, size in pieces.items():
            totals |= {name: totals.get(name, 0) + size for name in users.split()}
        return totals

    recorded = by_kernel(json.loads(code_sizes.TABLE.read_text())[cpu])
    now = by_kernel(measured(ONE_TARGET_PER_CPU[cpu]))
    assert len(now) > 50
    grown = [name for name, size in now.items() if size > recorded.get(name, 0) * code_sizes.MARGIN]
    assert not grown, "run `bazel run //tests:code_sizes`"
