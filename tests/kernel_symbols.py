"""All that two releases must agree on to share a kernel's weak symbol.

As a program, adds what is new to tests/data/kernel_symbols.txt. A line there never changes once it
is released: a kernel whose structure, properties or packing differ takes a new name.
"""

import hashlib
from pathlib import Path

import numpy as np

from cortex_m.kernels import catalogue, layouts
from cortex_m.kernels.interface import Array, Define, Function, Helper, Routine, RoutineKind

PINNED = Path(__file__).with_name("data") / "kernel_symbols.txt"


def _packing(layout):
    """With a digest of what it does, since its fields could keep their values and change sense."""
    matrix = (np.arange(11 * 9).reshape(11, 9) * 37 % 255 - 127).astype(np.int8)
    return f"{layout} {hashlib.sha256(layout.pack(matrix).tobytes()).hexdigest()[:8]}"


def _facts(item):
    """Types are given by name, and each has a line of its own."""
    if isinstance(item, Define):
        return [str(item.value)]
    if isinstance(item, Function):
        arguments = [layouts.c_type(argument) + argument.name for argument in item.arguments]
        return [f"function({', '.join([item.structure.name, *arguments])})"]
    if isinstance(item, Helper):
        return [f"helper {item.returns}({item.parameters})"]
    if isinstance(item, RoutineKind):
        return [f"type void({item.parameters})"]
    if isinstance(item, Routine):
        takes = item.parameters and item.parameters.name
        if isinstance(item.parameters, Array):
            takes = f"{item.parameters.element.c_type}[{item.parameters.length}]"
        packing = item.packing and _packing(item.packing)
        return [
            f"routine {item.kind.name} takes {takes} packed {packing}",
            *(f"{name}={item[name]}" for name in item.kind.properties),
        ]
    fields = [f"{at} {layouts.c_type(f)}{f.name}" for f, at in layouts.offsets_on_core(item)]
    return [f"structure of {layouts.size_on_core(item)}: {', '.join(fields)}"]


def current():
    return {name: _facts(item) for name, item in catalogue.by_name().items()}


def pinned():
    rows = (line.split(" | ") for line in PINNED.read_text().splitlines())
    return {name: facts for name, *facts in rows}


if __name__ == "__main__":
    rows = sorted((current() | pinned()).items())
    PINNED.write_text("".join(" | ".join([name, *facts]) + "\n" for name, facts in rows))
