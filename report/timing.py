"""Estimated cycles as time, for a clock that the user names."""

import math
from numbers import Real
from typing import Any

from cortex_m.errors import CompileError


def check_timing(clock_mhz: Any, calls_per_second: Any) -> None:
    for option, given in (("clock_mhz", clock_mhz), ("calls_per_second", calls_per_second)):
        if given is not None and not (isinstance(given, Real) and 0 < float(given) < math.inf):
            raise CompileError(f"{option} must be a number above 0, not {given!r}")
    if calls_per_second and not clock_mhz:
        raise CompileError("calls_per_second needs clock_mhz, to tell the share of the core")


def times_of(
    cycles: float | None, clock_mhz: float | None, calls_per_second: float | None
) -> dict[str, float | None]:
    """As report.json has them."""
    ms = float(cycles / clock_mhz / 1000) if cycles and clock_mhz else None
    share = float(ms * calls_per_second / 1000) if ms and calls_per_second else None
    return {"estimated_ms": ms, "estimated_core_share": share}


def set_clock(
    report: dict[str, Any], clock_mhz: float | None, calls_per_second: float | None
) -> None:
    """Changes those of a report's two that are given."""
    given = {"clock_mhz": clock_mhz, "calls_per_second": calls_per_second}
    clock = {key: report.get(key) if value is None else value for key, value in given.items()}
    check_timing(**clock)
    if clock["clock_mhz"]:
        report |= clock | times_of(report.get("estimated_cycles"), **clock)


def in_words(report: dict[str, Any], times: dict[str, Any]) -> str | None:
    """`times` is the report itself, or what was measured."""
    if not (ms := times.get("estimated_ms")):
        return None
    text = f"{ms:,.{max(0, 2 - math.floor(math.log10(ms)))}f} ms at {report['clock_mhz']:g} MHz"
    if share := times.get("estimated_core_share"):
        text += f": {share:.1%} of the core at {report['calls_per_second']:g} calls a second"
    return text
