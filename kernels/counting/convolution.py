"""The events of cm_conv2d_tiles.h, and of the matrix products that it calls."""

from collections.abc import Callable
from dataclasses import dataclass, field
from math import gcd

from cortex_m.kernels.calls import Tiling
from cortex_m.kernels.costs import Counts, add_counts
from cortex_m.kernels.counting.copying import Staging, fill_counts
from cortex_m.kernels.interface import Routine
from cortex_m.kernels.tiles import mean_taps, parts_of, whole_windows, windows_by_taps
from cortex_m.ops.geometry import Window

_WIDE_ROW, _DEEP_PATCH = 16, 128  # as in the C

# The events of making outputs from sums, given the tiles, the passes that each takes over the
# channels, the pixels in all, and the channels.
Finishing = Callable[[int, int, int, int], Counts]


@dataclass
class ConvolutionCounter:
    """A `Cost`'s `count`. `name` is the C function's, since each compiles the loops its own way."""

    name: str
    window: Window
    gemm: Routine
    staging: Staging
    finishing: Finishing
    _by_pixels: dict[tuple[int, int], tuple[int, Counts]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._depth = self.gemm.layout.padded_depth(self.window.depth)
        self._step = self.gemm["pixels"]
        self._outputs = self.window.output_channels // self.window.groups
        # Those that are unrolled for one depth differ in nothing else, and share their rates.
        self._micro = self.gemm.short_name.replace(f"_k{self._depth}", "_unrolled")

    def __call__(self, tiling: Tiling, rows: int) -> Counts:
        key, micro = (tiling.fields["tile_pixels"], rows), self._micro
        if key not in self._by_pixels:
            self._by_pixels[key] = self._whatever_the_channels(*key)
        tiles, counts = self._by_pixels[key]
        groups, pixels = self.window.groups, rows * self.window.x.output
        passes = parts_of(self._outputs, tiling.fields["tile_channels"])
        counts = counts | self.finishing(tiles, passes, groups * pixels, self._outputs)
        # Every pass over the channels takes in its pixels afresh.
        sweeps = groups * passes * parts_of(pixels, self._step)
        counts[f"{self.name}.pass"] = counts[f"{micro}.call"] = tiles * passes
        counts[f"{micro}.sweep"], counts[f"{micro}.sweep_depth"] = sweeps, sweeps * self._depth
        return counts

    def _whatever_the_channels(self, tile: int, rows: int) -> tuple[int, Counts]:
        """The tiles of all groups, and the events that only a tile's pixels decide."""
        window, groups = self.window, self.window.groups
        finding = self._pointwise if window.is_pointwise else self._gathering
        tiles, patches = finding(tile, rows)
        blocks = groups * parts_of(rows * window.x.output, self._step)
        blocks *= parts_of(self._outputs, self.gemm["channels"])
        counts: Counts = {
            f"{self.name}.call": 1,
            f"{self.name}.tile": groups * tiles,
            f"{self._micro}.block": blocks,
            f"{self._micro}.block_depth": blocks * self._depth,
        }
        add_counts(counts, patches, groups)
        return groups * tiles, counts

    def _pointwise(self, tile: int, rows: int) -> tuple[int, Counts]:
        """Pixels are read in place, but for those that would take the micro-kernel past the end."""
        window, pixels = self.window, rows * self.window.x.output
        in_place, at_once = 0, tile
        if not self.staging.widens:
            overrunning = parts_of(self._depth - window.depth, window.input_channels)
            in_place, at_once = max(0, pixels - overrunning) // self._step * self._step, self._step
        counts: Counts = {}
        if copies := parts_of(pixels - in_place, at_once):
            offsets = window.depth | window.input_channels if window.pixels > 1 else 0
            each = self.staging.counts(1, (pixels - in_place) / copies, window.depth, offsets)
            add_counts(counts, each, copies)
        return parts_of(in_place, tile) + copies, counts

    def _gathering(self, tile: int, rows: int) -> tuple[int, Counts]:
        window, x, pixels = self.window, self.window.x, rows * self.window.x.output
        tiles, gathered = parts_of(pixels, tile), pixels
        counts: Counts = {}
        is_flat = window.y.kernel == x.dilation == window.groups == 1 < x.kernel
        is_large = x.output >= _WIDE_ROW and self._depth >= _DEEP_PATCH
        if is_flat and is_large and not self.staging.widens:
            # Windows are read in place, but for the first row's start and a tile at each row's end.
            has_border = x.padding > 0
            gathered = min(pixels, (rows - 1) * tile + self._step * (1 + has_border))
            tiles = max(tiles, (parts_of(pixels - gathered, tile * rows) + 1) * rows + has_border)
            counts[f"{self.name}.flat_tile"] = tiles
        counts[f"{self.name}.gathered_tile"] = parts_of(gathered, tile)
        counts |= gathering_counts(
            self.name, window, self.staging, self._depth, tile, gathered / x.output
        )
        return tiles, counts


def gathering_counts(
    name: str, window: Window, staging: Staging, depth: int, tile: int, times: float
) -> Counts:
    """Of cm_patches.h, on `times` rows.

    A window at the side is copied alone, and the others in runs, which tiles' ends cut.
    """
    counts: Counts = {}
    y, x, channels = window.y, window.x, window.input_channels // window.groups
    rows, whole = mean_taps(y), whole_windows(x)
    padded_rows = 1 - len(whole_windows(y)) / y.output
    spacing = gcd(x.output, tile)  # of the places in a row where a tile can end
    cuts = ((whole.stop - 1) // spacing - whole.start // spacing) * spacing / tile
    offsets = window.input_channels | channels
    for columns, windows in windows_by_taps(x).items():
        is_whole = columns == x.kernel
        alike = windows / (1 + cuts) if is_whole else 1
        runs = times * windows / alike
        filled = alike * depth * staging.staged_bytes
        add_counts(counts, {f"{name}.gathered_run": runs})
        add_counts(counts, fill_counts(runs * (padded_rows if is_whole else 1), filled))
        if columns == 1 or (columns and x.dilation == window.groups == 1):
            fewer, more = sorted((rows, alike))
            add_counts(counts, staging.counts(fewer, more, columns * channels, offsets), runs)
        elif columns:
            add_counts(counts, staging.counts(columns, alike, channels, offsets), runs * rows)
    return counts
