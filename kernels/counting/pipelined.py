"""The events of conv2d_pipelined.c, and of Helium's products and finishes."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum
from math import gcd

from cortex_m.kernels.calls import Tiling
from cortex_m.kernels.costs import Counts, add_counts
from cortex_m.kernels.counting.convolution import gathering_counts
from cortex_m.kernels.counting.copying import Staging, copy_counts, fill_counts
from cortex_m.kernels.interface import Routine
from cortex_m.kernels.tiles import mean_taps, parts_of, sizes_of_parts, whole_windows
from cortex_m.ops.geometry import Window, round_up
from cortex_m.targets import Target


class Patches(Enum):
    """Where the matrix product finds a pixel's window."""

    IN_PLACE = 0
    IN_STRIPS = 1
    GATHERED = 2


def product_counts(multiply: Routine, depth: int, pixels: int, channels: int) -> Counts:
    """Of one call of a `cm_triples_fn`."""
    name = {0: "triples_looped", 16: "triples_shallow"}.get(multiply["only_depth"], "triples")
    name = "triples_w4" if multiply["nibbles"] else name
    triples = parts_of(pixels, 3)
    blocks = triples * channels // 2
    counts: Counts = {f"{name}.call": 1, f"{name}.sweep": triples, f"{name}.block": blocks}
    if multiply["only_depth"] != 16:
        counts[f"{name}.block_depth"] = blocks * depth
    return counts


def finish_counts(finish: Routine, pixels: int, channels: int, is_dense: bool) -> Counts:
    """Of one `cm_finish_sums`."""
    name, units = finish.short_name.removeprefix("helium_"), channels // 8
    if is_dense and not finish["per_channel"]:
        calls, sweeps, steps = 1, 1, pixels * units - 2 * (pixels * units // 3)
    else:
        calls = 1 + (pixels > 1 and pixels % 3 > 0)
        sweeps = pixels if pixels < 3 else parts_of(pixels, 3)
        steps = sweeps * units
    return {f"{name}.call": calls, f"{name}.sweep": sweeps - calls, f"{name}.step": steps}


def pairs_counts(finish: Routine, pairs: int, channels: int) -> Counts:
    """Of a `cm_finish_pairs_fn`, called for each sixteen of the channels."""
    name, units = finish.short_name.removeprefix("helium_"), parts_of(channels, 8)
    calls = parts_of(channels, 16)
    return {f"{name}.call": calls, f"{name}.unit": units, f"{name}.step": units * pairs}


def row_counts(finish: Routine, pixels: int, channels: int) -> Counts:
    """Of `cm_finish_row`, likewise."""
    counts: Counts = {"finish_row.odd": pixels % 2 * parts_of(channels, 16)}
    for pairs in filter(None, divmod(pixels, 2)):
        add_counts(counts, pairs_counts(finish, pairs, channels))
    return counts


@dataclass
class PipelinedCounter:
    """A `Cost`'s `count`. `adding` counts a residual's spans, given their number and length."""

    target: Target
    window: Window
    patches: Patches
    multiply: Routine
    finish: Routine
    adding: Callable[[float, float], Counts] | None
    _by_pixels: dict[tuple[int, int], tuple[list[tuple[int, int]], Counts]] = field(
        default_factory=dict
    )
    _by_tile: dict[tuple[int, int], Counts] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._depth = round_up(self.window.depth, 16)

    def __call__(self, tiling: Tiling, rows: int) -> Counts:
        key, channels = (tiling.fields["tile_pixels"], rows), tiling.fields["tile_channels"]
        if key not in self._by_pixels:
            self._by_pixels[key] = self._finding_patches(*key)
        tiles, finding = self._by_pixels[key]
        counts, outputs = finding | {"pipelined.call": 1}, self.window.output_channels
        for pixels, times in tiles:
            if (pixels, channels) not in self._by_tile:
                self._by_tile[pixels, channels] = self._multiplying(pixels, channels)
            add_counts(counts, self._by_tile[pixels, channels], times)
            if (pixels, channels) != (key[0], outputs):
                passes = times * parts_of(outputs, channels)
                add_counts(counts, {"pipelined.unusual_tile": times, "pipelined.pass": passes})
            elif self.patches is Patches.IN_PLACE and not self.adding:
                add_counts(counts, {"pipelined.tile": -times, "pipelined.plain_tile": times})
        return counts

    def _multiplying(self, pixels: int, tile_channels: int) -> Counts:
        counts: Counts = {}
        outputs = self.window.output_channels
        for channels, times in sizes_of_parts(outputs, tile_channels):
            room = round_up(channels, 8)
            is_indirect = bool(self.adding) or room > channels
            each = product_counts(self.multiply, self._depth, pixels, room)
            each |= finish_counts(self.finish, pixels, room, is_indirect or room == outputs)
            each["pipelined.indirect_pass"] = int(is_indirect)
            if self.adding:
                spans = 1 if channels == room == outputs else pixels
                each |= self.adding(spans, pixels * channels / spans) | {"pipelined.span": spans}
            elif is_indirect:
                each |= copy_counts(self.target, 1, pixels, channels, 0)
            add_counts(counts, each, times)
        return counts

    def _finding_patches(self, tile: int, rows: int) -> tuple[list[tuple[int, int]], Counts]:
        """The tiles, as pairs of a size and how many have it, and the events of their patches."""
        window, pixels = self.window, rows * self.window.x.output
        tiles = sizes_of_parts(pixels, tile)
        if self.patches is Patches.IN_STRIPS:
            return tiles, self._strips(tile, rows)
        counts: Counts = {}
        if self.patches is Patches.GATHERED:
            staging = Staging(self.target)
            counts = gathering_counts("pipelined", window, staging, self._depth, tile, rows)
            counts["pipelined.gathered_tile"] = parts_of(pixels, tile)
        elif overrunning := parts_of(self._depth - window.depth, window.depth):
            in_place = max(0, pixels - overrunning) // 3 * 3
            copied = sizes_of_parts(pixels - in_place, 3)
            tiles = sizes_of_parts(in_place, tile) + copied
            for size, times in copied:
                add_counts(counts, copy_counts(self.target, 1, size, window.depth, 0), times)
        counts["pipelined.tile"] = sum(times for _, times in tiles)
        return tiles, counts

    def _strips(self, tile: int, rows: int) -> Counts:
        window, x, y = self.window, self.window.x, self.window.y
        pixels = rows * x.output
        tiles = parts_of(pixels, tile)
        strips = rows + tiles - 1 - (pixels - 1) * gcd(tile, x.output) // (tile * x.output)
        columns = (pixels - strips) * x.stride + strips * x.kernel
        after = max(0, (x.output - 1) * x.stride + x.kernel - x.padding - x.input)
        padding, column = rows * (x.padding + after), y.kernel * window.input_channels
        counts: Counts = {
            "pipelined.strip_tile": tiles,
            "pipelined.strip": strips,
            "pipelined.listed": strips * -(-pixels // (4 * strips)),
        }
        whole = len(whole_windows(y)) / y.output
        add_counts(counts, fill_counts(strips, columns * column / strips), 1 - whole)
        if sides := rows * ((x.padding > 0) + (after > 0)):
            add_counts(counts, fill_counts(sides, padding * column / sides), whole)
        inside = max(columns - padding, 0) / strips
        each = copy_counts(self.target, mean_taps(y), inside, window.input_channels, 0)
        add_counts(counts, each, strips)
        return counts
