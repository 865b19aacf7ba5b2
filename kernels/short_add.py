"""Finds a two-multiply formula that gives exactly the answers of add's three rescalings."""

from itertools import product

import numpy as np
from numpy.typing import NDArray

NO_SHORT_FORM = (0, 0, 0, 0)

_INPUTS = np.arange(-128, 128, dtype=np.int64)
_NUDGES = sorted(product(range(-3, 4), repeat=2), key=lambda pair: abs(pair[0]) + abs(pair[1]))


def find_short_form(
    answers: NDArray[np.int64], a_gain: float, b_gain: float
) -> tuple[int, int, int, int]:
    """(a_factor, b_factor, offset, shift) of `cm_add_parameters`, or NO_SHORT_FORM.

    `answers[a + 128, b + 128]` is the long form's result. The gains are output steps per input
    step. Every pair of inputs bounds the offset, so a form that is returned is exact.
    """
    above_floor, below_ceiling = answers > -128, answers < 127
    if not (above_floor.any() and below_ceiling.any()):
        return NO_SHORT_FORM
    for shift in range(24, 15, -1):
        for a_nudge, b_nudge in _NUDGES:
            a_factor = round(a_gain * 2**shift) + a_nudge
            b_factor = round(b_gain * 2**shift) + b_nudge
            sums = _INPUTS[:, None] * a_factor + _INPUTS[None, :] * b_factor
            slack = (answers << shift) - sums
            offset = int(slack[above_floor].max())
            if int(np.abs(sums).max()) + abs(offset) >= 1 << 31:
                break
            if offset < int(slack[below_ceiling].min()) + (1 << shift):
                return a_factor, b_factor, offset, shift
        else:
            break  # fewer bits will not do what these could not
    return NO_SHORT_FORM
