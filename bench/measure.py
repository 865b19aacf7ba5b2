"""Compiles a model and measures it on a simulated core."""

import tempfile
import time
import warnings
from pathlib import Path
from typing import Any

from torch import Tensor, nn

import cortex_m
from cortex_m.compiler.simulation import simulate


def compile_quietly(
    model: nn.Module | Path, data: Any, target: str, **options: Any
) -> "cortex_m.CompiledModel":
    """With no warning of accuracy: seeded weights have none, and trained ones are scored anyway."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", cortex_m.AccuracyWarning)
        return cortex_m.compile(model, data, target, **options)


def measure(
    model: nn.Module,
    data: Any,
    target: str,
    cmsis_nn: Path | None = None,
    *,
    profile: bool = True,
    **options: Any,
) -> tuple[dict[str, Any], list[Tensor]]:
    """The model's report after a run that matched the host, and the device's outputs.

    With `cmsis_nn`, the model runs on that library.
    """
    start = time.monotonic()
    kernels = "cmsis-nn" if cmsis_nn else "native"
    compiled = compile_quietly(model, data, target, kernels=kernels, **options)
    compiled.report["compile_seconds"] = round(time.monotonic() - start, 1)
    with tempfile.TemporaryDirectory() as folder:
        inputs = compiled.encode(*(data[0] if isinstance(data, list) else [data[:2]]))
        outputs = simulate(
            compiled, compiled.save(folder), inputs, cmsis_nn=cmsis_nn, profile=profile
        )
    return compiled.report, outputs
