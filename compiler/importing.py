"""Tells a model file's format from its content, and hands it to that format's importer."""

import importlib
import os
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cortex_m.compiler.options import Options
from cortex_m.errors import CompileError
from cortex_m.frontends.imported import Imported, ModelFile

_TO_TFLITE = (
    'convert it with\n  open("model.tflite", "wb").write(tf.lite.TFLiteConverter.{}.convert())\n'
    "and compile model.tflite with calibration data"
)
_KERAS = "is a Keras model; " + _TO_TFLITE.format("from_keras_model(keras.models.load_model(path))")
_SAVED_MODEL = "is a TensorFlow SavedModel; " + _TO_TFLITE.format("from_saved_model(folder)")
_TORCHSCRIPT = (
    "is a TorchScript file; compile the nn.Module that it was made from, or convert it with\n  "
    'torch.onnx.export(torch.jit.load(path), (example,), "model.onnx", dynamo=False)'
)
_LFS_POINTER = "is a Git LFS pointer, not the model itself; run `git lfs pull`"


@dataclass(frozen=True)
class _Format:
    """`name` is its suffix, its extra, and its folder in frontends/, which needs `library`."""

    name: str
    library: str

    def read(self, file: ModelFile) -> Imported:
        try:
            importlib.import_module(self.library)
        except ModuleNotFoundError as error:
            raise CompileError(
                f"reading a .{self.name} file needs the package {error.name}; install it from "
                f'this project\'s checkout, with\n  pip install "/path/to/checkout[{self.name}]"'
            ) from None
        return importlib.import_module(f"cortex_m.frontends.{self.name}").import_model(file)


_TFLITE, _ONNX = _Format("tflite", "ai_edge_litert"), _Format("onnx", "onnx")


def _advice_for_archive(path: Path) -> str | None:
    try:
        with zipfile.ZipFile(path) as archive:
            names = archive.namelist()
    except zipfile.BadZipFile:
        return None
    if any(name.endswith("/constants.pkl") for name in names):
        return _TORCHSCRIPT
    return _KERAS if {"config.json", "metadata.json"} <= set(names) else None


def _format_of(path: Path) -> _Format | None:
    """None is for a .pt2, or whatever else its reader will refuse."""
    if (path / "saved_model.pb").is_file():
        raise CompileError(f"{path} {_SAVED_MODEL}")
    if not path.is_file():
        return None
    with path.open("rb") as file:
        start = file.read(32)
    if start[4:8] == b"TFL3":
        return _TFLITE
    # Both protocol buffers begin with a version: a SavedModel's is 1, and ONNX's at least 3.
    known = {
        b"\x08\x01\x12": _SAVED_MODEL,
        b"\x89HDF": _KERAS,
        b"version https://git-lfs": _LFS_POINTER,
        b"PK": _advice_for_archive(path),
    }
    for magic, advice in known.items():
        if start.startswith(magic):
            if advice:
                raise CompileError(f"{path} {advice}")
            return None
    if start[:1] == b"\x08" and path.suffix.lower() != ".tflite":
        return _ONNX
    return {".tflite": _TFLITE, ".onnx": _ONNX}.get(path.suffix.lower())


def import_file(model: Any, options: Options) -> Imported | None:
    """None if `model` is PyTorch's own."""
    if isinstance(model, str | os.PathLike) and (found := _format_of(Path(model))):
        return found.read(ModelFile(Path(model), options.input_shapes, options.constants))
    if options.input_shapes or options.constants:
        raise CompileError(
            "input_shapes and constants are for .tflite and .onnx files; a PyTorch model's are "
            "fixed when it is exported"
        )
    return None
