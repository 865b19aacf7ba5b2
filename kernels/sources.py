"""Which files a kernel needs."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from cortex_m.kernels.interface import Function, Helper, Routine

ROOT = Path(__file__).parent
_FOR_ONE_ISA = ("dsp", "helium")

Code = Function | Routine | Helper


def routines_in(fields: Any) -> Iterator[Routine]:
    """Those that a filled structure names, at any depth."""
    if isinstance(fields, Routine):
        yield fields
    elif isinstance(fields, dict | list):
        for value in fields.values() if isinstance(fields, dict) else fields:
            yield from routines_in(value)


def _sources(item: Code) -> Iterator[str]:
    yield from item.sources
    for helper in item.uses:
        yield from _sources(helper)


def files_for(called: Iterable[Code], isa: str) -> list[str]:
    """Paths below ROOT, headers included, that build what is called for the core and for a host."""
    foreign = tuple(f"{other}/" for other in _FOR_ONE_ISA if other != isa)
    files = {path for item in called for path in _sources(item) if not path.startswith(foreign)}
    return sorted(files | {f"include/{path.name}" for path in (ROOT / "include").iterdir()})
