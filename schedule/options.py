"""Checks the options of a schedule, for whoever takes them from a user."""

import re
from collections.abc import Mapping
from numbers import Integral
from typing import Any

from cortex_m.errors import CompileError
from cortex_m.kernels.registry import LIBRARIES
from cortex_m.schedule.regions import Budget

_MOST_REGIONS = 7  # the delegate has room for eight, and one is for the state


def check_library(kernels: str) -> None:
    if kernels not in LIBRARIES:
        raise CompileError(f"unknown kernels {kernels!r}; choose from {', '.join(LIBRARIES)}")


def _checked_bytes(given: Any, what: str) -> int:
    if not (isinstance(given, Integral) and int(given) > 0):
        raise CompileError(f"{what} must be a whole number of bytes above 0, not {given!r}")
    return int(given)


def checked_budget(budget: Any, option: str = "ram_budget") -> Budget | None:
    """The regions' names become parts of macros."""
    if not isinstance(budget, Mapping):
        return None if budget is None else _checked_bytes(budget, option)
    if not 1 <= len(budget) <= _MOST_REGIONS:
        raise CompileError(f"{option} must name 1 to {_MOST_REGIONS} regions, not {len(budget)}")
    for name in budget:
        if not (isinstance(name, str) and re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,31}", name)):
            raise CompileError(
                f"the region {name!r} of {option} must be named as in C: a letter, then up to 31 "
                "letters, digits and underscores"
            )
        is_twice = sum(str(other).lower() == name.lower() for other in budget) > 1
        if is_twice or re.fullmatch(r"state|weights|(in|out)put(\d+|_.*)", name.lower()):
            raise CompileError(
                f"the region {name!r} of {option} needs a name of its own in the header"
            )
    return {name: _checked_bytes(size, f"{option}[{name!r}]") for name, size in budget.items()}
