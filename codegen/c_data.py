"""Constants and layer structures, as C definitions."""

import hashlib
import re
from textwrap import fill
from typing import Any

import numpy as np

from cortex_m.kernels.calls import Record, Symbol

_PER_LINE = {1: 20, 2: 14, 4: 8, 8: 4}


def comment_text(text: str) -> str:
    """A user's text, with nothing that could end a C comment, splice a line or form a trigraph."""
    return re.sub(r"[^A-Za-z0-9 _.,:<>()\[\]+=-]", "_", text)


def _number(value: int) -> str:
    return "INT32_MIN" if value == -(1 << 31) else str(value)


def numbers(values: np.ndarray) -> str:
    texts, per_line = list(map(_number, values.flatten().tolist())), _PER_LINE[values.itemsize]
    lines = (",".join(texts[i : i + per_line]) for i in range(0, len(texts), per_line))
    return "    " + ",\n    ".join(lines)


class CData:
    """Collects definitions. Arrays with the same contents are stored once."""

    def __init__(self, attribute: str) -> None:
        self.arrays: list[str] = []
        self.structures: list[str] = []
        self.array_bytes = 0
        self._attribute = attribute
        self._names: dict[tuple[np.dtype, bytes], str] = {}

    def array(self, name: str, values: np.ndarray) -> str:
        key = values.dtype, hashlib.sha256(values.tobytes()).digest()
        if key not in self._names:
            self._names[key] = name
            self.array_bytes += -(-values.nbytes // 4) * 4
            self.arrays.append(
                f"static const {values.dtype}_t {name}[{values.size}] {self._attribute} "
                f"= {{\n{numbers(values)}}};\n"
            )
        return self._names[key]

    def structure(self, name: str, record: Record, comment: str = "") -> str:
        """Defines the record, and returns a pointer to it."""
        items = record.fields if isinstance(record.fields, list) else [record.fields]
        if isinstance(record.fields, list):
            name, pointer, parts = f"{name}[]", name, [self._value(name, item) for item in items]
        else:
            pointer, parts = f"&{name}", self._members(name, record.fields)
        body = fill(
            " ".join(f"{part},".replace(" = ", "\0=\0") for part in parts),
            100,
            initial_indent="    ",
            subsequent_indent="    ",
            break_long_words=False,
            break_on_hyphens=False,
        ).replace("\0", " ")
        heading = f"/* {comment_text(comment)} */\n" if comment else ""
        self.structures.append(f"{heading}static const {record.c_type} {name} = {{\n{body}\n}};\n")
        return pointer

    def _members(self, name: str, fields: dict[str, Any]) -> list[str]:
        return [f".{key} = {self._value(f'{name}_{key}', value)}" for key, value in fields.items()]

    def _value(self, name: str, value: Any) -> str:
        if isinstance(value, dict):
            return f"{{{', '.join(self._members(name, value))}}}"
        if isinstance(value, Record):
            return self.structure(name, value)
        if isinstance(value, Symbol):
            return value.name
        return self.array(name, value) if isinstance(value, np.ndarray) else _number(int(value))
