"""Pooling a run of like windows at a time, and with a multiply for the division."""

from dataclasses import replace
from functools import partial

from cortex_m.ir import Layer
from cortex_m.kernels.calls import Call, Cost, Tiling, is_narrow
from cortex_m.kernels.costs import Counts
from cortex_m.kernels.families import shared
from cortex_m.kernels.families.pooling import MAX_POOL2D, pool_call
from cortex_m.kernels.interface import Helper, Int, Structure
from cortex_m.kernels.registry import kernel
from cortex_m.kernels.tiles import mean_taps, parts_of, whole_windows, windows_by_taps
from cortex_m.ops.geometry import Axis, Window
from cortex_m.ops.pooling import AvgPool2d, MaxPool2d, Pool
from cortex_m.targets import Target

# ---- The interface ----

REGIONS = Structure(
    "cm_regions",
    [
        *shared.REGION.fields,
        Int("count"),
        Int("input_step"),
        Int("output_step"),
        Int("padding", note="a mean is (sum + padding) * reciprocal, in Q31"),
        Int("reciprocal"),
    ],
    note="Pooling windows of one size, evenly spaced.",
)

MAX_RUNS, AVERAGE_RUNS = (
    replace(
        MAX_POOL2D,
        name=f"cm_{pool}_pool2d_runs",
        sources=["common/pool_runs.c"],
        uses=[
            Helper(
                f"cm_regions_{reduction}",
                "const int8_t *input, const cm_regions *run, int8_t *output",
                sources=["helium/regions_helium.S", "portable/regions_portable.c", "dsp/cm_dsp.h"],
            )
        ],
    )
    for pool, reduction in (("max", "max"), ("avg", "mean"))
)
REGIONS_HELPERS = [function.uses[0] for function in (MAX_RUNS, AVERAGE_RUNS)]


# ---- From layers to calls ----

_LARGEST_WINDOW = 256  # whose sum fits 16 bits
# For d up to this, 129 d times the reciprocal's error is under 1 / 2d, and so moves only ties.
_LARGEST_DIVISOR = 2048

# The channels of a pass over a window: each width while there are enough, the last for the rest.
_LANES = {
    MAX_RUNS: {"helium": (16,), "dsp": (8, 4, 1), "portable": (1,)},
    AVERAGE_RUNS: {"helium": (8,), "dsp": (4, 1), "portable": (1,)},
}


def _share_of_pairs(axis: Axis) -> float:
    return windows_by_taps(axis).get(2, 0) / axis.output


def _counts(name: str, window: Window, widths: tuple[int, ...], _: Tiling, rows: int) -> Counts:
    whole = len(whole_windows(window.x)) if window.x.kernel else 0
    pixels: float = rows * window.x.output
    counts: Counts = {
        f"{name}.call": 1,
        f"{name}.row": rows,
        f"{name}.run": rows * (window.x.output - whole + (whole > 0)),
        f"{name}.pixel": pixels,
    }
    left = window.input_channels
    if widths == _LANES[MAX_RUNS]["dsp"] and left % 4 == 0:
        squares = _share_of_pairs(window.y) * _share_of_pairs(window.x) * pixels
        counts |= {f"{name}.square": squares, f"{name}.square_word": squares * left / 4}
        counts[f"{name}.pixel"] = pixels = pixels - squares
    for lanes in widths:
        is_last = lanes == widths[-1]
        each, suffix = (parts_of(left, lanes), "") if is_last else (left // lanes, f"_of_{lanes}")
        left -= each * lanes
        counts[f"{name}.pass{suffix}"] = passes = pixels * each
        counts[f"{name}.pass_row{suffix}"] = passes * mean_taps(window.y)
        counts[f"{name}.tap{suffix}"] = passes * mean_taps(window.y) * mean_taps(window.x)
    return counts


@kernel(MaxPool2d, AvgPool2d)
def pool_by_runs(op: Pool, layer: Layer, target: Target) -> Call | None:
    window, function = op.window(layer.input.shape), MAX_RUNS
    if not is_narrow(layer):
        return None
    if isinstance(op, AvgPool2d):
        taps = max(windows_by_taps(window.y)) * max(windows_by_taps(window.x))
        if max(taps, window.taps) > _LARGEST_WINDOW or op.divisor > _LARGEST_DIVISOR:
            return None
        function = AVERAGE_RUNS
    counts = partial(_counts, function.short_name, window, _LANES[function][target.isa])
    return replace(pool_call(op, layer, target, function), cost=Cost(target, counts))
