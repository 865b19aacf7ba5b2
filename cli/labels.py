"""Each result's class: from a file, a table's column, or the names of folders."""

import os
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from pathlib import Path

import numpy as np

from cortex_m.cli.csv_cells import as_numbers, is_name, is_number
from cortex_m.cli.csv_files import TABLE_SUFFIXES, Table
from cortex_m.cli.data_files import Reading, Samples, existing, pick_arrays
from cortex_m.cli.data_folders import files_of, has_suffix, split_name
from cortex_m.cli.media_files import PICTURE_SUFFIXES, SOUND_SUFFIXES
from cortex_m.compiler.samples import LABEL_NAMES
from cortex_m.compiler.simulation import UNLABELLED, Scores
from cortex_m.errors import CompileError
from cortex_m.report.summary import printable

# In a table, "y" is more often an axis.
_COLUMN_NAMES = (*(name for name in LABEL_NAMES if name != "y"), "class")
_MOST_LISTED = 12


@dataclass(frozen=True)
class Labels:
    """`indices` has one for each result. `classes` are their names, if they had any."""

    indices: np.ndarray
    classes: Sequence[str] | None


def folder_names(given: Sequence[Path], files: Sequence[Path]) -> list[str] | None:
    """Each file's subfolder of the one folder that was `given`.

    Pictures and sounds may also be given one by one, as a shell or Bazel lists them.
    """
    parents = [Path(os.path.abspath(file)).parent for file in files]
    if len(given) == 1 and given[0].is_dir():
        top = os.path.abspath(given[0])
    elif files and has_suffix(files[0], PICTURE_SUFFIXES + SOUND_SUFFIXES):
        top = os.path.commonpath(parents)
    else:
        return None
    below = [parent.relative_to(top).parts for parent in parents]
    return [parts[0] for parts in below] if parents and all(below) else None


def _listed(names: Sequence[str]) -> str:
    return printable(", ".join(names[:_MOST_LISTED])) + (
        ", ..." if len(names) > _MOST_LISTED else ""
    )


def _is_one_hot(rows: np.ndarray) -> bool:
    if rows.dtype.kind == "U" or rows.shape[1] < 2:
        return False
    return bool(((rows == 0) | (rows == 1)).all() and (rows.sum(1) == 1).all())


