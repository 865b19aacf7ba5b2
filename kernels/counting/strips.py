"""The events of depthwise_strips.c and depthwise_lines.c, and of the filters that they call."""

from functools import lru_cache

from cortex_m.kernels.costs import Counts, add_counts
from cortex_m.kernels.counting.copying import copy_counts
from cortex_m.kernels.interface import Routine
from cortex_m.kernels.tiles import parts_of, sizes_of_parts
from cortex_m.ops.geometry import Axis, Window
from cortex_m.targets import Target


def _filter_counts(micro: Routine, window: Window, segments: int, blocks: int) -> Counts:
    """Of one call for each four channels."""
    name, channels = micro.short_name.removesuffix("_signed"), window.output_channels
    kind = "strip_square" if micro["is_square"] else "strip_segments"
    return {
        f"{kind}.call": parts_of(channels, 4),
        f"{kind}.channel": channels,
        f"{name}.block": channels * blocks,
        f"{name}.segment": channels * blocks * segments * (not micro["is_square"]),
        "strip.signed_output": channels * blocks * micro["pixels"] * micro["is_signed"],
    }


def _record_counts(name: str, micro: Routine, window: Window, segments: int) -> Counts:
    channels = window.output_channels
    return {
        f"{name}.tile": 1,
        f"{name}.group": parts_of(channels, 4),
        f"{name}.record": channels,
        f"{name}.weight": channels * segments * (micro["taps"] // 2),
    }


def _part_counts(target: Target, window: Window, blocks: int, pixels: int) -> Counts:
    """Of copying the part of some blocks that is wanted."""
    counts: Counts = {"strip.part": parts_of(window.output_channels, 4)}
    for size, times in sizes_of_parts(window.output_channels, 4):
        add_counts(counts, copy_counts(target, pixels, blocks, size, window.output_channels), times)
    return counts


def _runs(axis: Axis, outputs: int, tile: int) -> list[tuple[int, float]]:
    """Tiles, as pairs of a size and how many have it. None goes past the end of the axis."""
    length = min(outputs, axis.output)
    return [(size, times * outputs / length) for size, times in sizes_of_parts(length, tile)]


@lru_cache(maxsize=1024)
def _pairs_with_input(x: Axis, micro: Routine) -> int:
    """Across all strips, of one row."""
    starts = (
        max(0, min(at, x.output - micro["pixels"])) for at in range(0, x.output, micro["pixels"])
    )
    lefts = (
        at * x.stride - x.padding + 2 * pair for at in starts for pair in range(micro["pairs"])
    )
    return sum(-1 <= left < x.input for left in lefts)


def strip_counts(
    target: Target, window: Window, micro: Routine, segments: int, tile: int, rows: int
) -> tuple[float, Counts]:
    """The bands, and the events."""
    y, x, bands = window.y, window.x, _runs(window.y, rows, tile)
    strips = parts_of(x.output, micro["pixels"])
    groups, pairs = parts_of(window.output_channels, 4), _pairs_with_input(x, micro)
    counts: Counts = {"depthwise_strips.call": 1}
    for band, times in bands:
        add_counts(counts, _record_counts("depthwise_strips", micro, window, segments), times)
        add_counts(counts, _filter_counts(micro, window, segments, band), times * strips)
        if x.output < micro["pixels"]:
            add_counts(counts, _part_counts(target, window, band, x.output), times)
    height = sum(times * ((band - 1) * y.stride + y.span) for band, times in bands)
    after = max(0, (y.output - 1) * y.stride + y.span - y.padding - y.input)
    padded = min(height, (y.padding + after) * rows / y.output)
    tiles = sum(times for _, times in bands)
    aims = groups if strips > 1 else 1  # at each strip: a single one stays aimed at
    return tiles, counts | {
        "depthwise_strips.aim": tiles * aims * strips,
        "depthwise_strips.row": (height - padded) * groups * strips,
        "depthwise_strips.pair": (height - padded) * groups * pairs,
        "depthwise_strips.padding": padded * micro["pairs"],
        "depthwise_strips.side": (height - padded) * aims * (strips * micro["pairs"] - pairs),
    }


def line_counts(
    target: Target, window: Window, micro: Routine, segments: int, along: Axis, tile: int, rows: int
) -> tuple[float, Counts]:
    """The tiles, and the events."""
    across, outputs = (1, rows * along.output) if along is window.x else (window.x.output, rows)
    tiles, pixels = _runs(along, outputs, tile * along.dilation), micro["pixels"]
    groups, halo = parts_of(window.output_channels, 4), segments * (micro["taps"] // 2)
    counts: Counts = {"depthwise_lines.call": 1}
    for length, times in tiles:
        add_counts(counts, _record_counts("depthwise_lines", micro, window, segments), times)
        shorter, longer = divmod(length, along.dilation)
        for count, phases in ((shorter + 1, longer), (shorter, along.dilation - longer)):
            if not (count and phases):
                continue
            (blocks, rest), lines = divmod(count, pixels), times * phases * across
            staging = {
                "depthwise_lines.phase": groups / across,
                "depthwise_lines.line": groups,
                "depthwise_lines.pair": groups * (parts_of(count, pixels) * pixels // 2 + halo),
            }
            add_counts(counts, staging, lines)
            if blocks:
                add_counts(counts, _filter_counts(micro, window, segments, blocks), lines)
            if rest:
                add_counts(counts, _filter_counts(micro, window, segments, 1), lines)
                add_counts(counts, _part_counts(target, window, 1, rest), lines)
    return sum(times for _, times in tiles), counts
