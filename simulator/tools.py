"""Finds and runs the cross compiler, its binutils and QEMU."""

import os
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from cortex_m.errors import SimulationError

_COMPILER_ADVICE = (
    "install the Arm GNU toolchain (Debian and Ubuntu: apt install gcc-arm-none-eabi "
    "libnewlib-arm-none-eabi; macOS: brew install --cask gcc-arm-embedded), or set "
    "CORTEX_M_ARM_GCC to its gcc"
)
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


def qemu() -> str:
    return _find(os.environ.get("CORTEX_M_QEMU", "qemu-system-arm"), _QEMU_ADVICE)


def run_tool(command: Sequence[str | Path], what: str) -> str:
    result = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if result.returncode:
        raise SimulationError(f"{what} failed:\n{result.stderr.strip()[-2000:]}")
    return result.stdout
