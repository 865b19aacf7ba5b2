"""Recognises audio, so that firmware can hand over its 16-bit samples as they are."""

import torch
from torch.fx import Node

from cortex_m.ir import Quantization
from cortex_m.ops import aten
from cortex_m.quantizer.domains import upstream
from cortex_m.quantizer.ranges import Observed

# From -1 to 1, or as whole numbers.
_SCALES = (1 / 32768, 1.0)
# As exported, and in a canonical graph.
_TRANSFORMS = ("stft", "fft_rfft", "fft_fft", "float_spectrum", "float_spectrogram")


def is_waveform(node: Node) -> bool:
    """Whether a Fourier transform is made from this tensor."""
    return node in upstream(x for x in node.graph.nodes if aten.name_of(x) in _TRANSFORMS)


def pcm_quantization(node: Node, observed: Observed) -> Quantization | None:
    """If `node` is a waveform, and every sample's extremes are what 16-bit PCM can hold."""
    for scale in _SCALES:
        steps = observed.extremes / scale
        if (steps == steps.round()).all() and 0 < steps.max() <= 32768 and is_waveform(node):
            return Quantization(scale, 0, torch.int16)
    return None
