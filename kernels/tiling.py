"""How much of a layer one micro-kernel call computes, and the scratch that takes.

Larger tiles spread the cost of the calls over more outputs. Tiling never changes a result, and is
independent of packing, so the memory planner is free to trade it for RAM.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from cortex_m.kernels.geometry import Window, round_up
from cortex_m.kernels.micro import MicroKernel

DEFAULT_SCRATCH = 2048
_MOST_PIXELS = 48

# Rough instruction counts, only to rank tilings: per tile, per micro-kernel call, and per channel
# and call.
_PER_GATHER, _PER_CALL, _PER_CHANNEL = 130, 110, {"helium": 1.5, "dsp": 7, "portable": 25}


@dataclass(frozen=True)
class Tiling:
    """`fields` continue the layer's C structure from its `tile_pixels`."""

    scratch_bytes: int
    overhead: float
    fields: dict[str, int]
    one_group: bool = True

    @property
    def pixels(self) -> int:
        return self.fields["tile_pixels"]

    @property
    def channels(self) -> int:
        return self.fields["tile_channels"]


def _even_splits(total: int, multiple: int, most: int) -> list[int]:
    """Tile sizes that divide `total` into parts as nearly equal as `multiple` allows."""
    sizes = range(multiple, min(most, round_up(total, multiple)) + 1, multiple)
    return sorted({round_up(-(-total // -(-total // size)), multiple) for size in sizes})


def _gemm_tilings(kernel: MicroKernel, window: Window, fused_add: bool) -> Iterator[Tiling]:
    depth, outputs = kernel.layout.padded_depth(window.depth), window.output_channels
    outputs //= window.groups
    most = min(_MOST_PIXELS, round_up(window.pixels, kernel.pixels))
    for pixels in range(kernel.pixels, most + 1, kernel.pixels):
        gathered = pixels
        if window.is_pointwise:  # only the last few pixels are copied, if any
            gathered = 0 if kernel.pixels == 1 and depth == window.depth else kernel.pixels
        tiles = -(-window.pixels // pixels) * window.groups
        for channels in _even_splits(outputs, 8, 512):
            patches = 4 * pixels * channels
            work = patches + round_up(gathered * depth, 4)
            result = work + kernel.work_per_depth * depth
            calls = -(-outputs // channels)
            # Every call takes in its pixels afresh: Helium into registers, the others whole.
            reloading = calls * window.pixels * (6 if kernel.isa == "helium" else depth + 12)
            per_tile = calls * _PER_CALL + outputs * _PER_CHANNEL[kernel.isa]
            yield Tiling(
                result + pixels * channels * fused_add,
                tiles * (per_tile + _PER_GATHER * (not window.is_pointwise)) + reloading,
                {
                    "tile_pixels": pixels,
                    "tile_channels": channels,
                    "gathered_pixels": gathered,
                    "patches_offset": patches,
                    "work_offset": work,
                    "result_offset": result,
                },
                window.groups == 1,
            )


def _filter_tilings(kernel: MicroKernel, window: Window) -> Iterator[Tiling]:
    x, outputs = window.x, window.output_channels
    taps = kernel.layout.padded_depth(window.taps) if kernel.needs_tap_offsets else 0
    per_channel = _PER_CHANNEL[kernel.isa] + (20 if kernel.isa == "dsp" else 4)
    for pixels in _even_splits(x.output, kernel.pixels, _MOST_PIXELS):
        tiles = window.batch * window.y.output * -(-x.output // pixels)
        for channels in _even_splits(outputs, 8, 256):
            pitch = round_up(((pixels - 1) * x.stride + x.span) * channels, 16)
            staged = 4 * (pitch + channels if kernel.interleaves else pixels * channels)
            end = staged + window.y.kernel * pitch
            calls = -(-outputs // channels)
            # Staging part of the channels is slower, and slower still in part of a vector.
            scattered = 0 if channels == outputs else 0.5 + (channels % 16 != 0)
            yield Tiling(
                end + 4 * taps,
                tiles * (calls * 2 * _PER_CALL + _PER_GATHER + outputs * per_channel)
                + scattered * window.pixels * outputs,
                {
                    "tile_pixels": pixels,
                    "tile_channels": channels,
                    "pitch": pitch,
                    "staged_offset": staged,
                    "taps_offset": end if taps else 0,
                },
            )


@lru_cache(maxsize=4096)
def tilings(kernel: MicroKernel, window: Window, fused_add: bool = False) -> tuple[Tiling, ...]:
    """The tilings worth having, from the smallest to the fastest."""
    if kernel.family == "filter":
        options = _filter_tilings(kernel, window)
    else:
        options = _gemm_tilings(kernel, window, fused_add)
    best: list[Tiling] = []
    for option in sorted(options, key=lambda tiling: (tiling.scratch_bytes, tiling.overhead)):
        if not best or option.overhead < best[-1].overhead:
            best.append(option)
    return tuple(best)


def default_tiling(kernel: MicroKernel, window: Window, fused_add: bool = False) -> Tiling:
    options = tilings(kernel, window, fused_add)
    limit = max(DEFAULT_SCRATCH, options[0].scratch_bytes * 3 // 2)
    return [option for option in options if option.scratch_bytes <= limit][-1]
