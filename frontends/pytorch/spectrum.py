"""Fourier transforms."""

from types import SimpleNamespace

import torch
from torch import Tensor
from torch.fx import Node

from cortex_m.frontends.builder import Builder
from cortex_m.frontends.pytorch.energy import as_int16, end_to_end
from cortex_m.frontends.pytorch.registry import converter
from cortex_m.frontends.values import Pending, Stored
from cortex_m.frontends.weights import constant, multipliers
from cortex_m.ir import Quantization, Value
from cortex_m.ops import aten
from cortex_m.ops.arithmetic import Clamp, Scaling
from cortex_m.ops.energy import Bands
from cortex_m.ops.float_spectrum import overlap_gains
from cortex_m.ops.levels import Curve, Level
from cortex_m.ops.spectrum import (
    SAMPLE_BITS,
    WEIGHT_SHIFT,
    Compression,
    Framing,
    InverseSpectrum,
    Spectrogram,
    Spectrum,
    integer_taper,
)


def _framed(builder: Builder, a: SimpleNamespace) -> tuple[Framing, Value, float]:
    """Also returns the samples, and what a 1 of a spectrum is worth with an exponent of 0."""
    x = as_int16(builder, builder.operand(a.input))
    taper, step = integer_taper(constant(a.taper, "window").value)
    framing = Framing(taper, a.length, a.hop, a.padding, a.reflects)
    samples = builder.place(x, shape=(-1, x.shape[-1], 1, 1))
    return framing, samples, framing.unit * step * x.quantization.scale


@converter("float_spectrum", to=Spectrum)
def _spectrum(builder: Builder, node: Node, a: SimpleNamespace) -> Pending:
    (framing, samples, unit), module = _framed(builder, a), builder.module

    def build(to: Quantization, clamp: Clamp) -> Stored:
        builder.module = module
        operator = Spectrum(framing, Scaling.to(to, unit * 2**SAMPLE_BITS, clamp), to.dtype)
        result = Stored.of(builder.emit(operator, samples, to=to))
        return result.with_index(result.index.reshape(aten.shape_of(node)))

    return Pending(build)


def _are_plain_bins(columns: Tensor, weights: Tensor, offsets: Tensor, bins: int) -> bool:
    """Whether the bands only pick bins, and so many that it is faster to take them all."""
    alike = (weights == weights[0, 0]).all() and (offsets == offsets[0]).all()
    return bool(alike and weights[0, 0] > 0 and columns.shape[1] == 1 and 2 * len(columns) > bins)


@converter("float_spectrogram", to=Spectrogram)
def _spectrogram(builder: Builder, node: Node, a: SimpleNamespace) -> Pending:
    (framing, samples, amplitude), module = _framed(builder, a), builder.module
    columns, weights, offsets = a.columns.value, a.weights.value, a.offsets.value
    unit, each, compression = amplitude**2, Curve(*a.bin_curve), None
    if each != Curve() or a.bin_offset:
        compression = Compression.of(a.bin_offset / unit, each.floor / unit, each.power)
        unit **= each.power
    if _are_plain_bins(columns, weights, offsets, framing.bins):
        bands, weight, channels = None, float(weights[0, 0]), columns[:, 0]
    else:
        bands, weight = Bands.of(columns, weights, always_weighted=True)
        weight, channels = weight * 2**WEIGHT_SHIFT, torch.arange(bands.count)

    def build(to: Quantization, clamp: Clamp) -> Stored:
        builder.module = module
        level = Level.of(Curve(*a.curve), offsets, unit * weight, to, clamp)
        operator = Spectrogram(framing, compression, bands, level)
        result = Stored.of(builder.emit(operator, samples, to=to))
        index = result.index[..., channels].reshape(a.input.shape[0] if a.batched else 1, -1)
        return result.with_index(index[:, a.places.value].reshape(aten.shape_of(node)))

    return Pending(build)


@converter("float_inverse_spectrum", to=InverseSpectrum)
def _inverse_spectrum(builder: Builder, node: Node, a: SimpleNamespace) -> Pending:
    parts, module = [builder.operand(part) for part in (a.real, a.imaginary)], builder.module
    x, (frames, bins) = as_int16(builder, end_to_end(builder, parts)), parts[0].shape[-2:]
    spectra = builder.place(x.with_index(x.index.reshape(2, -1).T), shape=(-1, frames, 2 * bins))

    # Away from the ends the gains repeat with each hop, and so can be part of the taper.
    window = constant(a.taper, "window").value
    phases = torch.arange(len(window)) % a.hop
    envelope = torch.zeros(a.hop).double().index_add(0, phases, window.double().square())
    usual = torch.where(envelope > 0, 1 / envelope, 0)
    taper, step = integer_taper(window * usual[phases])
    gains = overlap_gains(window, frames, a.hop, a.skipped, a.samples)
    gains = gains * envelope[(torch.arange(a.samples) + a.skipped) % a.hop]
    (uneven,) = (((gains - 1).abs() > 1e-6) & (gains > 0)).nonzero(as_tuple=True)
    first, last = uneven[uneven < a.samples // 2], uneven[uneven >= a.samples // 2]
    head, tail = max(first.tolist(), default=-1) + 1, min(last.tolist(), default=a.samples)
    edges = torch.cat([gains[:head], gains[tail:], torch.ones(1)])
    edge_multipliers, edge_shifts = (torch.from_numpy(part[:-1]) for part in multipliers(edges))
    unit = InverseSpectrum.unit(len(taper), a.hop) * step * x.quantization.scale

    def build(to: Quantization, clamp: Clamp) -> Stored:
        builder.module = module
        operator = InverseSpectrum(
            taper=taper,
            hop=a.hop,
            skipped=a.skipped,
            samples=a.samples,
            head=head,
            edge_multipliers=edge_multipliers,
            edge_shifts=edge_shifts,
            output=Scaling.to(to, unit, clamp),
            dtype=to.dtype,
        )
        result = Stored.of(builder.emit(operator, spectra, to=to))
        return result.with_index(result.index.reshape(aten.shape_of(node)))

    return Pending(build)
