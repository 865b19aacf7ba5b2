"""Checks the options of a schedule, for whoever takes them from a user."""

from numbers import Integral

from cortex_m.errors import CompileError
from cortex_m.kernels.registry import LIBRARIES


def check_library(kernels: str) -> None:
    if kernels not in LIBRARIES:
        raise CompileError(f"unknown kernels {kernels!r}; choose from {', '.join(LIBRARIES)}")


def checked_budget(budget: int | None, option: str = "ram_budget") -> int | None:
    if budget is not None and not (isinstance(budget, Integral) and budget > 0):
        raise CompileError(f"{option} must be a whole number of bytes above 0, not {budget!r}")
    return budget and int(budget)
