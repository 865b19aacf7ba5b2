"""Reads users' files as a model's samples."""

from argparse import Namespace
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, chain
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from cortex_m.cli.array_files import read_arrays
from cortex_m.cli.csv_cells import is_name, name_key
from cortex_m.cli.csv_files import TABLE_SUFFIXES, Table
from cortex_m.cli.data_folders import files_of, has_suffix, split_name, warn
from cortex_m.cli.media_files import PICTURE_SUFFIXES, SOUND_SUFFIXES, read_picture, read_sound
from cortex_m.compiler.calibration import SampleSource
from cortex_m.compiler.samples import Feeding, Inputs, Shape, by_name, check_shape, suits
from cortex_m.errors import CompileError

_INPUT_NAMES = ("inputs", "input", "x", "data", "samples", "images")
_MOST_LISTED = 20


@dataclass(frozen=True)
class Reading:
    """The command line's options for data files. `columns` has one list, or one for each input.

    Without it, a table that has all of its input's `usual_columns` gives those.
    """

    columns: Sequence[Sequence[str]] = ()
    header: bool | None = None
    sample_rate: int | None = None
    value_range: tuple[float, float] | None = None
    label_column: str | None = None
    usual_columns: Mapping[str, Sequence[str]] = field(default_factory=dict)

    @classmethod
    def of(cls, options: Namespace, compiled_with: Mapping[str, Any]) -> "Reading":
        """What the flags leave open is as it was for the calibration data."""
        return cls(
            options.columns,
            options.header,
            options.sample_rate or compiled_with.get("sample_rate"),
            options.value_range or compiled_with.get("value_range"),
            getattr(options, "label_column", None),
            compiled_with.get("columns") or {},
        )


@dataclass(frozen=True)
class Samples:
    """Of one input, from one file. If that was cut along time, `rows` is how long it was."""

    array: np.ndarray
    path: Path
    rows: int | None = None
    rows_each: int = 1


def pick_arrays(path: Path, usual: Sequence[str], wanted: Sequence[str]) -> list[np.ndarray]:
    """A file's array for each of `wanted`. A single one may go by one of the `usual` names."""
    (path, name), count = split_name(path), len(wanted)
    arrays = read_arrays(existing(path))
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


def existing(path: Path) -> Path:
    if not path.is_file():
        raise CompileError(f"there is no file {path}")
    return path


def read_array(path: Path, header: bool | None) -> np.ndarray:
    if has_suffix(path, TABLE_SUFFIXES):
        return Table(existing(path), header).numbers()
    return pick_arrays(path, (), [""])[0]


def _cut(series: np.ndarray, path: Path, shape: Shape, axis: int) -> Samples:
    """Consecutive calls, from a `series` whose first axis is time. That is `axis` in `shape`."""
    step, count = shape[axis], len(series) // shape[axis]
    if not count:
        raise CompileError(
            f"{path} has a length of {len(series):,} samples in time, but the model takes {step:,}"
        )
    pieces = series[: count * step].reshape(count, step, *shape[:axis], *shape[axis + 1 :])
    calls = np.moveaxis(pieces, 1, 1 + axis)
    return Samples(calls[:, 0] if shape[0] == 1 else calls, path, len(series), step)


