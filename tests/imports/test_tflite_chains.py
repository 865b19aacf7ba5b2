"""Random operators that feed one another, through whatever the passes and the planner do."""

import os

import pytest

from cortex_m.tests.random_imports import check_tflite

SEEDS = range(int(os.environ.get("CORTEX_M_TFLITE_SEEDS", "12")))


@pytest.mark.parametrize("seed", SEEDS)
def test_a_chain_has_the_same_bits(seed, tmp_path):
    check_tflite(seed, tmp_path, on_device=False)
