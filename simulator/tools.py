"""Finds and runs the cross compiler, its binutils and QEMU."""

import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from cortex_m.errors import SimulationError

_COMPILER_ADVICE = (
    "install the Arm GNU toolchain with its C library (Debian and Ubuntu: apt install "
    "gcc-arm-none-eabi, and libnewlib-arm-none-eabi or picolibc-arm-none-eabi; macOS: brew install "
    "--cask gcc-arm-embedded), or set CORTEX_M_ARM_GCC to its gcc"
)
_OLDEST_QEMU = (7, 2)
_QEMU_ADVICE = (
    "install QEMU 7.2 or later (Debian and Ubuntu: apt install qemu-system-arm; macOS: brew "
    "install qemu), or set CORTEX_M_QEMU to it"
)


def _find(name: str, advice: str) -> str:
    found = shutil.which(name)
    if found is None:
        raise SimulationError(f"{name} was not found: {advice}")
    return os.path.realpath(found)  # gcc finds its parts from where it is called


def arm_tool(tool: str) -> str:
    """`gcc`, or one of the binutils beside it."""
    gcc = os.environ.get("CORTEX_M_ARM_GCC", "arm-none-eabi-gcc")
    return _find(gcc if tool == "gcc" else gcc[: gcc.rfind("gcc")] + tool, _COMPILER_ADVICE)


@cache
def _recent_qemu(program: str) -> str:
    printed = run_tool([program, "--version"], f"asking {program} for its version")
    version = re.search(r"version (\d+)\.(\d+)", printed)
    if version and tuple(map(int, version.groups())) < _OLDEST_QEMU:
        raise SimulationError(f"{program} is {version[0]}, which is too old: {_QEMU_ADVICE}")
    return program


def qemu() -> str:
    return _recent_qemu(_find(os.environ.get("CORTEX_M_QEMU", "qemu-system-arm"), _QEMU_ADVICE))


def run_tool(command: Sequence[str | Path], what: str) -> str:
    result = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if result.returncode:
        raise SimulationError(f"{what} failed:\n{result.stderr.strip()[-2000:]}")
    return result.stdout
