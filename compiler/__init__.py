"""`compile()`, which joins the stages."""

from cortex_m.compiler.calibration import Recordings
from cortex_m.compiler.compiled_model import CompiledModel, load
from cortex_m.compiler.pipeline import compile  # noqa: A004

__all__ = ["CompiledModel", "Recordings", "compile", "load"]
