"""Spectra of frames, their levels, and the way back to samples."""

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
    fixed_cost,
    whole_call,
    window_fields,
)
from cortex_m.kernels.costs import Counts, add_counts, lane_steps
from cortex_m.kernels.families import energy, shared
from cortex_m.kernels.formulas import (
    Formula,
    Term,
    all_of,
    choose,
    every,
    given,
    implies,
    it,
    smaller,
    total,
)
from cortex_m.kernels.interface import (
    INT8,
    INT16,
    INT32,
    LARGEST,
    VOID,
    Array,
    Define,
    Function,
    Helper,
    Inline,
    Int,
    Pointer,
    PointerToList,
    Reads,
    Requires,
    Routine,
    RoutineKind,
    RoutinePointer,
    Scratch,
    Structure,
    Writes,
    count,
    flag,
    offset,
)
from cortex_m.kernels.registry import kernel
from cortex_m.ops import fourier, levels
from cortex_m.ops.geometry import Window
from cortex_m.ops.levels import LOG_OF_ZERO
from cortex_m.ops.spectrum import (
    ROOT_BITS,
    Framed,
    Framing,
    InverseSpectrum,
    Spectrogram,
    Spectrum,
    overlap_bits,
)
from cortex_m.targets import Target

# ---- The interface ----

_SLACK = 8
DEFINES = [
    Define(
        "CM_FOURIER_SLACK", _SLACK, note="Words: one more bin, and three that Helium may touch."
    ),
    Define("CM_ROOT_BITS", ROOT_BITS),
]
_MOST_STAGES = 9  # 2 * 3^8 is the worst

STAGE_FN = RoutineKind(
    "cm_fourier_stage_fn",
    "const int32_t *input, int32_t *output, const int32_t *table, const cm_fourier_stage *stage",
    {"radix": "or 0 for any odd one"},
    note="From [radix, rows, columns] complex numbers to [rows, radix, columns].",
)
_FOURIER_C = "common/fourier.c"
RADICES = {
    radix: Routine(
        f"cm_fourier_radix_{radix or 'odd'}",
        STAGE_FN,
        {"radix": radix},
        sources=[_FOURIER_C, *["helium/fourier_helium.S"] * (radix == 4)],
    )
    for radix in (0, 2, 3, 4, 5)
}
STAGE = Structure(
    "cm_fourier_stage",
    [
        RoutinePointer("run", STAGE_FN),
        Int("radix", 2, fourier.LONGEST),
        count("rows", fourier.LONGEST),
        count("columns", fourier.LONGEST),
    ],
    requires=[
        Requires(
            choose(it.run.radix, it.radix == it.run.radix, it.radix % 2), "it has another radix"
        ),
        Requires(
            choose(
                it.columns == 1,
                implies(it.radix == 4, it.rows % 2 == 0),
                implies(it.run.radix, it.columns % 2 == 0),
            ),
            "its routine needs pairs of rows or columns",
        ),
    ],
    assembly_prefix="STAGE",
)


def _covers_the_points(i: Term) -> Term:
    return it.stages[i].radix * it.stages[i].rows * it.stages[i].columns == it.points


def _stage_table_words(i: Term) -> Formula:
    radix, rows = it.stages[i].radix, it.stages[i].rows
    return 2 * (radix * (radix % 2) + (radix - 1) * rows * (rows > 1))


