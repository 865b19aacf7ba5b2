"""Spectra of frames, and their levels."""

from dataclasses import asdict

import numpy as np

from cortex_m.ir import Layer
from cortex_m.kernels.calls import (
    Call,
    Cost,
    Fields,
    Reading,
    Slot,
    Strides,
    Tiling,
    window_fields,
)
from cortex_m.kernels.costs import Counts, lane_steps
from cortex_m.kernels.families import energy, shared
from cortex_m.kernels.families.fourier import (
    FOURIER,
    SPLIT,
    TRANSFORM,
    WRITE_SCALED,
    fourier_fields,
    transform_counts,
)
from cortex_m.kernels.formulas import (
    Term,
    all_of,
    choose,
    given,
    implies,
    it,
    smaller,
)
from cortex_m.kernels.interface import (
    INT16,
    VOID,
    Array,
    Define,
    Function,
    Helper,
    Inline,
    Int,
    Pointer,
    Reads,
    Requires,
    Scratch,
    Structure,
    Writes,
    count,
    flag,
)
from cortex_m.kernels.registry import kernel
from cortex_m.ops import levels
from cortex_m.ops.geometry import Window
from cortex_m.ops.levels import LOG_OF_ZERO
from cortex_m.ops.spectrum import (
    ROOT_BITS,
    Framed,
    Framing,
    Spectrogram,
    Spectrum,
)
from cortex_m.targets import Target

# ---- The interface ----

DEFINES = [Define("CM_ROOT_BITS", ROOT_BITS)]

