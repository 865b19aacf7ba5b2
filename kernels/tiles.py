"""Tile sizes."""

from cortex_m.ops.geometry import round_up

MOST_PIXELS = 48


def parts_of(total: int, size: int) -> int:
    """How many tiles of `size` cover `total`."""
    return -(-total // size)


def even_splits(total: int, multiple: int, most: int) -> list[int]:
    """Tile sizes that divide `total` into parts as nearly equal as `multiple` allows."""
    sizes = range(multiple, min(most, round_up(total, multiple)) + 1, multiple)
    return sorted({round_up(parts_of(total, parts_of(total, size)), multiple) for size in sizes})
