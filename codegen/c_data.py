"""Constants and layer structures, as C definitions."""

import re
from collections.abc import Mapping
from textwrap import fill

import numpy as np

from cortex_m.kernels.calls import Fields
from cortex_m.kernels.checking import pointee
from cortex_m.kernels.interface import Field, Inline, Routine, Structure
from cortex_m.schedule.flash import ArrayKey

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
    """Collects definitions. Arrays with the same contents are stored once.

    Each array has the `attribute`, unless `attributes` has one for it.
    """

    def __init__(self, attribute: str, attributes: Mapping[ArrayKey, str] | None = None) -> None:
        self.arrays: list[str] = []
        self.structures: list[str] = []
        self.array_bytes = 0
        self._attribute, self._attributes = attribute, attributes or {}
        self._names: dict[ArrayKey, str] = {}

    def array(self, name: str, values: np.ndarray) -> str:
        key = ArrayKey.of(values)
        if key not in self._names:
            self._names[key] = name
            self.array_bytes += -(-values.nbytes // 4) * 4
            attribute = self._attributes.get(key, self._attribute)
            self.arrays.append(
                f"static const {values.dtype}_t {name}[{values.size}] {attribute} "
                f"= {{\n{numbers(values)}}};\n"
            )
        return self._names[key]

    def structure(
        self, name: str, described: Structure, fields: Fields | list[Fields], comment: str = ""
    ) -> str:
        """Defines a structure or a list of them, and returns a pointer to it."""
        if isinstance(fields, list):
            parts = [self._braced(f"{name}{i}", described, item) for i, item in enumerate(fields)]
            name, pointer = f"{name}[]", name
        else:
            pointer, parts = f"&{name}", self._members(name, described, fields)
        body = fill(
            " ".join(f"{part},".replace(" = ", "\0=\0") for part in parts),
            100,
            initial_indent="    ",
            subsequent_indent="    ",
            break_long_words=False,
            break_on_hyphens=False,
        ).replace("\0", " ")
        heading = f"/* {comment_text(comment)} */\n" if comment else ""
        self.structures.append(f"{heading}static const {described.name} {name} = {{\n{body}\n}};\n")
        return pointer

    def _members(self, name: str, structure: Structure, fields: Fields) -> list[str]:
        return [
            f".{key} = {self._value(f'{name}_{key}', structure[key], fields)}"
            for key, value in fields.items()
            if value is not None
        ]

    def _braced(self, name: str, structure: Structure, fields: Fields) -> str:
        return f"{{{', '.join(self._members(name, structure, fields)) or 0}}}"

    def _value(self, name: str, field: Field, fields: Fields) -> str:
        value = fields[field.name]
        if isinstance(field, Inline):
            return self._braced(name, field.structure, value)
        if isinstance(pointed_to := pointee(field, fields), Structure):
            return self.structure(name, pointed_to, value)
        if isinstance(value, Routine):
            return value.name
        return self.array(name, value) if isinstance(value, np.ndarray) else _number(int(value))
