"""What a table's cells hold: numbers as spreadsheets spell them, names, or nothing."""

import re
import unicodedata
from collections.abc import Callable

import numpy as np

from cortex_m.errors import CompileError

_PLAIN = re.compile(r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|nan|inf|infinity)", re.IGNORECASE)
_SPELLED = re.compile(r"\(?[+-]?[.,]?\d[\d.,' ]*(e[+-]?\d+)?[-)]?|true|false", re.IGNORECASE)
_MISSING = re.compile(
    r"[+-]?(nan|inf|infinity)|<?n[./]?a\.?>?|nat|null|none|nil|missing|err|error|[-?.*]+"
    r"|#(N/A|[A-Z#]{3}.*)",
    re.IGNORECASE,
)
# These search a text that has one cell a line.
_MAYBE_GROUPED = r"[+-]?[1-9]\d{0,2}[.,]\d{3}$"
_NEGATIVE = re.compile(r"^(?:\((.*)\)|(.*\d)-)$", re.MULTILINE)


def cleaned(cell: str) -> str:
    """Without what makes a spreadsheet keep a cell as text."""
    return cell.strip().lstrip("'=").strip('"')


def name_key(name: str) -> str:
    """Names with one key are the same name."""
    return unicodedata.normalize("NFKC", name).replace("\u2019", "'").strip().casefold()


def is_number(cell: str) -> bool:
    return bool(_SPELLED.fullmatch(cell))


def is_missing(cell: str) -> bool:
    """Whether it stands where a reading failed."""
    return bool(_MISSING.fullmatch(cell))


def is_name(cell: str) -> bool:
    return bool(cell) and not is_number(cell) and not is_missing(cell)


def has_decimal_comma(cell: str) -> bool:
    """Beyond doubt, which 1,200 has not."""
    return "," in cell and bool(re.fullmatch(rf"(?!{_MAYBE_GROUPED})[+-]?[\d.]*,\d+", cell))


def _decimal_mark(text: str, place: Callable[[int], str], expects_commas: bool) -> str:
    def first(pattern: str) -> tuple[str, str] | None:
        match = re.search(pattern, text, re.MULTILINE)
        return match and (match[0], place(text.count("\n", 0, match.start())))

    point, comma = (
        first(rf"^(?!{_MAYBE_GROUPED})[^{mark}\n]*[{mark}][^.,\n]*$") if mark in text else None
        for mark in ".,"
    )
    if point and comma:
        raise CompileError(
            f"{comma[1]}: the file mixes decimal marks: {comma[0]!r} here, and {point[0]!r} at "
            f"{point[1]}"
        )
    if comma or (expects_commas and not point):
        return ","
    if not point and (unsure := first(rf"^(?=.*,){_MAYBE_GROUPED}")):
        raise CompileError(
            f"{unsure[1]}: the comma in {unsure[0]!r} could mark decimals or thousands; save the "
            "file with decimal points and no digit grouping"
        )
    return "."


def _respelled(text: str, mark: str) -> str:
    if ")" in text or "-\n" in text + "\n":
        text = _NEGATIVE.sub(lambda match: "-" + (match[1] or match[2] or "").lstrip("-"), text)
    separators = "' " + ("." if mark == "," else ",")
    if any(separator in text for separator in separators):
        grouped = rf"(?m)^[+-]?\d{{1,3}}([{separators}]\d{{3}})+([{mark}]\d*)?$"
        without = str.maketrans("", "", separators)
        text = re.sub(grouped, lambda match: match[0].translate(without), text)
    return text.replace(mark, ".").lower().replace("true", "1").replace("false", "0")


def as_numbers(
    cells: list[str], place: Callable[[int], str], expects_commas: bool = False
) -> np.ndarray:
    """`place` says where the cell at an index is. Other columns may have shown decimal commas."""
    text = "\n".join(cells)
    plain = _respelled(text, _decimal_mark(text, place, expects_commas)).split("\n")
    try:
        return np.array(plain, np.float64)
    except ValueError:
        index = next(i for i, cell in enumerate(plain) if not _PLAIN.fullmatch(cell))
    problem = f"{cells[index]!r} is not a number" if cells[index] else "a cell is empty"
    raise CompileError(
        f"{place(index)}: {problem}; every cell below the header must hold one, unless --columns "
        "leaves its column out"
    )
