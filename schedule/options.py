"""Checks the options of a schedule, for whoever takes them from a user."""

from numbers import Integral

from cortex_m.errors import CompileError
from cortex_m.kernels.registry import LIBRARIES


def check_library(kernels: str) -> None:
    if kernels not in LIBRARIES:
        raise CompileError(f"unknown kernels {kernels!r}; choose from {', '.join(LIBRARIES)}")


def checked_budget(ram_budget: int | None) -> int | None:
    if ram_budget is not None and not (isinstance(ram_budget, Integral) and ram_budget > 0):
        raise CompileError(
            f"ram_budget must be a whole number of bytes above 0, not {ram_budget!r}"
        )
    return ram_budget and int(ram_budget)
