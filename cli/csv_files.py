"""Reads a table as spreadsheets and loggers save it. A row is data, or the file is refused."""

import csv
import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain
from pathlib import Path

import numpy as np

from cortex_m.cli.csv_cells import (
    as_numbers,
    cleaned,
    has_decimal_comma,
    is_missing,
    is_name,
    is_number,
    name_key,
)
from cortex_m.errors import CompileError

TABLE_SUFFIXES = (".csv", ".tsv", ".txt")

# A byte that is not UTF-8 arrives as its escape. The last three are these marks as Windows' bytes.
_TYPOGRAPHY = {
    **dict.fromkeys("\u2212\u2013", "-"),
    **dict.fromkeys("\u00a0\u202f\u2009", " "),
    **dict.fromkeys("\u200b\ufeff", ""),
    **{"\u2019": "'", r"\x92": "'", r"\x96": "-", r"\xa0": " "},
}
# "# note" is a comment, but "#N/A" is a spreadsheet's error, and must be reported.
_COMMENT = r'\s*"?#(?![A-Z#]{3}|N/A)'
_HOLDS_NOTHING = re.compile(rf'[\s,;|"]*$|{_COMMENT}')
# The layout is judged from the last lines, which no title reaches.
_JUDGED_LINES, _JUDGED_CHARACTERS = 100, 20_000
_MOST_TITLES = 10
_TOTAL = re.compile(r"(grand )?(total|sum|mean|average)s?:?", re.IGNORECASE)