FOURIER = Structure(
    "cm_fourier",
    [
        PointerToList("stages", STAGE, "stage_count", _MOST_STAGES),
        Array("stage_tables", INT32, total(it.stage_count, _stage_table_words)),
        Array("split_table", INT32, (1 - it.length % 2) * 2 * (it.points // 2 + 1)),
        Int("stage_count", 0, _MOST_STAGES),
        Int("length", 2, fourier.LONGEST, note="in real samples"),
        count("points", note="complex ones"),
        count("buffer_words", note="of each of the two that it works in"),
    ],
    requires=[
        Requires(it.points * (2 - it.length % 2) == it.length, "the points do not suit the length"),
        Requires(every(it.stage_count, _covers_the_points), "a stage does not cover the points"),
        Requires(it.buffer_words >= 2 * it.points + _SLACK, "the buffers are too small"),
    ],
    note="A Fourier transform of real samples.",
)
TRANSFORM = Helper(
    "cm_fourier_transform",
    "const cm_fourier *plan, int32_t *data, int32_t *spare",
    returns="int32_t *",
    sources=[_FOURIER_C],
    note="Returns whichever buffer the result is in.",
)
SPLIT = Helper(
    "cm_fourier_split",
    "const cm_fourier *plan, const int32_t *from, int32_t *to",
    sources=[_FOURIER_C],
)
WRITE_SCALED = Helper(
    "cm_write_scaled",
    "const cm_scaling *scaling, int32_t bytes, const int32_t *values, int32_t count, void *output",
    sources=["common/write_scaled.c"],
)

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
        sources=["portable/bins_portable.c", "helium/bins_helium.S"],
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

INVERSE_SPECTRUM_LAYER = Structure(
    "cm_inverse_spectrum_layer",
    [
        Inline("fourier", FOURIER),
        Array("taper", INT16, it.fourier.length, low=-32767),
        Array("edge_multipliers", INT32, it.edge_count, low=0),
        Array("edge_shifts", INT8, it.edge_count, shared.LOWEST_SHIFT, shared.HIGHEST_SHIFT),
        count("batches"),
        count("frames"),
        count("hop"),
        Int(
            "overlap_bits",
            0,
            fourier.growth_bits(fourier.LONGEST),
            note="by which each frame is scaled down",
        ),
        Int("skipped", 0, fourier.LONGEST),
        count("samples"),
        offset("head", "how many of the edges are the first samples; the rest are the last"),
        offset("edge_count"),
        Inline("output", shared.SCALING),
        Int("output_bytes", 1, 2),
    ],
    requires=[
        Requires(it.hop <= it.fourier.length, "the frames leave gaps"),
        Requires((it.head <= it.edge_count) & (it.edge_count <= it.samples), "the edges are wrong"),
        Requires(it.batches * it.frames <= LARGEST, "there are too many frames"),
    ],
)
INVERSE_SPECTRUM = Function(
    "cm_inverse_spectrum",
    INVERSE_SPECTRUM_LAYER,
    [
        Reads("input", INT16, 4 * it.batches * it.frames * (it.fourier.length // 2 + 1)),
        Writes("output", VOID, it.batches * it.samples * it.output_bytes, it.output_bytes),
        Scratch(8 * it.fourier.buffer_words + 4 * it.fourier.length),
    ],
    sources=["common/inverse_spectrum.c"],
    uses=[TRANSFORM, SPLIT, WRITE_SCALED],
    tolerates_overlap=True,
)


# ---- From layers to calls ----


def _unless_empty(values: np.ndarray) -> np.ndarray | None:
    return values.ravel() if values.size else None


def _fourier_fields(length: int, least_words: int = 0) -> Fields:
    points = fourier.points_of(length)
    stages, columns = [], 1
    for radix in fourier.radices(points):
        run = RADICES.get(0 if points % 2 else radix, RADICES[0])
        rows = points // (radix * columns)
        stages.append({"run": run, "radix": radix, "rows": rows, "columns": columns})
        columns *= radix
    return {
        "stages": stages or None,
        "stage_tables": _unless_empty(fourier.stage_tables(points).numpy()),
        "split_table": None if length % 2 else fourier.split_table(points).numpy().ravel(),
        "stage_count": len(stages),
        "length": length,
        "points": points,
        "buffer_words": max(2 * points + _SLACK, least_words),
    }


def _transform_counts(length: int, target: Target) -> Counts:
    counts: Counts = {"fourier.transform": 1}
    width, plan = 2 if target.isa == "helium" else 1, _fourier_fields(length)
    for stage in plan["stages"] or ():
        radix, rows, name = stage["radix"], stage["rows"], stage["run"].short_name
        steps = rows * -(-stage["columns"] // width)
        if stage["run"] is RADICES[0]:
            pairs = radix // 2
            own = {"term": steps * pairs**2, "turned" if rows > 1 else "plain": steps * pairs}
        elif (radix, stage["columns"], width) == (4, 1, 2):
            own, rows = {"turned": rows // 2}, 0
        else:
            own = {"turned" if rows > 1 else "plain": steps}
        add_counts(counts, {f"{name}.{event}": times for event, times in own.items()})
        add_counts(counts, {"fourier.stage": 1, "fourier.row": rows})
    return counts | {"fourier.split": 0 if length % 2 else plan["points"] // (2 * width) + 1}


def _frame_counts(framing: Framing, window: Window, target: Target) -> Counts:
    size, y = len(framing.taper), window.y
    starts = np.arange(y.output) * framing.hop - framing.padding
    staged = float(np.mean((starts < 0) | (starts + size > y.input)))
    return _transform_counts(framing.length, target) | {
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
    plan = _fourier_fields(framing.length, op.channels)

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


@kernel(InverseSpectrum)
def _inverse_spectrum(op: InverseSpectrum, layer: Layer, target: Target) -> Call:
    (batches, frames, _), length = layer.input.shape, len(op.taper)
    fields = {
        "fourier": _fourier_fields(length),
        "taper": op.taper.numpy(),
        "edge_multipliers": _unless_empty(op.edge_multipliers.numpy()),
        "edge_shifts": _unless_empty(op.edge_shifts.numpy()),
        "batches": batches,
        "frames": frames,
        "hop": op.hop,
        "overlap_bits": overlap_bits(length, op.hop),
        "skipped": op.skipped,
        "samples": op.samples,
        "head": op.head,
        "edge_count": len(op.edge_multipliers),
        "output": asdict(op.output),
        "output_bytes": op.dtype.itemsize,
    }
    used = batches * min(frames, -(-(op.skipped + op.samples) // op.hop))
    counts: Counts = {
        "inverse.call": 1,
        "inverse.sample": used * length,
        "inverse.odd_sample": used * length * (length % 2),
        "inverse.hop": batches * (op.skipped + op.samples) / op.hop,
        "inverse.moved": batches * (op.skipped + op.samples) / op.hop * length,
        "inverse.edge": batches * len(op.edge_multipliers),
        "inverse.output": batches * op.samples,
    }
    add_counts(counts, _transform_counts(length, target), used)
    return whole_call(layer, INVERSE_SPECTRUM, fields, fixed_cost(target, counts))
