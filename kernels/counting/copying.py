"""The events of `cm_copy_block`, `cm_fill`, `cm_slide` and `cm_stage`."""

from dataclasses import dataclass

from cortex_m.kernels.costs import Counts
from cortex_m.kernels.tiles import parts_of
from cortex_m.targets import Target


def _helium_columns(runs: float, size: int) -> tuple[int, Counts]:
    """A column is up to three vectors wide, or the part of one."""
    vectors, has_part = size // 16, size % 16 > 0
    columns = parts_of(vectors, 3) + has_part
    return columns, {
        "copy.row": runs * columns,
        "copy.by_16": runs * vectors,
        "copy.by_part": runs * has_part,
    }


def _scalar_columns(runs: float, size: int, widths: tuple[int, ...]) -> tuple[int, Counts]:
    columns, counts = 0, {}
    for width in widths:
        if size >= width:
            columns += size // width
            counts[f"copy.by_{width}"] = runs * (size // width)
            size %= width
    return columns, counts


def copy_counts(target: Target, planes: float, rows: float, size: int, offsets: int) -> Counts:
    """Of one copy of runs of `size` bytes. `offsets` is the bitwise or of its offsets and strides.

    It walks down columns of the runs, or along each run if they are few and long.
    """
    runs, is_aligned, long_steps = planes * rows, offsets % 4 == 0, 0
    if target.isa == "helium":
        if size > 64 * rows:
            long_steps, size = parts_of(size, 16), 0
        scattered = size % 16 if size % 16 <= 2 else 0
        columns, counts = _helium_columns(runs, size - scattered)
        counts["copy.scattering"], counts["copy.scattered_plane"] = (
            scattered > 0,
            scattered * planes,
        )
        counts["copy.scattered_step"] = scattered * planes * -(-rows // 4)
    else:
        if is_aligned and size > 16 * rows:
            long_steps, size = divmod(size, 16)
        widths: tuple[int, ...] = (16, 8, 4, 1) if is_aligned else (8, 4, 1)
        if target.needs_alignment:
            widths = widths if is_aligned else (1,)
        elif size == 9 and not is_aligned:
            widths = (9,)
        elif size + long_steps * 16 > 4 and size % 4 > 1:  # one more word ends the run
            size += 4 - size % 4
        columns, counts = _scalar_columns(runs, size, widths)
    counts["copy.call"] = 1
    counts["copy.column"], counts["copy.plane"] = columns, columns * planes
    if long_steps:
        counts["copy.long_run"], counts["copy.long_step"] = runs, runs * long_steps
    return counts


def fill_counts(fills: float, size: float) -> Counts:
    return {"fill.call": fills, "fill.byte": fills * size}


@dataclass(frozen=True)
class Staging:
    """How a kernel brings its input into scratch: the bytes of an element before and after."""

    target: Target
    input_bytes: int = 1
    staged_bytes: int = 1

    @property
    def widens(self) -> bool:
        return self.staged_bytes > self.input_bytes

    def counts(self, planes: float, rows: float, size: int, offsets: int) -> Counts:
        """As `copy_counts`, but `size` and `offsets` are in elements."""
        if not self.widens:
            width = self.input_bytes
            return copy_counts(self.target, planes, rows, size * width, offsets * width)
        steps = parts_of(size, 8) if self.target.isa == "helium" else size
        runs = planes * rows
        return {
            "widen.call": 1,
            "widen.plane": planes,
            "widen.run": runs,
            "widen.step": runs * steps,
        }


def move_counts(target: Target, size: int) -> Counts:
    """Of moving a state, or one row of a line buffer."""
    return copy_counts(target, 1, 1, size, size)
