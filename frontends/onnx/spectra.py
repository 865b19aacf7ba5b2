"""Fourier transforms. ONNX has no complex type: a last axis holds the one or two parts."""

import torch
from torch import Tensor

from cortex_m.frontends.onnx.registry import axis_of, converter, number, require_constant


def _as_signal(x: Tensor) -> Tensor:
    if x.shape[-1] == 1:
        return x.squeeze(-1)
    return torch.complex(*x.unbind(-1))


@converter("STFT")
def _stft(
    signal: Tensor,
    step: Tensor,
    window: Tensor | None = None,
    length: Tensor | None = None,
    onesided: int = 1,
) -> Tensor:
    require_constant("window", window)
    window = torch.ones(number(length)) if window is None else window
    spectrum = torch.stft(
        signal if signal.dim() == 2 else _as_signal(signal),  # PyTorch's exporter leaves it out
        len(window),
        number(step),
        window=window,
        center=False,
        onesided=bool(onesided),
        return_complex=True,
    )
    return torch.view_as_real(spectrum).transpose(1, 2)


@converter("DFT")
def _dft(
    x: Tensor, length: Tensor | None = None, axis: int = 1, inverse: int = 0, onesided: int = 0
) -> Tensor:
    signal, size, axis = _as_signal(x), number(length), axis_of(number(axis), x.dim())
    if inverse and onesided:
        return torch.fft.irfft(signal, size, axis).unsqueeze(-1)
    transform = torch.fft.ifft if inverse else torch.fft.rfft if onesided else torch.fft.fft
    return torch.view_as_real(transform(signal, size, axis))


@converter("DFT", since=20)
def _dft_along_input(
    x: Tensor, length: Tensor | None = None, axis: Tensor | None = None, **settings: int
) -> Tensor:
    return _dft(x, length, -2 if axis is None else number(axis), **settings)
