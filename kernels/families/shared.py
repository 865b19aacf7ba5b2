"""What several families use: windows, scaling, and the micro-kernels that they call by name."""

from cortex_m.kernels.formulas import (
    Formula,
    Reference,
    Term,
    all_of,
    choose,
    clamped,
    divided_up,
    given,
    implies,
    it,
    larger,
)
from cortex_m.kernels.interface import (
    INT8,
    LARGEST,
    Element,
    Helper,
    Inline,
    Int,
    Reads,
    Requires,
    Structure,
    Writes,
    count,
    int16_value,
    offset,
    signed_offset,
)

# ---- Windows ----

# Kernels step over the taps that fall outside the input, and over whole images, one at a time.
_MOST_STEPS = 1 << 16


def span(axis: Reference) -> Formula:
    return (axis.kernel - 1) * axis.dilation + 1


def padding_after(axis: Reference) -> Formula:
    return (axis.output - 1) * axis.stride + span(axis) - axis.padding - axis.input


def _reach(axis: Reference) -> Formula:
    """A bound on every position that a kernel works out along an axis."""
    return axis.input + axis.output * axis.stride + axis.kernel * axis.dilation + axis.padding


def is_identity(axis: Reference) -> Term:
    unmoved = (axis.stride == 1) | (axis.input == 1)
    return all_of(axis.kernel == 1, axis.padding == 0, axis.output == axis.input, unmoved)


AXIS = Structure(
    "cm_axis",
    [
        count("input"),
        count("output"),
        offset("kernel"),
        count("stride"),
        count("dilation"),
        offset("padding", "before the first element"),
    ],
    requires=[
        Requires(
            larger(it.padding, padding_after(it)) // it.dilation <= _MOST_STEPS,
            "a window lies too far outside its input",
        ),
        Requires(
            implies(it.kernel == 0, (it.dilation == 1) & (it.input * it.output <= LARGEST)),
            "an adaptive window is out of range",
        ),
    ],
    note="How a window slides along one axis.",
)


def window_is_addressable(window: Reference) -> Requires:
    row = window.x.input * window.input_stride
    furthest = larger(_reach(window.y) * row, _reach(window.x) * window.input_stride)
    return Requires(furthest <= 4 * LARGEST, "a window's offsets do not fit 32 bits")


WINDOW = Structure(
    "cm_window",
    [
        Inline("y", AXIS),
        Inline("x", AXIS),
        count("input_channels"),
        count("output_channels"),
        count("input_stride"),
        count("output_stride"),
        int16_value("input_zero_point"),
    ],
    requires=[
        Requires(
            (it.input_stride >= it.input_channels) & (it.output_stride >= it.output_channels),
            "pixels overlap",
        ),
        window_is_addressable(it),
    ],
)


def rows_in_range(window: Reference) -> Requires:
    images = given.first_row // window.y.output
    return Requires(images <= _MOST_STEPS, "the first row is out of range")


# For a function whose structure has a `window`: its last arguments, and what they must meet.
ROW_ARGUMENTS = (offset("first_row"), count("rows"))
ROWS_IN_RANGE = rows_in_range(it.window)
HAS_KERNEL = Requires((it.window.y.kernel > 0) & (it.window.x.kernel > 0), "the kernel is empty")


def pixels_bytes(pixels: Formula, stride: Formula, pixel_bytes: Formula) -> Formula:
    """From the first of some pixels to the end of the last."""
    return choose(pixels > 0, (pixels - 1) * stride + pixel_bytes, 0)


def input_rows_read(y: Reference) -> Formula:
    """From the first input row that the given rows read to the last, through the batch."""
    last_row = given.first_row + given.rows - 1
    first, last = given.first_row % y.output, last_row % y.output
    start = choose(
        y.kernel == 0,
        first * y.input // y.output,
        clamped(first * y.stride - y.padding, 0, y.input),
    )
    end = choose(
        y.kernel == 0,
        divided_up((last + 1) * y.input, y.output),
        clamped(last * y.stride - y.padding + span(y), 0, y.input),
    )
    return (last_row // y.output - given.first_row // y.output) * y.input + end - start


def window_input(element: Element = INT8) -> Reads:
    """The input of a kernel that works by rows, where strides are in bytes."""
    window = it.window
    pixels = input_rows_read(window.y) * window.x.input
    pixel_bytes = window.input_channels * element.bytes
    return Reads("input", element, pixels_bytes(pixels, window.input_stride, pixel_bytes))


def output_rows_bytes(stride: Formula, element: Element = INT8) -> Formula:
    pixels = given.rows * it.window.x.output
    return pixels_bytes(pixels, stride, it.window.output_channels * element.bytes)


def window_output(element: Element = INT8) -> Writes:
    return Writes("output", element, output_rows_bytes(it.window.output_stride, element))


# ---- Weights ----

NIBBLES = {"nibbles": "1 if a byte holds two weights"}  # a property of micro-kernels


def weight_bytes(weights: Formula, nibbles: Formula) -> Formula:
    """For weights that would otherwise take a byte each."""
    return weights // (1 + nibbles)


def takes_one_pass(nibbles: Formula, outputs: Formula) -> Requires:
    """For a driver that finds a later pass's weights as if each took a byte."""
    return Requires(
        implies(nibbles, it.tile_channels >= outputs), "4-bit weights need one pass over a tile"
    )


# ---- Scaling ----

LOWEST_SHIFT, HIGHEST_SHIFT = -31, 30
MULTIPLIER = Int("multiplier", low=0)
SHIFT = Int("shift", LOWEST_SHIFT, HIGHEST_SHIFT)

SCALING = Structure(
    "cm_scaling",
    [MULTIPLIER, SHIFT, int16_value("zero_point"), int16_value("min"), int16_value("max")],
)

# ---- Moving bytes ----

BLOCK = Structure(
    "cm_block",
    [
        count("planes"),
        count("rows"),
        count("bytes"),
        signed_offset("from_plane", "this and the rest are strides, in bytes"),
        signed_offset("from_row"),
        offset("to_plane"),
        offset("to_row"),
    ],
    assembly_prefix="BLOCK",
)

_COPY_SOURCES = ("portable/copy_portable.c", "helium/copy_helium.S")
COPY_BLOCK = Helper(
    "cm_copy_block",
    "int8_t *to, const int8_t *from, const cm_block *block",
    sources=_COPY_SOURCES,
    note="Copies planes x rows runs of `bytes` bytes, in no set order. The two sides must not "
    "overlap.",
)
FILL = Helper("cm_fill", "int8_t *to, int32_t value, int32_t bytes", sources=_COPY_SOURCES)

# ---- Pooling one window ----

REGION = Structure(
    "cm_region",
    [Int(name) for name in ("rows", "columns", "row_stride", "column_stride", "channels")],
    note="One pooling window.",
)

_REGION_SOURCES = ("portable/region_portable.c", "dsp/cm_dsp.h", "helium/region_helium.S")
REGION_MAX = Helper(
    "cm_region_max",
    "const int8_t *input, const cm_region *region, int8_t *output",
    sources=_REGION_SOURCES,
)
REGION_SUM = Helper(
    "cm_region_sum",
    "const int8_t *input, const cm_region *region, int32_t *sums",
    sources=_REGION_SOURCES,
)
