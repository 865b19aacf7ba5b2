"""Compiles PyTorch, .tflite and ONNX models to integer code for Arm Cortex-M.

Importing this is instant: torch is loaded when `compile` or `load` is first used.
"""

from typing import TYPE_CHECKING, Any

from cortex_m.errors import AccuracyWarning, CompileError, SimulationError, UnsupportedWarning
from cortex_m.quiet_imports import silence_import_noise

if TYPE_CHECKING:
    from cortex_m.compiler import CompiledModel, Recordings, compile, load  # noqa: A004

__version__ = "0.2.0"
__all__ = [
    "AccuracyWarning",
    "CompileError",
    "CompiledModel",
    "Recordings",
    "SimulationError",
    "UnsupportedWarning",
    "compile",
    "load",
]

silence_import_noise()


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'cortex_m' has no attribute {name!r}")
    from cortex_m import compiler  # noqa: PLC0415

    return getattr(compiler, name)