def _delimiter_of(lines: list[str]) -> str:
    """The one that most lines of digits hold. Commas come late: they may be decimal."""
    lines = [line for line in lines if re.search(r"\d", line)] or lines
    lines = [re.sub(r'"[^"]*"', "0", line) for line in lines]
    for delimiter in "\t;|,":
        if 2 * sum(delimiter in line for line in lines) > len(lines):
            return delimiter
    # Not for a name such as "sit down", nor for a title.
    is_spaced = sum(not is_name(cell) for cell in lines[-1].split()) > 1
    return " " if is_spaced and 2 * sum(" " in x.strip() for x in lines) > len(lines) else ","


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
    """`header` says whether the first full row names the columns; by default its cells decide.

    It does if it holds one of the `known_names`. Without names, columns are called 0, 1, 2.
    """

    def __init__(
        self, path: Path, header: bool | None = None, known_names: Sequence[str] = ()
    ) -> None:
        self.path, self._header = path, header
        self._known = {name_key(name) for name in known_names if not is_number(name)}
        data = path.read_bytes()
        text = data.decode(json.detect_encoding(data), "backslashreplace")
        for mark, plain in _TYPOGRAPHY.items():
            text = text.replace(mark, plain)
        self._lines = text.rstrip("\x1a").splitlines() or [""]
        if declared := re.fullmatch(r'"?sep=(.)"?', self._lines[0].strip(" ")):
            self._lines[0] = ""
        # Rows are known by their lines' indices.
        rows = [i for i, line in enumerate(self._lines) if not _HOLDS_NOTHING.match(line)]
        if not rows:
            raise CompileError(f"{path} is empty: it has no row of numbers")
        count = min(_JUDGED_LINES, 3 + _JUDGED_CHARACTERS // len(self._lines[rows[-1]]))
        last = rows[-count:]
        self.delimiter = declared[1] if declared else _delimiter_of([self._lines[i] for i in last])
        self._judge_columns(list(map(self._cells, last)))
        start = self._count_headings(rows)
        self._headings = [self._cells(i) for i in rows[:start] if self._is_full(self._cells(i))]
        self._rows = rows[start:]
        if not self._rows:
            raise CompileError(f"{path} is empty: it has no row below its header")
        if not self._headings and header is not False:
            self._headings = self._names_in_comment()
        # Joined files repeat their header.
        for row in rows[:start] if self._numeric else ():
            line, cells = self._lines[row], self._cells(row)
            if self._lines.count(line) > 1 and (
                self._names_columns(cells) or self._is_known(cells)
            ):
                self._rows = [i for i in self._rows if self._lines[i] != line]
        if self._numeric and 0 not in self._numeric and "#" in text:
            self._check_comments()

    def _place(self, row: int) -> str:
        return f"{self.path}, line {row + 1}"

    def _split(self, lines: list[str]) -> Iterator[tuple[int, list[str]]]:
        """Each record's cells, after how many of the `lines` it ends."""
        reader = csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True)
        try:
            yield from ((reader.line_num, cells) for cells in reader)
        except csv.Error as error:
            raise CompileError(f"{self.path} is not a table: {error}") from None

    def _cells(self, row: int) -> list[str]:
        return [cleaned(cell) for _, cells in self._split([self._lines[row]]) for cell in cells]

    def _judge_columns(self, rows: list[list[str]]) -> None:
        self._width = Counter(map(len, reversed(rows))).most_common(1)[0][0]
        rows = [cells for cells in rows if len(cells) == self._width]
        numbers = Counter(i for cells in rows for i, cell in enumerate(cells) if is_number(cell))
        most = max(numbers.values(), default=0)
        self._numeric = {i for i, count in numbers.items() if 2 * count > most}
        self._has_decimal_commas = any(map(has_decimal_comma, chain.from_iterable(rows)))

    def _in_numeric_columns(self, cells: list[str]) -> list[str]:
        return [cell for i, cell in enumerate(cells) if i in self._numeric]

    def _is_full(self, cells: list[str]) -> bool:
        """A title is not."""
        filled = sum(map(bool, self._in_numeric_columns(cells)))
        if filled and not cells[0] and 0 in self._numeric:
            filled += 1  # row numbers have no name
        return not self._numeric or 2 * filled > len(self._numeric)

    def _is_known(self, cells: list[str]) -> bool:
        return bool(self._known) and not self._known.isdisjoint(map(name_key, cells))

    def _names_columns(self, cells: list[str]) -> bool:
        over = self._in_numeric_columns(cells)
        if len(self._numeric) == 1 and re.match(r"[+-]?\.?\d", "".join(over)):
            return False  # a lone "1.5x" is more likely a damaged reading
        return self._is_full(cells) and any(map(is_name, over)) and not any(map(is_number, over))

    def _is_title(self, cells: list[str]) -> bool:
        if len(cells) < self._width:
            return is_name(next(filter(None, cells), ""))
        has_values = any(is_number(cell) or is_missing(cell) for cell in cells)
        has_name = any(map(is_name, self._in_numeric_columns(cells)))
        return has_name and not has_values and not self._is_full(cells)

    def _count_headings(self, rows: list[int]) -> int:
        """How many of the first rows are titles, names and units."""
        if not self._numeric:
            top = rows[: 0 if self._header is False else _MOST_TITLES]
            known = (i + 1 for i, row in enumerate(top) if self._is_known(self._cells(row)))
            return next(known, int(bool(self._header)))
        leading: list[list[str]] = []
        for cells in map(self._cells, rows):
            leading.append(cells)
            numbers = sum(map(is_number, self._in_numeric_columns(cells)))
            if 2 * numbers > len(self._numeric):
                break
        named = [i for i, cells in enumerate(leading) if self._names_columns(cells)]
        if named and self._header is not False:
            # Between two rows of names, one that begins with none is a damaged row of data.
            between = range(named[0], named[-1])
            lost = (i for i in between if not is_name(next(filter(None, leading[i]), "")))
            return next((i for i in lost if i not in named), named[-1] + 1)
        titles = next((i for i, cells in enumerate(leading) if not self._is_title(cells)), 0)
        first = leading[titles]
        is_from_pandas = first == ["", *map(str, range(len(first) - 1))] and len(rows) > titles + 1
        is_from_pandas = is_from_pandas and self._cells(rows[titles + 1])[0] == "0"
        is_header = is_from_pandas or self._is_known(first)
        return titles + (is_header if self._header is None else self._header)

    def _names_in_comment(self) -> list[list[str]]:
        """numpy.savetxt writes its header as one."""
        above = self._rows[0] - 1
        if above < 0 or not re.match(_COMMENT, self._lines[above]):
            return []
        cells = self._cells(above)
        cells = cells[1:] if len(cells) > self._width else [cells[0].lstrip("# "), *cells[1:]]
        return [cells] if len(cells) == self._width and self._names_columns(cells) else []

    def _check_comments(self) -> None:
        """If the first column holds text, that text may begin as a comment does."""
        for row in range(self._rows[0], len(self._lines)):
            if re.match(_COMMENT, self._lines[row]) and len(self._cells(row)) == self._width:
                if all(map(is_number, self._in_numeric_columns(self._cells(row)))):
                    raise CompileError(
                        f"{self._place(row)} could be a comment or a row; remove it, or its '#'"
                    )

    @cached_property
    def names(self) -> list[str]:
        """The header's, if there is one. Units and groups repeat themselves, and names do not."""
        rows = [row for row in self._headings if self._is_known(row)] or self._headings
        return max(reversed(rows), key=lambda row: len(set(row) - {""}), default=[])

    @property
    def is_numeric(self) -> bool:
        return self._numeric >= {i for i, cell in enumerate(self._cells(self._rows[-1])) if cell}

    @cached_property
    def _positions(self) -> dict[str, list[int]]:
        """By their names' keys."""
        positions = defaultdict(list)
        for position, name in enumerate(self.names or map(str, range(self._width))):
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
            listed = f"without --header, its columns are called 0 to {self._width - 1}"
        advice = ". Save it as UTF-8" if "\\x" in listed else ""
        raise CompileError(f"{self.path} has no column {name!r}; {listed}{advice}")

    def _records(self) -> tuple[list[int], list[list[str]]]:
        """Each record's row, and its cells. A quoted cell may go on over several lines."""
        lines = [self._lines[i] for i in self._rows]
        rows, records, start = [], [], 0
        for end, cells in self._split(lines):
            if end > start + 1:
                whole = sum(x.count(self.delimiter) >= self._width - 1 for x in lines[start:end])
                if whole > 1:
                    raise CompileError(
                        f"{self._place(self._rows[start])}: a quotation mark is not closed, and "
                        "would swallow the rows below it"
                    )
            rows.append(self._rows[start])
            records.append(cells)
            start = end
        return rows, records

    def _picked(self, columns: Sequence[str] | None) -> tuple[list[int], list[list[str]]]:
        """Each record's row, and the cells of each of the `columns`, or of all that hold any."""
        rows, records = self._records()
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
        is_unnamed = any(not names[0] for names in self._headings)
        is_unnamed = is_unnamed and self._cells(self._rows[0])[0] == "0"
        numbers = np.arange(len(cells)).astype(cells.dtype)
        return cells[:, 1:] if is_unnamed and (cells[:, 0] == numbers).all() else cells

    def _check_widths(self, rows: list[int], records: list[list[str]]) -> None:
        """A cell too many or too few puts others under the wrong names."""
        most = len(self.names) or self._width
        fewest = max((i + 1 for i, name in enumerate(self.names) if name), default=most)
        for row, cells in zip(rows, records, strict=True):
            if len(cells) < fewest or any(map(cleaned, cells[most:])):
                raise CompileError(
                    f"{self._place(row)} has {len(cells)} cells, but the table has {fewest} columns"
                )

    def texts(self, columns: Sequence[str] | None = None) -> np.ndarray:
        """The cells as they are written, as [rows, columns]."""
        cells = np.array(self._picked(columns)[1]).T
        return cells if columns else self._without_row_numbers(cells)

    def _plain_numbers(self, columns: Sequence[str] | None) -> np.ndarray | None:
        """At NumPy's speed, if the table is regular and spells its numbers as Python does."""
        if self._has_decimal_commas:
            return None
        first = self._cells(self._rows[0])
        wanted = list(map(self._position_of, columns or ())) or [
            i for i, x in enumerate(first) if x
        ]
        others = sorted(set(range(len(first))) - set(wanted))
        try:
            values = np.loadtxt(
                [self._lines[i] for i in self._rows],
                delimiter=self.delimiter.strip(" ") or None,
                comments=None,
                quotechar='"',
                converters=dict.fromkeys(others, len) or None,
                ndmin=2,
            )
        except ValueError:
            return None
        width = (len(self.names) or self._width) if columns else len(first)
        if values.shape != (len(self._rows), width) or (not columns and values[:, others].any()):
            return None
        return values[:, wanted]

    def numbers(self, columns: Sequence[str] | None = None) -> np.ndarray:
        """Those of the `columns`, or of all, as [rows, columns]."""
        if not self._numeric:
            raise CompileError(f"{self.path} is empty: it has no row of numbers")
        if _TOTAL.fullmatch(self._cells(self._rows[-1])[0]):
            raise CompileError(f"{self._place(self._rows[-1])} sums up the others; remove it")
        first = self._cells(self._rows[0])
        over, is_unsettled = self._in_numeric_columns(first), self._header is None
        is_unsettled = is_unsettled and not self._headings
        if is_unsettled and not columns and any(map(is_name, over)) and len(self._rows) > 1:
            raise self._doubt(f"{next(filter(is_name, over))!r} is not a number")
        if (values := self._plain_numbers(columns)) is None:
            rows, picked = self._picked(columns)
            cells = [cell for record in zip(*picked, strict=True) for cell in record]
            values = as_numbers(
                cells, lambda i: self._place(rows[i // len(picked)]), self._has_decimal_commas
            ).reshape(len(rows), len(picked))
        first = [first[self._position_of(name)] for name in columns or ()] or first
        if is_unsettled and _may_be_names(list(filter(None, first)), values):
            raise self._doubt("it is unlike the rows below it")
        return values if columns else self._without_row_numbers(values)

    def _doubt(self, reason: str) -> CompileError:
        row = self._rows[0]
        return CompileError(
            f"{self._place(row)}: {self._lines[row][:60]!r} could be a header or data, since "
            f"{reason}; say which with --header or --no-header"
        )
