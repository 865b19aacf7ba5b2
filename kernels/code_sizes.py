"""Bounds on the flash that kernels' code takes once it is linked.

code_sizes.json has what GCC makes of them at -O2. For each core's flags, it gives the bytes that
each set of kernels shares, the C library's and libgcc's included. `//tests:code_sizes` writes it.
"""

import json
from collections.abc import Iterable
from functools import cache
from math import ceil
from pathlib import Path

from cortex_m.kernels.sources import Code
from cortex_m.targets import TARGETS, Target

TABLE = Path(__file__).with_name("code_sizes.json")
MARGIN = 1.05  # for another version of the compiler
_BORROWED_MARGIN = 1.2  # and for a core with no table of its own

Pieces = dict[str, int]  # bytes, by a name that is the same wherever the linker would share them


@cache
def _pieces_by_kernel(cpu: str, margin: float) -> dict[str, Pieces]:
    found: dict[str, Pieces] = {}
    for users, size in json.loads(TABLE.read_text())[cpu].items():
        for name in users.split():
            found.setdefault(name, {})[users] = ceil(size * margin)
    return found


def cpu_of(target: Target) -> str:
    """Cores that are built alike share a table. One that borrows timing borrows this too."""
    own = next(core for core in TARGETS.values() if core.timing == target.timing)
    return own.flags[0].removeprefix("-mcpu=")


def code_pieces(called: Iterable[Code], target: Target) -> Pieces:
    margin = MARGIN if target.name in TARGETS else _BORROWED_MARGIN
    by_kernel = _pieces_by_kernel(cpu_of(target), margin)
    try:
        return {users: size for item in called for users, size in by_kernel[item.name].items()}
    except KeyError as name:
        raise LookupError(f"{TABLE.name} has no size for {name}: run //tests:code_sizes") from None
