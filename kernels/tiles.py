"""Tile sizes, and how windows fall in them."""

from collections import Counter
from functools import lru_cache

from cortex_m.ops.geometry import Axis, round_up

MOST_PIXELS = 48


def parts_of(total: int, size: int) -> int:
    """How many tiles of `size` cover `total`."""
    return -(-total // size)


def sizes_of_parts(total: int, size: int) -> list[tuple[int, int]]:
    """Those tiles, as pairs of a size and how many have it."""
    whole, rest = divmod(total, size)
    return [(size, whole)] * (whole > 0) + [(rest, 1)] * (rest > 0)


@lru_cache(maxsize=1024)
def windows_by_taps(axis: Axis) -> Counter[int]:
    """How many of the windows have each number of taps inside the input."""
    if axis.kernel == 0:
        return Counter(len(axis.taps_inside(output)) for output in range(axis.output))
    whole = whole_windows(axis)
    borders = (*range(whole.start), *range(whole.stop, axis.output))
    inside = Counter(len(axis.taps_inside(output)) for output in borders)
    return inside + Counter({axis.kernel: len(whole)})


def whole_windows(axis: Axis) -> range:
    """The outputs whose windows have no padding."""
    first = min(parts_of(axis.padding, axis.stride), axis.output)
    end = (axis.input + axis.padding - axis.span) // axis.stride + 1
    return range(first, max(first, min(end, axis.output)))


@lru_cache(maxsize=1024)
def mean_taps(axis: Axis) -> float:
    """Of a window's taps inside the input."""
    return sum(taps * windows for taps, windows in windows_by_taps(axis).items()) / axis.output


def even_splits(total: int, multiple: int, most: int) -> list[int]:
    """Tile sizes that divide `total` into parts as nearly equal as `multiple` allows."""
    sizes = range(multiple, min(most, round_up(total, multiple)) + 1, multiple)
    return sorted({round_up(parts_of(total, parts_of(total, size)), multiple) for size in sizes})
