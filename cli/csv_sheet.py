"""Finds a table's titles, header and rows. What is not clearly a heading is left to be data."""

import csv
import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain
from pathlib import Path

from cortex_m.cli.csv_cells import (
    cleaned,
    has_decimal_comma,
    is_missing,
    is_name,
    is_number,
    name_key,
)
from cortex_m.errors import CompileError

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
# A shorter count, such as 0,1, is too likely as data.
_FEWEST_NUMBERED_COLUMNS = 4
# A spreadsheet quotes the names that it wraps. No line of them starts as a row of numbers does.
_FIRST_RECORD = re.compile(r'(?:[^"\r\n]*+"(?:[^"\n]++|\n(?![-+.\d]))*+")++[^"\r\n]*+')
_DATE_OR_TIME = re.compile(r"\d+[-:/]\d")


def _lines_of(path: Path) -> list[str]:
    data = path.read_bytes()
    text = data.decode(json.detect_encoding(data), "backslashreplace")
    for mark, plain in _TYPOGRAPHY.items():
        text = text.replace(mark, plain)
    first = _FIRST_RECORD.match(text)
    if first and "\n" in first[0] and not any(map(is_number, re.split(r"[\n\t,;|]", first[0]))):
        # The line breaks go after it, so that other lines keep their numbers.
        parts = first[0].splitlines()
        text = " ".join(parts) + "\n" * (len(parts) - 1) + text[first.end() :]
    return text.rstrip("\x1a").splitlines() or [""]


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


def _is_damaged(cells: list[str]) -> bool:
    """Whether a row among the headings is data in which readings failed. A unit may be "-"."""
    filled = [cell for cell in cells if cell.strip("-")]
    if not filled or not is_name(filled[0]):
        return True
    return 2 * sum(map(is_missing, filled)) >= len(filled)


