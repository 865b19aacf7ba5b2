"""The events of the `cm_region_*` routines, which pool one window."""

from cortex_m.kernels.costs import Counts
from cortex_m.kernels.tiles import parts_of
from cortex_m.targets import Target

_SUMS_AT_ONCE = 32  # as in the C

# A routine passes over the region once for every few channels: this many while there are enough,
# and then this many for the rest. 0 stands for no such passes.
_LANES = {
    "max": {"helium": (0, 16), "dsp": (4, 1), "portable": (0, 1)},
    "sum": {"helium": (16, 4), "dsp": (4, 1), "portable": (0, 1)},
    "max_s16": {"helium": (0, 8), "dsp": (2, 1), "portable": (0, 1)},
    "sum_s16": {"helium": (0, 4), "dsp": (2, 1), "portable": (2, 1)},
}


def region_counts(
    target: Target, routine: str, regions: int, rows: float, columns: float, channels: int
) -> Counts:
    """`routine` is what follows `cm_region_` in its name."""
    name, (wide_lanes, narrow_lanes) = f"region_{routine}", _LANES[routine][target.isa]
    calls = regions * (parts_of(channels, _SUMS_AT_ONCE) if "sum" in routine else 1)
    if target.isa == "helium" and rows == channels == 1:
        steps = -(-columns // (8 if "s16" in routine else 16))
        return {f"{name}.call": calls, "region.step_along_row": regions * steps}
    overflows_16_bits = routine == "sum" and rows * columns > 256
    wide = channels // wide_lanes if wide_lanes and not overflows_16_bits else 0
    narrow = parts_of(channels - wide * wide_lanes, narrow_lanes)
    return {
        f"{name}.call": calls,
        f"{name}.wide_pass": regions * wide,
        f"{name}.narrow_pass": regions * narrow,
        f"{name}.row": regions * (wide + narrow) * rows,
        f"{name}.wide_pixel": regions * wide * rows * columns,
        f"{name}.narrow_pixel": regions * narrow * rows * columns,
    }