class Labeller:
    """Matches labels to the results of `files`, which are the first input's."""

    def __init__(
        self,
        files: Sequence[Samples],
        shape: Sequence[int],
        scores: Scores,
        is_continuous: bool,
        classes: Sequence[str] | None,
    ) -> None:
        self._files, self._scores, self._is_continuous = files, scores, is_continuous
        self._classes = classes and [unicodedata.normalize("NFC", name) for name in classes]
        sizes = np.cumsum([0, *(file.array.size for file in files)])
        self._counts = np.diff(sizes * scores.rows_a_call // prod(shape))
        self._total = int(self._counts.sum())
        self._rows = [file.rows or n for file, n in zip(files, self._counts, strict=True)]
        if classes and scores.classes not in (None, len(classes)):
            raise CompileError(
                f"--classes names {len(classes)}, but the model's first output has "
                f"{scores.classes} scores a sample"
            )

    def of_folders(self, names: Sequence[str]) -> Labels:
        return self._labels(np.array(names), "the subfolders")

    def of_files(self, paths: Sequence[Path], column: str | None, reading: Reading) -> Labels:
        source = str(paths[0]) if len(paths) == 1 else f"the files such as {paths[0]}"
        parts = [self._read(path, column, reading.header) for path in paths]
        values = self._joined(parts, source)
        if not self._fits(len(values)) and not column:
            # --header may have been meant for the inputs, and a row of names looks like any other.
            again = [
                _below_any_header(path) if has_suffix(path, TABLE_SUFFIXES) else part
                for path, part in zip(paths, parts, strict=True)
            ]
            if self._fits(sum(map(len, again))):
                values = self._joined(again, source)
        return self._labels(values, source)

    def _read(self, path: Path, column: str | None, header: bool | None) -> np.ndarray:
        if not has_suffix(path, TABLE_SUFFIXES):
            named = path.with_name(f"{path.name}:{column}") if column else path
            return pick_arrays(named, LABEL_NAMES, ["labels"])[0]
        is_named = column and not is_number(column)
        names = [column] if column else _COLUMN_NAMES
        table = Table(existing(path), None if is_named else header, names)
        column = column or next(filter(table.has, _COLUMN_NAMES), None)
        cells = table.texts()
        order = self._order_of_files(cells)
        if column:
            cells = table.texts([column])
        elif order:
            cells = np.delete(cells, order[0], 1)
        elif min(cells.shape) > 1 and not table.is_numeric:
            raise CompileError(
                f"{path} has {cells.shape[1]} columns; say which holds each sample's class, with "
                "--label-column"
            )
        return cells[order[1]] if order else cells

    def _order_of_files(self, cells: np.ndarray) -> tuple[int, list[int]] | None:
        """If a column names the input files: which, and each file's row."""
        if len(self._files) < 2 or cells.shape[1] < 2:
            return None
        spellings = [x.path.name for x in self._files], [x.path.stem for x in self._files]
        for position, column in enumerate(cells.T.tolist()):
            rows = {Path(cell).name: row for row, cell in enumerate(column) if is_name(cell)}
            for names in spellings:
                if len(rows) == len(column) and rows.keys() >= set(names):
                    return position, [rows[name] for name in names]
        return None

    def _joined(self, parts: list[np.ndarray], source: str) -> np.ndarray:
        """One label after another, as names or as numbers."""
        width = parts[0].shape[-1] if parts[0].ndim else 1
        values = np.concatenate([part.ravel() for part in parts])
        if values.dtype.kind == "S":
            values = np.char.decode(values, "utf-8", "backslashreplace")
        if values.dtype.kind == "U":
            cells = [unicodedata.normalize("NFC", cell) for cell in values.tolist()]
            if "" in cells:
                raise CompileError(f"{source}: label {cells.index('') // width + 1} is empty")
            values = np.array(cells)
            are_named = width == 1 and set(cells) <= set(self._classes or ())
            if all(map(is_number, set(cells))) and not are_named:
                values = as_numbers(cells, lambda index: f"{source}, label {index + 1}")
        if not len(values) or values.dtype.kind not in "Ubiuf":
            raise CompileError(f"{source} must hold each sample's class")
        # Classes may also be laid out as one row, or as a row for each call.
        is_flat = len(values) == self._total and width in (len(values), self._scores.rows_a_call)
        if is_flat or len(values) % width or not _is_one_hot(rows := values.reshape(-1, width)):
            return values
        if self._scores.classes not in (None, width):
            raise CompileError(
                f"{source} has one-hot labels of {width} classes, but the model's first output has "
                f"{self._scores.classes} scores a sample"
            )
        return rows.argmax(1)

    def _fits(self, count: int) -> bool:
        return count in (self._total, len(self._files), sum(self._rows))

    def _labels(self, values: np.ndarray, source: str) -> Labels:
        if values.dtype.kind != "U" and not ((values >= 0) & (values.astype(float) % 1 == 0)).all():
            raise CompileError(
                f"{source} must hold each sample's class: a whole number from 0, a name, or a "
                "one-hot row"
            )
        if not self._fits(len(values)):
            files = f" in {len(self._files):,} files" if len(self._files) > 1 else ""
            hint = (
                "; if the first is a header, pass --header" if self._fits(len(values) - 1) else ""
            )
            raise CompileError(
                f"there are {len(values)} labels for {self._total} samples{files}{hint}"
            )
        indices, classes = self._indices(values, source)
        labels = self._for_each_result(indices)
        self._scores.check(labels)
        return Labels(labels, classes)

    def _indices(self, values: np.ndarray, source: str) -> tuple[np.ndarray, Sequence[str] | None]:
        if values.dtype.kind != "U":
            return values.astype(np.int64), self._classes
        cells = [unicodedata.normalize("NFC", cell) for cell in values.tolist()]
        names = sorted(set(cells))
        if all(name.isdecimal() for name in names) and set(names) - set(self._classes or ()):
            return np.array(list(map(int, cells))), self._classes
        if self._classes and (unknown := sorted(set(names) - set(self._classes))):
            raise CompileError(
                f"the label {unknown[0]!r} in {source} is not one of the classes "
                f"{_listed(self._classes)}"
            )
        if not self._classes and self._scores.classes not in (None, len(names)):
            raise CompileError(
                f"the labels in {source} name {len(names)} classes ({_listed(names)}), but the "
                f"model's first output has {self._scores.classes} scores a sample; give all its "
                "classes in their order with --classes"
            )
        classes = self._classes or names
        index = {name: position for position, name in enumerate(classes)}
        return np.array([index[cell] for cell in cells]), classes

    def _for_each_result(self, indices: np.ndarray) -> np.ndarray:
        """A recording is judged by its last call, and a window of a log by its last row."""
        if len(indices) == self._total and (len(indices) != len(self._files) or self._counts.all()):
            return indices
        if len(indices) == len(self._files):
            if not self._is_continuous:
                return np.repeat(indices, self._counts)
            labels = np.full(self._total, UNLABELLED)
            labels[np.cumsum(self._counts) - 1] = indices
            return labels
        parts = zip(self._files, np.split(indices, np.cumsum(self._rows)[:-1]), strict=True)
        return np.concatenate([rows[file.rows_each - 1 :: file.rows_each] for file, rows in parts])


def _below_any_header(path: Path) -> np.ndarray:
    """The first row is taken for a header if it holds names or column numbers, and never recurs."""
    cells = Table(path, header=False).texts()
    first = cells[0].tolist()
    are_names = any(map(is_name, first)) or first == list(map(str, range(max(len(first), 2))))
    return cells[1:] if are_names and not (cells[1:] == cells[0]).all(1).any() else cells


def find_labels(
    labeller: Labeller, given: Path | None, files: list[Path], reading: Reading
) -> Labels:
    """From the file or folder that was `given`, or else from a column of the input `files`."""
    if given is None:
        return labeller.of_files(files, reading.label_column, reading)
    path, column = split_name(given)
    column = column or reading.label_column
    sources = files_of(path)
    is_of_inputs = path.is_dir() and [p.resolve() for p in sources] == [p.resolve() for p in files]
    if not column and is_of_inputs and (names := folder_names([path], sources)):
        return labeller.of_folders(names)
    if has_suffix(sources[0], PICTURE_SUFFIXES + SOUND_SUFFIXES):
        raise CompileError(
            f"{path} gives no labels: it must be the inputs' folder, with a subfolder a class"
        )
    return labeller.of_files(sources, column, reading)
