"""The four benchmark architectures, and the RAM that they fit in."""

import pytest

import cortex_m
from cortex_m.bench import models
from cortex_m.tests import support


@pytest.mark.parametrize("name", models.MLPERF_TINY)
@pytest.mark.parametrize("target", ["cortex-m55", "cortex-m4"])  # //bench:counts runs the M0+
def test_reference_pte_and_device_agree(name, target):
    model, data = models.seeded(name, 8)
    weights = "per-channel" if target == "cortex-m4" else "per-tensor"
    compiled = cortex_m.compile(model, data, target, weights=weights, **support.NO_SEARCH)
    support.assert_all_agree(compiled, [(x[None],) for x in data[:2]], own_kernels=True)
    expected = {"conv2d", "conv2d+add", "depthwise_conv2d", "linear", "avg_pool2d", "softmax"}
    assert set(support.operators(compiled)) <= expected


@pytest.mark.parametrize(
    ("name", "budget"), [("image_classification", 24_576), ("visual_wake_words", 32_768)]
)
def test_a_budget_changes_no_bit(name, budget):
    model, data = models.seeded(name, 8)
    compiled = cortex_m.compile(model, data, ram_budget=budget, **support.NO_SEARCH)
    assert compiled.report["arena_bytes"] <= budget
    assert any(layer["streamed"] for layer in compiled.report["layers"])
    (outputs,) = support.assert_all_agree(
        compiled, [(x[None],) for x in data[:2]], own_kernels=True
    )
    unbounded = cortex_m.compile(model, data, **support.NO_SEARCH)
    assert outputs.flatten(0, 1).equal(unbounded(data[:2]))
