"""The float stand-ins for Fourier transforms: see float_operators.py. None has a complex tensor."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from cortex_m.ops.float_energy import BANDS, banded
from cortex_m.ops.float_operators import define
from cortex_m.ops.levels import Curve
from cortex_m.ops.spectrum import overlapped

# The samples are the last axis. The rest are the fields of a Framing, with a float taper.
_FRAMED = "Tensor input, Tensor taper, int length, int hop, int padding, bool reflects"


def _spectrum(
    x: Tensor, taper: Tensor, length: int, hop: int, padding: int, reflects: bool
) -> Tensor:
    padded = F.pad(
        x.reshape(-1, x.shape[-1]), (padding, padding), "reflect" if reflects else "constant"
    )
    bins = torch.fft.rfft(padded.unfold(-1, len(taper), hop) * taper, length)
    return torch.view_as_real(bins).reshape(*x.shape[:-1], *bins.shape[1:], 2).clone()


def _fake_spectrum(
    x: Tensor, taper: Tensor, length: int, hop: int, padding: int, _: bool
) -> Tensor:
    frames = (x.shape[-1] + 2 * padding - len(taper)) // hop + 1
    return x.new_empty((*x.shape[:-1], frames, length // 2 + 1, 2))


# The result is [..., frames, bins, 2].
float_spectrum = define(f"float_spectrum({_FRAMED}) -> Tensor", _spectrum, _fake_spectrum)


def _spectrogram(x: Tensor, *arguments: Any) -> Tensor:
    *framing, batched, places, bin_offset, bin_curve, columns, weights, offsets, curve = arguments
    powers = Curve(*bin_curve).apply(_spectrum(x, *framing).square().sum(-1) + bin_offset)
    levels = banded(powers, columns, weights, offsets, curve)
    return (levels.flatten(1)[:, places] if batched else levels.flatten()[places]).contiguous()


def _fake_spectrogram(x: Tensor, *arguments: Any) -> Tensor:
    batched, places = arguments[5:7]
    return x.new_empty((*x.shape[:batched], *places.shape))


# Each bin's power gets an offset and a curve. The bins are then a row of `float_sum_of_squares`.
float_spectrogram = define(
    f"float_spectrogram({_FRAMED}, bool batched, Tensor places, float bin_offset, "
    f"float[] bin_curve, {BANDS}) -> Tensor",
    _spectrogram,
    _fake_spectrogram,
)


def overlap_gains(taper: Tensor, frames: int, hop: int, skipped: int, samples: int) -> Tensor:
    """What undoes the tapers' overlap, at each sample. It is 0 past the last frame."""
    envelope = overlapped(taper.double().square().expand(frames, -1), hop, skipped, samples)
    return torch.where(envelope > 0, 1 / envelope, 0)


def _inverse_spectrum(
    real: Tensor, imaginary: Tensor, taper: Tensor, hop: int, skipped: int, samples: int
) -> Tensor:
    frames = torch.fft.irfft(torch.complex(real, imaginary), len(taper)) * taper
    gains = overlap_gains(taper.detach(), real.shape[-2], hop, skipped, samples)
    return (overlapped(frames, hop, skipped, samples) * gains.float()).contiguous()


# From [..., frames, bins] to [..., samples], as `torch.istft` does.
float_inverse_spectrum = define(
    "float_inverse_spectrum(Tensor real, Tensor imaginary, Tensor taper, int hop, int skipped, "
    "int samples) -> Tensor",
    _inverse_spectrum,
    lambda real, *arguments: real.new_empty((*real.shape[:-2], arguments[-1])),
)
