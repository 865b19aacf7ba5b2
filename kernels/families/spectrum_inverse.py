"""From spectra back to samples."""

from dataclasses import asdict

from cortex_m.ir import Layer
from cortex_m.kernels.calls import (
    Call,
    fixed_cost,
    whole_call,
)
from cortex_m.kernels.costs import Counts, add_counts
from cortex_m.kernels.families import shared
from cortex_m.kernels.families.fourier import (
    FOURIER,
    SPLIT,
    TRANSFORM,
    WRITE_SCALED,
    fourier_fields,
    transform_counts,
    unless_empty,
)
from cortex_m.kernels.formulas import (
    it,
)
from cortex_m.kernels.interface import (
    INT8,
    INT16,
    INT32,
    LARGEST,
    VOID,
    Array,
    Function,
    Inline,
    Int,
    Reads,
    Requires,
    Scratch,
    Structure,
    Writes,
    count,
    offset,
)
from cortex_m.kernels.registry import kernel
from cortex_m.ops import fourier
from cortex_m.ops.spectrum import (
    InverseSpectrum,
    overlap_bits,
)
from cortex_m.targets import Target

# ---- The interface ----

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


@kernel(InverseSpectrum)
def _inverse_spectrum(op: InverseSpectrum, layer: Layer, target: Target) -> Call:
    (batches, frames, _), length = layer.input.shape, len(op.taper)
    fields = {
        "fourier": fourier_fields(length),
        "taper": op.taper.numpy(),
        "edge_multipliers": unless_empty(op.edge_multipliers.numpy()),
        "edge_shifts": unless_empty(op.edge_shifts.numpy()),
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
    add_counts(counts, transform_counts(length, target), used)
    return whole_call(layer, INVERSE_SPECTRUM, fields, fixed_cost(target, counts))
