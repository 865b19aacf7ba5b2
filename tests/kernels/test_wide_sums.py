"""Many more transforms and sums of squares than their share of the random layers."""

import pytest

from cortex_m.ops.drawing import Draw
from cortex_m.ops.energy import SumOfSquares
from cortex_m.ops.spectrum import InverseSpectrum, Spectrogram, Spectrum
from cortex_m.targets import TARGETS
from cortex_m.tests.layer_cases import assert_as_expected, make_case, run_on_board
from cortex_m.tests.support import ONE_TARGET_PER_ISA, kernel_archive

KINDS = (SumOfSquares, Spectrum, Spectrogram, Spectrogram, InverseSpectrum)


@pytest.mark.parametrize(("seed", "name"), list(enumerate(ONE_TARGET_PER_ISA)))
def test_on_qemu(seed, name, tmp_path):
    draw, target = Draw(seed), TARGETS[name]
    cases = [make_case(kind.example(draw), draw, target) for kind in KINDS * 30]
    assert_as_expected(cases, run_on_board(cases, target, [kernel_archive(name)], tmp_path))
