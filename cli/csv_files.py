"""Reads a table of numbers as spreadsheets save it, and refuses where it would have to guess."""

import codecs
import csv
import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from cortex_m.errors import CompileError

Row = tuple[int, list[str]]  # the line's number, and its cells

_NUMBER = re.compile(
    r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?|[+-]?(nan|inf|infinity)", re.IGNORECASE
)
_NUMERIC = re.compile(
    r"\(?[+-]?[.,]?\d[\d.,' ]*([eE][+-]?\d+)?[-)]?|[+-]?(nan|inf|infinity)", re.IGNORECASE
)
_MAYBE_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_TYPOGRAPHY = str.maketrans("\u2212\u2013\u00a0\u202f\u2009\u2019", "--   '", "\u200b\ufeff")


def _decode(data: bytes) -> str:
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16", "replace")
    if b"\0" in data[:2]:
        return data.decode("utf-16-be" if data[0] == 0 else "utf-16-le", "replace")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        return data.decode("cp1252", "replace")


def _rows(lines: list[str], delimiter: str) -> list[Row]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows = [
        (reader.line_num, [cell.strip().lstrip("'=").strip('"') for cell in cells])
        for cells in reader
    ]
    # "# note" is a comment, but "#N/A" is a spreadsheet's error, and must be reported.
    return [row for row in rows if any(row[1]) and not re.match(r"#(?![A-Z#]{3}|N/A)", row[1][0])]


def _split(text: str) -> list[Row]:
    """By the delimiter that most lines of digits hold. Commas come late: they may be decimal."""
    lines = text.translate(_TYPOGRAPHY).rstrip("\x1a").splitlines()
    if lines and (declared := re.fullmatch(r'"?sep=(.)"?', lines[0].strip(" "))):
        return _rows(["", *lines[1:]], declared[1])
    data = [re.sub(r'"[^"]*"', "0", line).strip(" ") for line in lines if re.search(r"\d", line)]
    common = (d for d in "\t;|, " if 2 * sum(d in line for line in data) > len(data))
    return _rows(lines, next(common, ","))


def _is_data(cells: list[str]) -> bool:
    filled = [cell for cell in cells if cell]
    return 2 * sum(bool(_NUMERIC.fullmatch(cell)) for cell in filled) > len(filled)


def _decimal_mark(path: Path, rows: list[Row]) -> str:
    marks: dict[str, tuple[int, str]] = {}
    unsure = None
    for line, cells in rows:
        for cell in cells:
            found = re.findall("[.,]", cell)
            if _MAYBE_GROUPED.fullmatch(cell):
                unsure = unsure or ((line, cell) if "," in cell else None)
            elif found and found.count(found[-1]) == 1:
                marks.setdefault(found[-1], (line, cell))
    if len(marks) == 2:
        (a_line, a), (b_line, b) = marks.values()
        raise CompileError(
            f"{path} mixes decimal marks: {a!r} on line {a_line}, and {b!r} on line {b_line}"
        )
    if not marks and unsure:
        raise CompileError(
            f"{path}, line {unsure[0]}: the comma in {unsure[1]!r} could mark decimals or "
            "thousands; save the file with decimal points and no digit grouping"
        )
    return next(iter(marks), ".")


def _number(path: Path, line: int, cell: str, mark: str) -> float:
    text, others = cell, "' " + ",."[mark == ","]
    if re.fullmatch(r"\(.*\)|.*\d-", text):
        text = "-" + text.strip("()-")
    if re.fullmatch(rf"[+-]?\d{{1,3}}([{others}]\d{{3}})+([{mark}]\d*)?", text):
        text = re.sub(f"[{others}]", "", text)
    text = text.replace(mark, ".")
    if not _NUMBER.fullmatch(text):
        problem = f"{cell!r} is not a number" if cell else "a cell is empty"
        raise CompileError(
            f"{path}, line {line}: {problem}; every cell below the header must hold one"
        )
    return float(text)


def _table(path: Path) -> tuple[list[str], list[Row]]:
    """Any header's names, and the cells below it, without titles, empty rows and empty columns."""
    try:
        rows = _split(_decode(path.read_bytes()))
    except csv.Error as error:
        raise CompileError(f"{path} is not a table: {error}") from None
    widths = [sum(map(bool, cells)) for _, cells in rows]
    usual = max(set(widths), key=lambda width: (widths.count(width), width), default=0)
    start = next(
        (i for i, (_, cells) in enumerate(rows) if _is_data(cells) and 2 * widths[i] > usual), None
    )
    if start is None:
        raise CompileError(f"{path} is empty: it has no row of numbers")
    header = rows[start - 1][1] if start else []
    first = rows[start][1]
    # pandas writes column numbers as a header, and row numbers under an empty one.
    if len(rows) > start + 1 and [c for c in first if c] == list(
        map(str, range(max(usual - (not first[0]), 2)))
    ):
        header, start = first, start + 1
    body = [row for row in rows[start:] if row[1] != header]
    columns = sorted({i for _, cells in body for i, cell in enumerate(cells) if cell})
    if (
        header
        and not header[0]
        and [cells[0] for _, cells in body] == list(map(str, range(len(body))))
    ):
        columns = columns[1:]
    body = [(line, [cells[i] if i < len(cells) else "" for i in columns]) for line, cells in body]
    return [header[i].casefold() for i in columns if i < len(header)], body


def read_csv(path: Path) -> np.ndarray:
    """The numbers, as [rows, columns]."""
    _, body = _table(path)
    mark = _decimal_mark(path, body)
    return np.array([[_number(path, line, cell, mark) for cell in cells] for line, cells in body])


def check_column_order(paths: Iterable[Path]) -> None:
    """Columns are read by position, so tables that go together must agree on it."""
    first: dict[frozenset[str], tuple[Path, list[str]]] = {}
    for path in paths:
        names, _ = _table(path)
        earlier, order = first.setdefault(frozenset(names), (path, names))
        if names != order:
            raise CompileError(
                f"{path} has the columns of {earlier} in another order; put them in the model's "
                "order in every file"
            )