_frames = it.window
FRAMING = Structure(
    "cm_framing",
    [
        Inline("window", shared.WINDOW),
        Array("taper", INT16, it.taper_length),
        count("taper_length"),
        flag("reflects", "if so, the window has one more sample at each end"),
        Inline("fourier", FOURIER),
    ],
    requires=[
        Requires(
            all_of(_frames.x.input == 1, _frames.x.output == 1, _frames.input_channels == 1),
            "the samples are not one column",
        ),
        Requires(
            (_frames.y.kernel == it.taper_length + 2 * it.reflects) & (_frames.y.dilation == 1),
            "the window is not the taper's",
        ),
        Requires(
            implies(
                it.reflects,
                all_of(
                    _frames.y.padding > 0,
                    shared.padding_after(_frames.y) <= _frames.y.padding,
                    _frames.y.padding <= smaller(_frames.y.input, it.taper_length // 2 + 1),
                ),
            ),
            "a reflection leaves its window",
        ),
        Requires(it.taper_length <= it.fourier.length, "the taper is too long"),
        Requires(_frames.input_stride % 2 == 0, "a stride is not of whole samples"),
    ],
)
FRAME_SPECTRUM = Helper(
    "cm_frame_spectrum",
    "const cm_framing *framing, const int16_t *input, int32_t image_row, int32_t frame, "
    "int32_t **buffers",
    returns="int32_t",
    sources=["common/frames.c"],
    uses=[TRANSFORM, SPLIT],
    note="Returns its exponent. The two buffers may change places, and the first has the bins.",
)


def _by_frames(name: str, layer: Structure, output_bytes: Term, *uses: Helper) -> Function:
    window = it.framing.window
    samples = shared.pixels_bytes(shared.input_rows_read(window.y), window.input_stride, 2)
    frames = shared.pixels_bytes(
        given.rows, window.output_stride, window.output_channels * output_bytes
    )
    return Function(
        f"cm_{name}",
        layer,
        [
            Reads("input", INT16, samples),
            Writes("output", VOID, frames, output_bytes),
            Scratch(8 * it.framing.fourier.buffer_words),
            *shared.ROW_ARGUMENTS,
        ],
        sources=[f"common/{name}.c"],
        uses=[FRAME_SPECTRUM, *uses],
        requires=[
            shared.rows_in_range(window),
            Requires(window.output_stride % output_bytes == 0, "a stride is not of whole outputs"),
        ],
        tolerates_overlap=True,
    )


_BINS, _CHANNELS = it.framing.fourier.length // 2 + 1, it.framing.window.output_channels
SPECTRUM_LAYER = Structure(
    "cm_spectrum_layer",
    [
        Inline("framing", FRAMING),
        Inline("output", shared.SCALING, note="for a frame whose exponent is 15"),
        Int("output_bytes", 1, 2),
    ],
    requires=[Requires(_CHANNELS == 2 * _BINS, "the channels are not the bins' parts")],
)
SPECTRUM = _by_frames("spectrum", SPECTRUM_LAYER, it.output_bytes, WRITE_SCALED)

BIN_HELPERS = [
    Helper(
        name,
        parameters,
        returns=returns,
        sources=["portable/bins_portable.c", "dsp/bins_dsp.S", "helium/bins_helium.S"],
        note=note,
    )
    for name, parameters, returns, note in (
        (
            "cm_rough_powers",
            "const int32_t *bins, int32_t count, int32_t exponent, int32_t *values",
            "void",
            "The rough logarithm of each bin's power.",
        ),
        (
            "cm_rough_bands",
            "const cm_bands *bands, const int32_t *bins, int32_t exponent, int32_t *values",
            "void",
            "Likewise of each band's.",
        ),
        (
            "cm_scaled_logs",
            "int32_t *values, int32_t count, const int16_t *table, int32_t floor, "
            "int32_t multiplier",
            "int32_t",
            "Makes rough logarithms true, and multiplies them. Returns the highest.",
        ),
        (
            "cm_bins_of_logs",
            "const int32_t *logs, int32_t count, const int16_t *table, int32_t exponent, "
            "int32_t *bins",
            "void",
            "Real bins with these logarithms.",
        ),
    )
]
SPECTROGRAM_LAYER = Structure(
    "cm_spectrogram_layer",
    [
        Inline("framing", FRAMING),
        Int("half_power", 0, 1 << 30, note="in Q31, to raise each bin's power to; or else 0"),
        Int("bin_offset", LOG_OF_ZERO, -LOG_OF_ZERO),
        Int("bin_floor", LOG_OF_ZERO, -LOG_OF_ZERO),
        Array("from_logarithm", INT16, (it.half_power > 0) * energy.TABLE_LENGTH, low=0),
        Pointer("bands", energy.BANDS, given={"columns": _BINS}, optional=True),
        Inline("level", energy.LEVEL, given={"bands": _CHANNELS}),
    ],
    requires=[
        Requires(
            choose(it.bands, it.bands.weighted & (it.bands.count == _CHANNELS), _CHANNELS == _BINS),
            "the channels are neither weighted bands nor the bins",
        ),
        Requires(it.framing.fourier.buffer_words >= _CHANNELS, "the buffers are too small"),
    ],
)
SPECTROGRAM = _by_frames(
    "spectrogram", SPECTROGRAM_LAYER, it.level.output_bytes, energy.WRITE_LEVELS, *BIN_HELPERS
)

# ---- From layers to calls ----


def _frame_counts(framing: Framing, window: Window, target: Target) -> Counts:
    size, y = len(framing.taper), window.y
    starts = np.arange(y.output) * framing.hop - framing.padding
    staged = float(np.mean((starts < 0) | (starts + size > y.input)))
    return transform_counts(framing.length, target) | {
        "frames.frame": 1,
        "frames.sample": size,
        "frames.last_sample": size % 8 if target.isa == "helium" else 0,
        "frames.staged_sample": size * staged,
        "frames.zero": framing.length - size,
        "frames.odd_sample": framing.length * (framing.length % 2),
    }


def _level_counts(op: Spectrogram, target: Target) -> Counts:
    bins, kind = lane_steps(target, op.framing.bins), "power" if op.level.is_power else "logarithm"
    counts: Counts = {"bins.frame": 1, f"bins.{kind}_step": lane_steps(target, op.channels)}
    if op.compression:
        counts["bins.root_step"] = bins
        counts["bins.offset_step"] = bins * (op.compression.offset != LOG_OF_ZERO)
    if not op.bands:
        return counts | {"bins.square_step": bins}
    steps = sum(lane_steps(target, length) for length in op.bands.runs[:, 1].tolist())
    return counts | {"bins.band": op.channels, "bins.run": len(op.bands.runs), "bins.step": steps}


def _framed_call(
    op: Framed,
    layer: Layer,
    target: Target,
    function: Function,
    own: Fields,
    events: Counts,
) -> Call:
    """`events` are for each frame, beside its transform's."""
    framing, window = op.framing, op.window(layer.input.shape)
    plan = fourier_fields(framing.length, op.channels)

    def describe(strides: Strides, _: Tiling) -> Fields:
        frames = {
            "window": window_fields(window, layer, strides, 0),
            "taper": framing.taper.numpy(),
            "taper_length": len(framing.taper),
            "reflects": int(framing.reflects),
            "fourier": plan,
        }
        return {"framing": frames, **own}

    each = _frame_counts(framing, window, target) | events

    def counts(_: Tiling, rows: int) -> Counts:
        return {"frames.call": 1} | {event: rows * times for event, times in each.items()}

    return Call(
        layer=layer,
        function=function,
        arguments=[layer.input, layer.output, Slot.SCRATCH, Slot.FIRST_ROW, Slot.ROWS],
        describe=describe,
        readings=[Reading(layer.input, window)],
        tilings=(Tiling(8 * plan["buffer_words"]),),
        cost=Cost(target, counts),
    )


@kernel(Spectrum)
def _spectrum(op: Spectrum, layer: Layer, target: Target) -> Call:
    fields = {"output": asdict(op.output), "output_bytes": op.dtype.itemsize}
    events: Counts = {"scaled.step": lane_steps(target, op.channels)}
    return _framed_call(op, layer, target, SPECTRUM, fields, events)


@kernel(Spectrogram)
def _spectrogram(op: Spectrogram, layer: Layer, target: Target) -> Call:
    fields: Fields = {"bands": op.bands and energy.bands_fields(op.bands)}
    fields["level"] = energy.level_fields(op.level)
    if op.compression:
        fields |= {
            "half_power": op.compression.half_power,
            "bin_offset": op.compression.offset,
            "bin_floor": op.compression.floor,
            "from_logarithm": levels.corrections(to_logarithm=False).numpy(),
        }
    return _framed_call(op, layer, target, SPECTROGRAM, fields, _level_counts(op, target))
