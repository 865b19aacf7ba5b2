"""The cheapest operator for a function of one tensor, where its input or result is int16.

A function is given by its `values` at every input, from the lowest up.
"""

import torch
from torch import Tensor

from cortex_m.ir import Operator, Quantization
from cortex_m.ops.affine import LARGEST_GAIN, Affine, raised_scale
from cortex_m.ops.elementwise import Lookup
from cortex_m.ops.interpolation import MOST_PAGES, Interpolate, knot_fraction_bits

_INPUTS = 1 << 16
_LONGEST_PERIOD = 1 << 11
_LONGEST_PAGE_BITS = 13  # so that a page can hold a segment for each of its inputs


def every_integer(dtype: torch.dtype) -> Tensor:
    return torch.arange(torch.iinfo(dtype).min, torch.iinfo(dtype).max + 1)


def every_value(given: Quantization) -> Tensor:
    """For int16 they are doubles: a chain's rounding noise in float32 would swell its table."""
    if given.dtype == torch.int8:
        return given.dequantize(every_integer(given.dtype))
    return (every_integer(given.dtype).double() - given.zero_point) * given.scale


def _defined_everywhere(values: Tensor) -> Tensor:
    """Where the function has no value, that of the nearest input where it has.

    An int16 tensor can always go below zero, and rounding takes it there: the root of a sum of
    squares must then be 0.
    """
    defined, inputs = (~values.isnan()).nonzero().flatten(), torch.arange(len(values))
    if len(defined) in (0, len(values)):
        return values.nan_to_num(0, torch.inf, -torch.inf)
    return values[defined[torch.bucketize(2 * inputs, defined[:-1] + defined[1:])]]


def _as_line(steps: Tensor, given: torch.dtype, to: Quantization) -> Affine | None:
    inputs, low, high = every_integer(given), float(steps.min()), float(steps.max())
    sloping = ((steps > low) & (steps < high)).nonzero().flatten()
    if len(sloping) < 2:
        return None
    first, last = int(sloping[0]), int(sloping[-1])
    slope = float(steps[last] - steps[first]) / (last - first)
    step = Quantization(slope * to.scale, 0, given)
    if abs(raised_scale(step)) / to.scale > LARGEST_GAIN:
        return None
    at_zero = float(steps[first]) - slope * int(inputs[first])
    if ((inputs.double() * slope + at_zero).clamp(low, high) - steps).abs().max() > 1 / 16:
        return None
    return Affine.between(step, to, (round(low), round(high)), at_zero - to.zero_point)


def _as_stairs(steps: Tensor, to: Quantization) -> Affine | None:
    """A division that rounds down is a line, rounded."""
    inputs, rises = every_integer(torch.int16), steps.diff().nonzero().flatten()
    if len(rises) < 2 or steps.frac().any():
        return None
    slope = (len(rises) - 1) / int(rises[-1] - rises[0])
    at_zero = float(steps[0]) + 0.5 - slope * (int(inputs[rises[0]]) + 0.5)
    step, clamp = Quantization(slope * to.scale, 0, torch.int16), (steps.min(), steps.max())
    line = Affine.between(step, to, (int(clamp[0]), int(clamp[1])), at_zero - to.zero_point)
    return line if torch.equal(line.reference(inputs.to(torch.int16)).double(), steps) else None


def period_of(values: Tensor) -> int | None:
    """Of a function of int16 that repeats often, as a remainder does."""
    changes = values.double().diff()
    if min(int((changes < 0).sum()), int((changes > 0).sum())) < _INPUTS // _LONGEST_PERIOD - 1:
        return None
    windows = values[: 2 * _LONGEST_PERIOD].unfold(0, _LONGEST_PERIOD, 1)
    shifts = ((windows[1:] == windows[0]).all(1).nonzero().flatten() + 1).tolist()
    return shifts[0] if shifts and torch.equal(values[shifts[0] :], values[: -shifts[0]]) else None


def _tolerance(steps: Tensor, dtype: torch.dtype) -> Tensor:
    """How far a segment may stray from the function at each input, in output steps."""
    if not steps.frac().any():  # positions and counts must come out exactly
        return torch.full_like(steps, 1 / 16)
    if dtype == torch.int8:
        allowed = torch.full_like(steps, 1 / 16)
    else:  # small results are held closer, as many may be summed, or their logarithm taken
        allowed = (steps.abs() / 64).clamp(1 / 8, 1 / 2)
    # On a steep slope, rounding the input costs far more. A step is steep on one side only.
    rises = torch.nn.functional.pad(steps.diff().abs(), (1, 1))
    return torch.maximum(allowed, torch.minimum(rises[:-1], rises[1:]) / 8)


def _as_segments(steps: Tensor, to: Quantization) -> Interpolate:
    tolerance = _tolerance(steps, to.dtype)
    points = torch.cat([steps, (2 * steps[-1:] - steps[-2]).clamp(*to.limits)])

    def suits(spacing: int) -> Tensor:
        """Whether each of the shortest pages is close enough, with knots that far apart."""
        ends = points[::spacing, None]
        lines = ends[:-1] + ends.diff(dim=0) * (torch.arange(spacing) / spacing)
        return ((lines.flatten() - steps).abs() <= tolerance).reshape(MOST_PAGES, -1).all(1)

    spacings = 1 << torch.arange(_LONGEST_PAGE_BITS + 1)
    suitable = torch.stack([suits(int(spacing)) for spacing in spacings])

    def segments_of(pages: int) -> Tensor:
        usable = suitable.reshape(len(spacings), pages, -1).all(2)
        usable &= spacings[:, None] <= _INPUTS // pages
        return _INPUTS // pages // (spacings[:, None] * usable).amax(0)

    options = [segments_of(_INPUTS // int(n)) for n in spacings if _INPUTS // n <= MOST_PAGES]
    segments = min(options, key=lambda option: 4 * len(option) + 2 * int(option.sum()))
    lengths = (_INPUTS // len(segments) // segments).repeat_interleave(segments)
    knots = points[torch.nn.functional.pad(lengths.cumsum(0), (1, 0))]
    knots = (knots * (1 << knot_fraction_bits(to.dtype))).round().to(torch.int16)
    return Interpolate(Interpolate.pages_of(segments), knots, to.dtype)


def wide_function(values: Tensor, given: torch.dtype, to: Quantization) -> Operator | None:
    """None if the result is the input's own integers."""
    steps = (_defined_everywhere(values.double()) / to.scale + to.zero_point).clamp(*to.limits)
    if given == to.dtype and torch.equal(steps.round().long(), every_integer(given)):
        return None
    if line := _as_line(steps, given, to):
        return line
    if given == torch.int8:
        return Lookup(steps.round().to(to.dtype).roll(128))
    return _as_stairs(steps, to) or _as_segments(steps, to)
