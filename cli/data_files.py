"""Reads samples from users' files. Nothing here unpickles."""

import re
import zipfile
from collections.abc import Iterator, Sequence
from itertools import chain, zip_longest
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from cortex_m.cli.csv_files import check_column_order, read_csv
from cortex_m.cli.tensor_files import read_pt
from cortex_m.compiler.calibration import SampleSource
from cortex_m.compiler.samples import LABEL_NAMES, Inputs, Shape, as_float, by_name, check_shape
from cortex_m.errors import CompileError

_TABLES = (".csv", ".tsv", ".txt")
_SUFFIXES = (".npy", ".npz", ".pt", ".pth", *_TABLES)
_INPUT_NAMES = ("inputs", "input", "x", "data", "samples", "images")


def _load(path: Path) -> dict[str, np.ndarray]:
    """A file's arrays by name, whatever its suffix claims."""
    if path.suffix.lower() in _TABLES:
        return {"": read_csv(path)}
    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                if any(name.endswith("/data.pkl") for name in archive.namelist()):
                    return read_pt(archive)
            with np.load(path, allow_pickle=False) as arrays:
                return dict(arrays)
        with path.open("rb") as file:
            start = file.read(6)
        if start != b"\x93NUMPY":
            state = {b"PK": "is truncated", b"": "is empty"}.get(start[:2], "is not a data file")
            raise CompileError(f"{path} {state}; use .npy, .npz, .pt or .csv")
        return {"": np.load(path, mmap_mode="r", allow_pickle=False)}
    except (ValueError, EOFError, KeyError, zipfile.BadZipFile) as error:
        cause = (
            "holds Python objects, which are never unpickled"
            if "bject" in str(error)
            else "is truncated or damaged"
        )
        raise CompileError(f"{path} {cause}; save a plain array with numpy.save") from None


def _pick(path: Path, usual: Sequence[str], wanted: Sequence[str]) -> list[np.ndarray]:
    """A file's array for each of `wanted`. `file.npz:name` names one."""
    name, count = None, len(wanted)
    if not path.exists() and ":" in path.name:
        stem, _, name = path.name.rpartition(":")
        path = path.with_name(stem)
    if not path.is_file():
        raise CompileError(f"there is no file {path}")
    arrays = _load(path)
    named = [key for key in arrays if (key == name if name else key.lower() in usual)]
    if len(named) == 1 == count:
        return [arrays[named[0]]]
    if name is None and (len(arrays) == count or set(wanted) <= set(arrays)):
        return by_name(arrays, wanted)[:count]
    if len(arrays) < count:
        raise CompileError(f"the model has {count} inputs; give a file for each")
    raise CompileError(
        f"{path} holds the arrays {', '.join(arrays)}; name one, as {path}:{next(iter(arrays))}"
    )


def _files_of(path: Path) -> list[Path]:
    """A folder's data files, with 2 before 10."""
    if not path.is_dir():
        return [path]
    files = [
        p for p in path.iterdir() if p.suffix.lower() in _SUFFIXES and not p.name.startswith(".")
    ]
    if not files:
        raise CompileError(f"{path} is empty: it holds no .npy, .npz, .pt or .csv file")
    files.sort(
        key=lambda p: [int(x) if i % 2 else x for i, x in enumerate(re.split(r"(\d+)", p.name))]
    )
    check_column_order(file for file in files if file.suffix.lower() in _TABLES)
    return files


def _shaped(array: np.ndarray, shape: Shape, path: Path) -> np.ndarray:
    """A table's row may be a whole sample. Checking the shape here lets errors name the file."""
    if array.size == 0:
        raise CompileError(f"{path} is empty: its shape is {list(array.shape)}")
    if path.suffix.lower() in _TABLES and array.shape[1:] != shape[1:] and array.shape != shape[1:]:
        if array.shape[1] != prod(shape[1:]):
            raise CompileError(
                f"{path} has {array.shape[1]} columns, but a sample has {prod(shape[1:])} values; "
                "give one sample a row, with no column for a time, an index or a label"
            )
        array = array.reshape(-1, *shape[1:])
    check_shape(array.shape, shape, str(path))
    return array


class DataFiles(SampleSource):
    """A file or folder for each input, or one whose files each hold all the inputs.

    A model with one input takes any number of them, one after another.
    """

    def __init__(self, paths: Sequence[Path]) -> None:
        self._paths = paths

    def batches(self, inputs: Inputs) -> Iterator[list[Any]]:
        columns = list(map(_files_of, self._paths))
        if len(inputs) == 1:
            columns = [list(chain.from_iterable(columns))]
        if len(columns) not in (1, len(inputs)):
            raise CompileError(
                f"the model has {len(inputs)} inputs, but {len(self._paths)} data files were given"
            )
        wanted = [list(inputs)] if len(columns) == 1 else [[name] for name in inputs]
        for files in zip_longest(*columns):
            if None in files:
                raise CompileError("the inputs' folders hold different numbers of files")
            yield [
                _shaped(array, inputs[name], file)
                for file, names in zip(files, wanted, strict=True)
                for name, array in zip(names, _pick(file, _INPUT_NAMES, names), strict=True)
            ]


def read_array(path: Path) -> np.ndarray:
    return _pick(path, (), [""])[0]


def read_labels(path: Path) -> np.ndarray:
    arrays = [
        as_float(_pick(file, LABEL_NAMES, ["labels"])[0], str(file)).numpy()
        for file in _files_of(path)
    ]
    labels = np.concatenate([array.ravel() for array in arrays])
    if not len(labels) or not ((labels >= 0) & (labels % 1 == 0)).all():
        raise CompileError(f"{path} must hold each sample's class, as a whole number from 0")
    return labels.astype(np.int64)
