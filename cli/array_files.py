"""Reads NumPy's and PyTorch's files, with the loaders that build arrays and no other objects."""

import pickle
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import torch

from cortex_m.errors import CompileError

ARRAY_SUFFIXES = (".npy", ".npz", ".pt", ".pth")


def _as_array(tensor: Any) -> np.ndarray:
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy(force=True)


def _read_tensors(path: Path) -> dict[str, np.ndarray]:
    """A tensor, a dictionary or tuple of them, or a list of samples."""
    try:
        saved = torch.load(path, map_location="cpu", weights_only=True, mmap=True)
        if isinstance(saved, torch.Tensor):
            return {"": _as_array(saved)}
        named = saved if isinstance(saved, dict) else dict(enumerate(saved))
        arrays = {str(name): _as_array(tensor) for name, tensor in named.items()}
    except (pickle.UnpicklingError, AttributeError, LookupError, RuntimeError, TypeError):
        raise CompileError(
            f"{path} is damaged, or holds objects other than plain tensors, which are never "
            "unpickled; save a tensor with torch.save, or an array with numpy.save"
        ) from None
    if isinstance(saved, list) and len({array.shape for array in arrays.values()}) == 1:
        return {"": np.stack(list(arrays.values()))}
    return arrays


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    """A file's arrays by name, whatever its suffix claims."""
    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                if any(name.endswith("/data.pkl") for name in archive.namelist()):
                    return _read_tensors(path)
            with np.load(path, allow_pickle=False) as arrays:
                return dict(arrays)
        with path.open("rb") as file:
            start = file.read(6)
        if start != b"\x93NUMPY":
            state = {b"PK": "is truncated", b"": "is empty"}.get(start[:2], "is not a data file")
            raise CompileError(f"{path} {state}; use .npy, .npz, .pt, .csv, .wav or a picture")
        return {"": np.load(path, mmap_mode="r", allow_pickle=False)}
    except (ValueError, EOFError, KeyError, zipfile.BadZipFile) as error:
        cause = (
            "holds Python objects, which are never unpickled"
            if "bject" in str(error)
            else "is truncated or damaged"
        )
        raise CompileError(f"{path} {cause}; save a plain array with numpy.save") from None
