"""Our kernels give the answers that CMSIS-NN was recorded to give."""

import json

import pytest
import torch

from cortex_m.ops import arithmetic
from cortex_m.targets import TARGETS
from cortex_m.tests import cmsis_nn_sweep
from cortex_m.tests.support import ONE_TARGET_PER_ISA, kernel_archive


@pytest.mark.parametrize("name", ONE_TARGET_PER_ISA)
def test_the_sweep_matches_its_recorded_digests(name, tmp_path):
    recorded = json.loads(cmsis_nn_sweep.DIGESTS.read_text())["digests"]
    ours = cmsis_nn_sweep.run(TARGETS[name], "native", [kernel_archive(name)], tmp_path)
    assert len(recorded) > 400
    assert {number: ours[number] for number in recorded} == recorded


def test_rounding_is_double():
    # Rounding once would take 5 / 4 to 1.
    assert arithmetic.scale(torch.tensor([5, -6]), 1 << 30, -1).tolist() == [2, -2]