class DataFiles(SampleSource):
    """A file or folder for each input, or one whose files each hold all the inputs.

    A model with one input takes any number of them, one after another.
    """

    def __init__(self, paths: Sequence[Path], reading: Reading | None = None) -> None:
        self.paths, self.reading = paths, reading or Reading()
        self._rate_source = "--sample-rate, or the model's calibration data,"
        self._orders: dict[tuple[str, frozenset[str]], tuple[Path, list[str]]] = {}
        self.files: list[Path] = []  # the first input's
        self.columns_read: dict[str, list[str]] = {}  # of each input's first table, if named
        self._feeding = Feeding()

    def batches(self, inputs: Inputs, feeding: Feeding) -> Iterator[list[Any]]:
        return ([part.array for part in parts] for parts in self.read(inputs, feeding))

    def read(self, inputs: Inputs, feeding: Feeding) -> Iterator[list[Samples]]:
        """Each recording, with a part for each input."""
        self._feeding = feeding
        groups = list(map(files_of, self.paths))
        if len(inputs) == 1:
            groups = [list(chain.from_iterable(groups))]
        if len(groups) not in (1, len(inputs)):
            raise CompileError(
                f"the model has {len(inputs)} inputs, but {len(self.paths)} data files were given"
            )
        if len(set(map(len, groups))) > 1:
            raise CompileError("the inputs' folders hold different numbers of files")
        columns = self._columns_of(inputs, is_one_table=len(groups) == 1)
        self.files += groups[0]
        shortened = []
        for files in zip(*groups, strict=True):
            if len(files) < len(inputs) and not (columns and has_suffix(files[0], TABLE_SUFFIXES)):
                parts = self._all_inputs(files[0], inputs)
            else:
                each = zip(files * (len(inputs) // len(files)), inputs, strict=True)
                parts = [
                    self._one(file, name, inputs[name], columns.get(name)) for file, name in each
                ]
            shortened += [part for part in parts[:1] if (part.rows or 0) % part.rows_each]
            yield parts
        if self.reading.columns and not self.columns_read:
            raise CompileError("--columns picks a table's columns, but no data file is a table")
        if shortened:
            warn(
                f"the ends of {len(shortened):,} files, such as {shortened[0].path}, are left out: "
                f"they do not fill the {shortened[0].rows_each:,} samples in time of a call"
            )

    def _columns_of(self, inputs: Inputs, is_one_table: bool) -> Mapping[str, Sequence[str]]:
        if not (lists := self.reading.columns):
            return self.reading.usual_columns
        if len(lists) == len(inputs):
            return dict(zip(inputs, lists, strict=True))
        if len(lists) == 1 and not is_one_table:
            return dict.fromkeys(inputs, lists[0])
        sizes = [prod(shape[1:]) for shape in inputs.values()]
        if len(lists) > 1 or sum(sizes) != len(lists[0]):
            raise CompileError(f"the model has {len(inputs)} inputs; give --columns once for each")
        ends = zip(inputs, sizes, accumulate(sizes), strict=True)
        return {name: lists[0][end - size : end] for name, size, end in ends}

    def _all_inputs(self, path: Path, inputs: Inputs) -> list[Samples]:
        if has_suffix(path, TABLE_SUFFIXES + PICTURE_SUFFIXES + SOUND_SUFFIXES):
            raise CompileError(
                f"the model has {len(inputs)} inputs; give a file for each, or use --columns"
            )
        arrays = pick_arrays(path, _INPUT_NAMES, list(inputs))
        return [
            self._array(x, path, shape) for x, shape in zip(arrays, inputs.values(), strict=True)
        ]

    def _one(self, path: Path, name: str, shape: Shape, columns: Sequence[str] | None) -> Samples:
        if has_suffix(path, TABLE_SUFFIXES):
            return self._table(existing(path), name, shape, columns)
        if has_suffix(path, PICTURE_SUFFIXES):
            picture = read_picture(existing(path), shape)
            return Samples(self._in_range(picture, (0, 1), path, name), path)
        if has_suffix(path, SOUND_SUFFIXES):
            return self._sound(existing(path), name, shape)
        return self._array(pick_arrays(path, _INPUT_NAMES, [name])[0], path, shape)

    def _stream_axis(self, shape: Shape) -> int | None:
        axis = self._feeding.stream_axis
        return None if axis is None else axis % max(len(shape), 1)

    def _series(self, series: np.ndarray, path: Path, shape: Shape) -> Samples | None:
        """From [time, channels], if the model takes that many channels."""
        stream_axis = self._stream_axis(shape)
        may_be_batched = len(shape) > 1 and not self._feeding.is_continuous
        for call in [(1, *shape[1:]), shape] if may_be_batched else [shape]:
            for axis, size in enumerate(call):
                if size * series.shape[1] == prod(call) and stream_axis in (None, axis):
                    return _cut(series, path, call, axis)
        return None

    def _array(self, array: np.ndarray, path: Path, shape: Shape) -> Samples:
        """Checking the shape here lets errors name the file."""
        if array.size == 0:
            raise CompileError(f"{path} is empty: its shape is {list(array.shape)}")
        axis = self._stream_axis(shape)
        if axis is not None and not suits(array.shape, shape):
            # A streamed model also takes one stretch of any length.
            stretch = array[None] if array.ndim == len(shape) - 1 else array
            if stretch.ndim == len(shape):
                series = np.moveaxis(stretch, axis, 0)
                if series.shape[1:] == shape[:axis] + shape[axis + 1 :]:
                    return _cut(series, path, shape, axis)
        check_shape(array.shape, shape, str(path))
        return Samples(array, path)

    def _table(self, path: Path, name: str, shape: Shape, columns: Sequence[str] | None) -> Samples:
        label = self.reading.label_column
        table = Table(path, self.reading.header, [*(columns or ()), *filter(None, [label])])
        names = list(filter(None, table.names))
        if columns and not self.reading.columns and not all(map(table.has, columns)):
            columns = None
        if not columns:
            self._check_order(table, name)
        if not columns and label and table.has(label):
            columns = [x for x in names if name_key(x) != name_key(label)]
        values, size = table.numbers(columns), prod(shape[1:])
        are_named = len(set(filter(is_name, names))) == len(names) == values.shape[1]
        self.columns_read.setdefault(name, list(columns or (names if are_named else ())))
        if values.shape[1] == size:
            return Samples(values.reshape(-1, *shape[1:]), path)
        if columns or self._feeding.is_continuous:
            if samples := self._series(values, path, shape):
                return samples
        if values.shape == shape[1:] or values.shape[1:] == shape:
            return Samples(values, path)
        listed = f" ({', '.join(names)})" if 0 < len(names) < _MOST_LISTED else ""
        raise CompileError(
            f"--columns names {len(columns)} columns of {path}, but the model takes {list(shape)}"
            if self.reading.columns and columns
            else f"{path} has {values.shape[1]} columns, but a sample has {size} values; "
            f"give one sample a row, or pick from its columns{listed} with --columns"
        )

    def _check_order(self, table: Table, name: str) -> None:
        """Without --columns they are read by position, so an input's tables must agree on it."""
        names = list(map(name_key, filter(None, table.names)))
        earlier, order = self._orders.setdefault((name, frozenset(names)), (table.path, names))
        if names != order:
            raise CompileError(
                f"{table.path} has the columns of {earlier} in another order; give the model's "
                "order with --columns"
            )

    def _sound(self, path: Path, name: str, shape: Shape) -> Samples:
        rate, series = read_sound(path)
        if self.reading.sample_rate is None:
            self.reading, self._rate_source = replace(self.reading, sample_rate=rate), str(path)
        if rate != self.reading.sample_rate:
            raise CompileError(
                f"{path} has a sample rate of {rate} Hz, but {self._rate_source} has "
                f"{self.reading.sample_rate} Hz; resample it"
            )
        samples = self._series(self._in_range(series, (-1, 1), path, name), path, shape)
        if samples is None:
            channels = "1 channel" if series.shape[1] == 1 else f"{series.shape[1]} channels"
            raise CompileError(
                f"{path} has {channels}, but the model takes {list(shape)}, which is not that "
                "many channels of raw sound"
            )
        if len(series) != samples.rows_each and not self._feeding.is_continuous:
            raise CompileError(
                f"{path} has a length of {len(series):,} samples at {rate} Hz, but the model takes "
                f"{samples.rows_each:,}; cut or pad it as in training"
            )
        return samples

    def _in_range(
        self, values: np.ndarray, usual: tuple[int, int], path: Path, name: str
    ) -> np.ndarray:
        if self.reading.value_range:
            low, high = self.reading.value_range
            return (values - usual[0]) * ((high - low) / (usual[1] - usual[0])) + low
        if name in self._feeding.whole_inputs:
            example = "-32768,32768" if usual[0] else "0,255"
            raise CompileError(
                f"{path} is read from {usual[0]} to {usual[1]}, but input {name!r} goes in steps "
                f"of about 1 or more; give the range that it takes, as in --value-range={example}"
            )
        return values
