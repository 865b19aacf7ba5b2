"""The cores that models compile for, and the simulated boards that carry them."""

import ast
import re
from dataclasses import dataclass, replace
from pathlib import Path

from cortex_m.errors import CompileError

MIB = 1 << 20
DEFAULT_TARGET = "cortex-m55"


@dataclass(frozen=True)
class Region:
    start: int
    size: int


@dataclass(frozen=True)
class Board:
    """A QEMU machine. `counter` is the address of a register that counts at `counter_hz`."""

    name: str
    code: Region
    constants: Region
    ram: Region
    counter: int
    counter_hz: int


@dataclass(frozen=True)
class Target:
    name: str
    isa: str
    cpu: str
    flags: tuple[str, ...]
    board: Board
    timing: str

    @property
    def needs_alignment(self) -> bool:
        """Whether it faults on a word that is not aligned, as the M0+ and the M23 do."""
        return self.cpu == "armv6-m"


def _mps2(name: str, constants: int = 0x21000000) -> Board:
    code, ram = Region(0, 4 * MIB), Region(0x20000000, 4 * MIB)
    return Board(name, code, Region(constants, 16 * MIB), ram, 0x40028018, 25_000_000)


_BOARDS = {
    board.name: board
    for board in (
        _mps2("mps2-an385"),
        _mps2("mps2-an386"),
        _mps2("mps2-an500", constants=0x60000000),
        Board(
            "mps2-an505",
            code=Region(0x10000000, 4 * MIB),
            constants=Region(0x80000000, 16 * MIB),
            ram=Region(0x38000000, 4 * MIB),
            counter=0x40302018,
            counter_hz=20_000_000,
        ),
        Board(
            "mps3-an547",
            code=Region(0, MIB // 2),
            constants=Region(0x60000000, 256 * MIB),
            ram=Region(0x21000000, 4 * MIB),
            counter=0x49302018,
            counter_hz=20_000_000,
        ),
    )
}


def _read_table(name: str) -> dict[str, dict]:
    """Starlark's assignments parse as Python's."""
    for statement in ast.parse(Path(__file__).with_name("cores.bzl").read_text()).body:
        if isinstance(statement, ast.Assign) and ast.unparse(statement.targets[0]) == name:
            return ast.literal_eval(statement.value)
    raise KeyError(name)


TARGETS = {
    name: Target(
        name, row["isa"], row["cpu"], tuple(row["flags"]), _BOARDS[row["board"]], row["timing"]
    )
    for name, row in _read_table("CORES").items()
}
VARIANTS = {
    name: replace(
        TARGETS[row["like"]], name=name, flags=tuple(row["flags"]), board=_BOARDS[row["board"]]
    )
    for name, row in _read_table("VARIANTS").items()
}


def find_target(name: str | Target) -> Target:
    """The target called `name`, in any letter case."""
    if isinstance(name, Target):
        return name
    key = re.sub(r"\+$", "plus", str(name).strip().lower().replace("_", "-"))
    known = TARGETS | VARIANTS
    if key not in known:
        raise CompileError(f"unknown target {name!r}; choose from {', '.join(known)}")
    return known[key]
