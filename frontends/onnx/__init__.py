"""From an ONNX file to a torch module. Importing this registers every converter."""

from cortex_m.frontends.onnx import (
    elementwise,
    layers,
    movement,
    quantized,
    recurrent,
    resizing,
    spectra,
    windows,
)
from cortex_m.frontends.onnx.importing import import_model

__all__ = [
    "elementwise",
    "import_model",
    "layers",
    "movement",
    "quantized",
    "recurrent",
    "resizing",
    "spectra",
    "windows",
]
