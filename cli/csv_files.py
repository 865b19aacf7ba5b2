"""Reads a table as spreadsheets and loggers save it. A row is data, or the file is refused."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np

from cortex_m.cli.csv_cells import as_numbers, cleaned, is_name, name_key
from cortex_m.cli.csv_sheet import Sheet
from cortex_m.errors import CompileError

TABLE_SUFFIXES = (".csv", ".tsv", ".txt")

_TOTAL = re.compile(r"(grand )?(total|sum|mean|average)s?:?", re.IGNORECASE)


def _may_be_names(cells: list[str], values: np.ndarray) -> bool:
    """Whether the first row of `values`, spelled as `cells`, could be a header of numbers."""
    first, below = values[0], values[1:]
    if len(first) < 2 or not len(below) or not (np.diff(first) > 0).all():
        return False
    is_whole = all(cell.isdecimal() for cell in cells)
    with np.errstate(invalid="ignore"):
        if cells == list(map(str, range(len(cells)))):  # as pandas numbers its columns
            return not ((below == first).all(1).any() and (below % 1 == 0).all())
        is_rounder = any(
            not (first % unit).any() and (below % unit != 0).mean() > 0.5 for unit in (1, 100)
        )
        low, high = below.min(0), below.max(0)
        is_apart = (np.maximum(low - first, first - high) > 3 * (high - low)).all()
    return bool((is_whole and is_rounder) or (is_apart and len(below) >= (2 if is_whole else 8)))


class Table:
    """It takes what a `Sheet` does. Without a header, its columns are called 0, 1, 2."""

    def __init__(
        self, path: Path, header: bool | None = None, known_names: Sequence[str] = ()
    ) -> None:
        self._sheet = Sheet(path, header, known_names)
        self.path, self.names = path, self._sheet.names

    @property
    def is_numeric(self) -> bool:
        return self._sheet.numeric >= {
            i for i, cell in enumerate(self._sheet.cells(self._sheet.rows[-1])) if cell
        }

    @cached_property
    def _positions(self) -> dict[str, list[int]]:
        """By their names' keys."""
        positions = defaultdict(list)
        for position, name in enumerate(self.names or map(str, range(self._sheet.width))):
            positions[name_key(name)].append(position)
        return positions

    def has(self, name: str) -> bool:
        return name_key(name) in self._positions

    def _position_of(self, name: str) -> int:
        found = self._positions.get(name_key(name), [])
        if len(found) > 1:  # such as t and T
            found = [i for i in found if self.names[i] == name] or found
        if len(found) == 1:
            return found[0]
        if found:
            raise CompileError(f"{self.path} has {len(found)} columns called {name!r}")
        listed = f"its columns are {', '.join(filter(None, self.names))}"
        if not self.names:
            listed = f"without --header, its columns are called 0 to {self._sheet.width - 1}"
        advice = ". Save it as UTF-8" if "\\x" in listed else ""
        raise CompileError(f"{self.path} has no column {name!r}; {listed}{advice}")

    def _picked(self, columns: Sequence[str] | None) -> tuple[list[int], list[list[str]]]:
        """Each record's row, and the cells of each of the `columns`, or of all that hold any."""
        rows, records = self._sheet.records()
        width, shortest = max(map(len, records)), min(map(len, records))
        if columns:
            positions = list(map(self._position_of, columns))
            self._check_widths(rows, records)
            width = max(width, max(positions) + 1)
        if shortest < width:
            records = [cells + [""] * (width - len(cells)) for cells in records]
        every = list(zip(*records, strict=True))
        if columns:
            return rows, [list(map(cleaned, every[i])) for i in positions]
        return rows, list(filter(any, (list(map(cleaned, cells)) for cells in every)))

    def _without_row_numbers(self, cells: np.ndarray) -> np.ndarray:
        """pandas writes them under an empty name."""
        is_unnamed = any(not names[0] for names in self._sheet.headings)
        is_unnamed = is_unnamed and self._sheet.cells(self._sheet.rows[0])[0] == "0"
        numbers = np.arange(len(cells)).astype(cells.dtype)
        return cells[:, 1:] if is_unnamed and (cells[:, 0] == numbers).all() else cells

    def _check_widths(self, rows: list[int], records: list[list[str]]) -> None:
        """A cell too many or too few puts others under the wrong names."""
        most = len(self.names) or self._sheet.width
        fewest = max((i + 1 for i, name in enumerate(self.names) if name), default=most)
        for row, cells in zip(rows, records, strict=True):
            if len(cells) < fewest or any(map(cleaned, cells[most:])):
                place = self._sheet.place(row)
                raise CompileError(
                    f"{place} has {len(cells)} cells, but the table has {fewest} columns"
                )

    def texts(self, columns: Sequence[str] | None = None) -> np.ndarray:
        """The cells as they are written, as [rows, columns]."""
        cells = np.array(self._picked(columns)[1]).T
        return cells if columns else self._without_row_numbers(cells)

    def _plain_numbers(self, columns: Sequence[str] | None) -> np.ndarray | None:
        """At NumPy's speed, if the table is regular and spells its numbers as Python does."""
        sheet = self._sheet
        if sheet.has_decimal_commas:
            return None
        first = sheet.cells(sheet.rows[0])
        wanted, width = [i for i, cell in enumerate(first) if cell], len(first)
        if columns:
            wanted, width = list(map(self._position_of, columns)), len(self.names) or sheet.width
        others = sorted(set(range(len(first))) - set(wanted))
        try:
            values = np.loadtxt(
                [sheet.lines[i] for i in sheet.rows],
                delimiter=sheet.delimiter.strip(" ") or None,
                comments=None,
                quotechar='"',
                converters=dict.fromkeys(others, len) or None,
                ndmin=2,
            )
        except ValueError:
            return None
        is_whole = values.shape == (len(sheet.rows), width)
        return values[:, wanted] if is_whole and (columns or not values[:, others].any()) else None

    def _spelled_numbers(self, columns: Sequence[str] | None) -> np.ndarray:
        sheet, (rows, picked) = self._sheet, self._picked(columns)
        cells = [cell for record in zip(*picked, strict=True) for cell in record]
        values = as_numbers(
            cells, lambda i: sheet.place(rows[i // len(picked)]), sheet.has_decimal_commas
        )
        return values.reshape(len(rows), len(picked))

    def numbers(self, columns: Sequence[str] | None = None) -> np.ndarray:
        """Those of the `columns`, or of all, as [rows, columns]."""
        sheet = self._sheet
        if not sheet.numeric:
            raise CompileError(f"{self.path} is empty: it has no row of numbers")
        if _TOTAL.fullmatch(sheet.cells(sheet.rows[-1])[0]):
            raise CompileError(f"{sheet.place(sheet.rows[-1])} sums up the others; remove it")
        first = sheet.cells(sheet.rows[0])
        is_unsettled = sheet.header is None and not sheet.headings and len(sheet.rows) > 1
        words = list(filter(is_name, sheet.in_numeric_columns(first)))
        if is_unsettled and words and not columns:
            raise self._doubt(f"{words[0]!r} is not a number")
        if (values := self._plain_numbers(columns)) is None:
            values = self._spelled_numbers(columns)
        first = [first[self._position_of(name)] for name in columns or ()] or first
        if is_unsettled and _may_be_names(list(filter(None, first)), values):
            raise self._doubt("it is unlike the rows below it")
        return values if columns else self._without_row_numbers(values)

    def _doubt(self, reason: str) -> CompileError:
        row = self._sheet.rows[0]
        return CompileError(
            f"{self._sheet.place(row)}: {self._sheet.lines[row][:60]!r} could be a header or "
            f"data, since {reason}; say which with --header or --no-header"
        )
