"""The events of cm_depthwise_tiles.h, and of the filters that it calls."""

from dataclasses import dataclass

from cortex_m.kernels.calls import Tiling
from cortex_m.kernels.costs import Counts, add_counts
from cortex_m.kernels.counting.convolution import Finishing
from cortex_m.kernels.counting.copying import Staging, fill_counts
from cortex_m.kernels.interface import Routine
from cortex_m.kernels.tiles import mean_taps, parts_of, sizes_of_parts, whole_windows
from cortex_m.ops.geometry import Window


@dataclass
class DepthwiseCounter:
    """A `Cost`'s `count`. `name` is the C function's, since each compiles the loops its own way."""

    name: str
    window: Window
    micro: Routine
    staging: Staging
    finishing: Finishing

    def __post_init__(self) -> None:
        y, x = self.window.y, self.window.x
        whole = whole_windows(x)
        self._padded_sides = (whole.start > 0) + (whole.stop < x.output)
        self._padded_rows = 1 - len(whole_windows(y)) / y.output
        self._rows_inside, self._columns_read = mean_taps(y), x.reads(x.output - 1)[1]

    def __call__(self, tiling: Tiling, rows: int) -> Counts:
        width, outputs = self.window.x.output, self.window.output_channels
        across = parts_of(width, tiling.fields["tile_pixels"])
        passes = parts_of(outputs, tiling.fields["tile_channels"])
        tiles = rows * across
        return {
            f"{self.name}.call": 1,
            f"{self.name}.row": rows,
            f"{self.name}.tile": tiles,
            f"{self.name}.pass": tiles * passes,
            **self._staging(tiling, rows, across),
            **self._filtering(tiling, rows, tiles, passes),
            **self.finishing(tiles, passes, rows * width, outputs),
        }

    def _staging(self, tiling: Tiling, rows: int, across: int) -> Counts:
        window, x, sides = self.window, self.window.x, self._padded_sides
        block, outputs = tiling.fields["tile_channels"], window.output_channels
        # Padding is written afresh only for a tile whose own differs from the last one's.
        fills = rows * sides if across > 1 and sides else max(rows * self._padded_rows, sides > 0)
        counts = fill_counts(fills, window.y.kernel * tiling.fields["pitch"])

        # Neighbouring tiles both stage the columns that their windows share.
        columns = max(self._columns_read + (across - 1) * (x.span - x.stride), 1) / across
        planes, tiles = self._rows_inside, rows * across
        if outputs > window.input_channels and self.staging.target.isa == "helium":
            counts[f"{self.name}.repeated_channel"] = tiles * outputs
            add_counts(counts, self.staging.counts(planes, columns, 1, 0), tiles * outputs)
        elif outputs > window.input_channels:
            counts[f"{self.name}.repeated_channel"] = tiles * outputs
            counts[f"{self.name}.repeated_row"] = tiles * outputs * planes
            counts[f"{self.name}.repeated_element"] = tiles * outputs * planes * columns
        elif block == outputs:
            add_counts(counts, self.staging.counts(planes, 1, round(columns) * block, 0), tiles)
        else:
            for size, passes in sizes_of_parts(outputs, block):
                each = self.staging.counts(planes, columns, size, outputs)
                add_counts(counts, each, tiles * passes)
        return counts

    def _filtering(self, tiling: Tiling, rows: int, tiles: int, passes: int) -> Counts:
        window, x, micro, name = self.window, self.window.x, self.micro, self.micro.short_name
        groups = parts_of(window.output_channels, micro["channels"])
        sweeps = rows * parts_of(x.output, micro.properties.get("pixels", 1))
        counts: Counts = {f"{name}.call": tiles * passes, f"{name}.block": sweeps * groups}
        if micro.properties.get("interleaves"):
            # It sweeps the channels for four pixels at a time at stride 1, then two, then one.
            most, parts = 4 // x.stride, sizes_of_parts(x.output, tiling.fields["tile_pixels"])
            sweeps = rows * sum(n * (size // most + (size % most).bit_count()) for size, n in parts)
            columns = rows * x.output * x.stride + tiles * (x.span - x.stride)
            counts[f"{name}.sweep"], counts[f"{name}.sweep_step"] = sweeps * passes, sweeps * groups
            counts["interleave.byte"] = columns * tiling.fields["tile_channels"] * passes
        elif micro["only_3x3_stride"]:
            counts[f"{name}.channel"] = tiles * groups
        else:
            counts["depthwise.listed_tap"] = window.taps
            counts[f"{name}.sweep"] = sweeps * passes
            counts[f"{name}.block_tap"] = sweeps * groups * micro.layout.padded_depth(window.taps)
        return counts
