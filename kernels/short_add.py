"""Finds a two-multiply formula that gives exactly the answers of add's three rescalings."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import product

import numpy as np
import torch

from cortex_m.ops.elementwise import ADD_LEFT_SHIFT, Add, Addend

_INPUTS = np.arange(-128, 128, dtype=np.int64)
_NUDGES = sorted(product(range(-3, 4), repeat=2), key=lambda pair: abs(pair[0]) + abs(pair[1]))


@dataclass(frozen=True)
class ShortForm:
    """saturate((a * a_factor + b * b_factor + offset) >> shift). All zeros stands for none."""

    a_factor: int = 0
    b_factor: int = 0
    offset: int = 0
    shift: int = 0

    def __bool__(self) -> bool:
        return self.shift > 0


def _gain(addend: Addend, add: Add) -> float:
    """Output steps for each step of one operand."""
    exponent = ADD_LEFT_SHIFT + addend.shift + add.output.shift - 62
    return addend.sign * addend.multiplier * add.output.multiplier * 2.0**exponent


@lru_cache(maxsize=1024)
def find_short_form(add: Add) -> ShortForm:
    """Every pair of inputs bounds the offset, so a form that is returned is exact."""
    every = torch.from_numpy(_INPUTS)
    answers = add.reference(every[:, None], every[None, :]).long().numpy()
    above_floor, below_ceiling = answers > -128, answers < 127
    if not (above_floor.any() and below_ceiling.any()):
        return ShortForm()
    if max(abs(_gain(x, add)) for x in (add.a, add.b)) >= 1 << 16:  # no shift would do
        return ShortForm()
    for shift in range(24, 15, -1):
        for a_nudge, b_nudge in _NUDGES:
            a_factor = round(_gain(add.a, add) * 2**shift) + a_nudge
            b_factor = round(_gain(add.b, add) * 2**shift) + b_nudge
            sums = _INPUTS[:, None] * a_factor + _INPUTS[None, :] * b_factor
            slack = (answers << shift) - sums
            offset = int(slack[above_floor].max())
            if int(np.abs(sums).max()) + abs(offset) >= 1 << 31:
                break
            if offset < int(slack[below_ceiling].min()) + (1 << shift):
                return ShortForm(a_factor, b_factor, offset, shift)
        else:
            break  # fewer bits will not do what these could not
    return ShortForm()