class Sheet:
    """`header` says whether the first full row names the columns; by default its cells decide.

    It does if it holds one of the `known_names`. `rows` are the indices of the `lines` of data,
    and `numeric` the positions of the columns that mostly hold numbers.
    """

    def __init__(
        self, path: Path, header: bool | None = None, known_names: Sequence[str] = ()
    ) -> None:
        self.path, self.header = path, header
        self._known = {name_key(name) for name in known_names if not is_number(name)}
        self.lines = _lines_of(path)
        if declared := re.fullmatch(r'"?sep=(.)"?', self.lines[0].strip(" ")):
            self.lines[0] = ""
        rows = [i for i, line in enumerate(self.lines) if not _HOLDS_NOTHING.match(line)]
        if not rows:
            raise CompileError(f"{path} is empty: it has no row of numbers")
        count = min(_JUDGED_LINES, 3 + _JUDGED_CHARACTERS // len(self.lines[rows[-1]]))
        last = rows[-count:]
        self.delimiter = declared[1] if declared else _delimiter_of([self.lines[i] for i in last])
        self._judge_columns(list(map(self.cells, last)))
        start = self._count_headings(rows)
        self.headings = [self.cells(i) for i in rows[:start] if self._is_full(self.cells(i))]
        self.rows = rows[start:]
        if not self.rows:
            raise CompileError(f"{path} is empty: it has no row below its header")
        if not self.headings and header is not False:
            self.headings = self._names_in_comment()
        if self.numeric:
            self._drop_repeats_of(rows[:start])
        if self.numeric and 0 not in self.numeric:
            self._check_comments()

    def _drop_repeats_of(self, headings: list[int]) -> None:
        """Files that were joined repeat their header."""
        for row in headings:
            line, cells = self.lines[row], self.cells(row)
            if self.lines.count(line) > 1 and (
                self._names_columns(cells)
                or self._is_known(cells)
                or self._numbers_columns(row, self.rows)
            ):
                self.rows = [i for i in self.rows if self.lines[i] != line]

    def place(self, row: int) -> str:
        return f"{self.path}, line {row + 1}"

    def _split(self, lines: list[str]) -> Iterator[tuple[int, list[str]]]:
        """Each record's cells, after how many of the `lines` it ends."""
        reader = csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True)
        try:
            yield from ((reader.line_num, cells) for cells in reader)
        except csv.Error as error:
            raise CompileError(f"{self.path} is not a table: {error}") from None

    def cells(self, row: int) -> list[str]:
        return [cleaned(cell) for _, cells in self._split([self.lines[row]]) for cell in cells]

    def _judge_columns(self, rows: list[list[str]]) -> None:
        self.width = Counter(map(len, reversed(rows))).most_common(1)[0][0]
        rows = [cells for cells in rows if len(cells) == self.width]
        numbers = Counter(i for cells in rows for i, cell in enumerate(cells) if is_number(cell))
        most = max(numbers.values(), default=0)
        self.numeric = {i for i, count in numbers.items() if 2 * count > most}
        self.has_decimal_commas = any(map(has_decimal_comma, chain.from_iterable(rows)))

    def in_numeric_columns(self, cells: list[str]) -> list[str]:
        return [cell for i, cell in enumerate(cells) if i in self.numeric]

    def _is_full(self, cells: list[str]) -> bool:
        """A title is not."""
        filled = sum(map(bool, self.in_numeric_columns(cells)))
        if filled and not cells[0] and 0 in self.numeric:
            filled += 1  # row numbers have no name
        return not self.numeric or 2 * filled > len(self.numeric)

    def _is_known(self, cells: list[str]) -> bool:
        return bool(self._known) and not self._known.isdisjoint(map(name_key, cells))

    def _names_columns(self, cells: list[str]) -> bool:
        over = self.in_numeric_columns(cells)
        if len(self.numeric) == 1 and re.match(r"[+-]?\.?\d", "".join(over)):
            return False  # a lone "1.5x" is more likely a damaged reading
        if any(_DATE_OR_TIME.match(cell) for i, cell in enumerate(cells) if i not in self.numeric):
            return False
        return self._is_full(cells) and any(map(is_name, over)) and not any(map(is_number, over))

    def _numbers_columns(self, row: int, below: list[int]) -> bool:
        """pandas counts 0,1,2,3 above floats, and never writes one of those as a whole number."""
        cells = self.cells(row)
        if len(cells) < _FEWEST_NUMBERED_COLUMNS or cells != list(map(str, range(len(cells)))):
            return False
        others = [self.cells(i) for i in below[:_JUDGED_LINES] if self.lines[i] != self.lines[row]]
        return bool(others) and not any(x.lstrip("-").isdecimal() for x in chain(*others))

    def _is_title(self, cells: list[str]) -> bool:
        if len(cells) < self.width:
            return is_name(next(filter(None, cells), ""))
        has_values = any(is_number(cell) or is_missing(cell) for cell in cells)
        has_name = any(map(is_name, self.in_numeric_columns(cells)))
        return has_name and not has_values and not self._is_full(cells)

    def _count_headings(self, rows: list[int]) -> int:
        """How many of the first rows are titles, names and units."""
        if not self.numeric:
            top = rows[: 0 if self.header is False else _MOST_TITLES]
            known = (i + 1 for i, row in enumerate(top) if self._is_known(self.cells(row)))
            return next(known, int(bool(self.header)))
        leading: list[list[str]] = []
        for cells in map(self.cells, rows):
            leading.append(cells)
            numbers = sum(map(is_number, self.in_numeric_columns(cells)))
            if 2 * numbers > len(self.numeric):
                break
        named = [i for i, cells in enumerate(leading) if self._names_columns(cells)]
        if named and self.header is not False:
            is_damaged = (i for i in range(named[0] + 1, named[-1] + 1) if _is_damaged(leading[i]))
            return next(is_damaged, named[-1] + 1)
        titles = next((i for i, cells in enumerate(leading) if not self._is_title(cells)), 0)
        first = leading[titles]
        is_from_pandas = first == ["", *map(str, range(len(first) - 1))] and len(rows) > titles + 1
        is_from_pandas = is_from_pandas and self.cells(rows[titles + 1])[0] == "0"
        is_from_pandas = is_from_pandas or self._numbers_columns(rows[titles], rows[titles + 1 :])
        is_header = is_from_pandas or self._is_known(first)
        return titles + (is_header if self.header is None else self.header)

    def _names_in_comment(self) -> list[list[str]]:
        """numpy.savetxt writes its header as one."""
        above = self.rows[0] - 1
        if above < 0 or not re.match(_COMMENT, self.lines[above]):
            return []
        cells = self.cells(above)
        cells = cells[1:] if len(cells) > self.width else [cells[0].lstrip("# "), *cells[1:]]
        return [cells] if len(cells) == self.width and self._names_columns(cells) else []

    def _check_comments(self) -> None:
        """If the first column holds text, that text may begin as a comment does."""
        for row in sorted({*range(self.rows[0], len(self.lines))} - {*self.rows}):
            if re.match(_COMMENT, self.lines[row]) and len(self.cells(row)) == self.width:
                if all(map(is_number, self.in_numeric_columns(self.cells(row)))):
                    raise CompileError(
                        f"{self.place(row)} could be a comment or a row; remove it, or its '#'"
                    )

    @cached_property
    def names(self) -> list[str]:
        """The header's, if there is one. Units and groups repeat themselves, and names do not."""
        rows = [row for row in self.headings if self._is_known(row)] or self.headings
        return max(reversed(rows), key=lambda row: len(set(row) - {""}), default=[])

    def records(self) -> tuple[list[int], list[list[str]]]:
        """Each record's row, and its cells. A quoted cell may go on over several lines."""
        lines = [self.lines[i] for i in self.rows]
        rows, records, start = [], [], 0
        for end, cells in self._split(lines):
            if end > start + 1:
                whole = sum(x.count(self.delimiter) >= self.width - 1 for x in lines[start:end])
                if whole > 1:
                    raise CompileError(
                        f"{self.place(self.rows[start])}: a quotation mark is not closed, and "
                        "would swallow the rows below it"
                    )
            rows.append(self.rows[start])
            records.append(cells)
            start = end
        return rows, records
