"""Runs a compiled model on its simulated core, and holds the device to the host's answers."""

from collections.abc import Collection
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cortex_m.compiler.compiled_model import CompiledModel
from cortex_m.compiler.console import stage
from cortex_m.compiler.samples import as_samples
from cortex_m.errors import CompileError, SimulationError
from cortex_m.report.timing import times_of
from cortex_m.simulator import Firmware, LayerCost

UNLABELLED = -1


@dataclass(frozen=True)
class Scores:
    """How a model's first output is read as classes. An output of indices has no count of them."""

    rows_a_call: int
    classes: int | None

    @classmethod
    def of(cls, report: dict[str, Any]) -> "Scores":
        output = report["outputs"][0]
        rows = len(
            as_samples(torch.empty(1, *output["shape"]), tuple(report["inputs"][0]["shape"]))
        )
        return cls(rows, None if output["is_index"] else prod(output["shape"]) // rows)

    def check(self, labels: np.ndarray) -> None:
        if self.classes is not None and max(labels.max(), 1) >= self.classes:
            raise CompileError(
                f"the labels go up to {labels.max()}, but the model's first output has "
                f"{self.classes} scores a sample; accuracy needs one for each class, from 0"
            )

    def accuracy(self, results: Tensor, labels: np.ndarray) -> float:
        rows = results.reshape(len(labels), -1)
        chosen = rows[:, 0] if self.classes is None else rows.argmax(1)
        return float((chosen.numpy() == labels)[labels != UNLABELLED].mean())


def _total(costs: list[LayerCost]) -> int | None:
    return round(sum(cost.estimated_cycles for cost in costs)) if costs else None


def simulate(
    compiled: CompiledModel,
    folder: Path,
    inputs: list[Tensor],
    labels: np.ndarray | None = None,
    *,
    cmsis_nn: Path | None = None,
    timeout: float | None = None,
    profile: bool = True,
    resets: Collection[int] = (),
    flash_wait_states: float = 0,
) -> list[Tensor]:
    """Runs encoded inputs on QEMU, checks them against the host, and adds to the model's report.

    `resets` are the positions of the calls that start from the initial state, besides the first.
    """
    report, given = compiled.report, [x.numpy() for x in inputs]
    scores = Scores.of(report)
    if labels is not None:
        if len(labels) != (samples := len(inputs[0]) * scores.rows_a_call):
            raise CompileError(f"there are {len(labels)} labels for {samples} samples")
        scores.check(labels)
    with stage("Building firmware"):
        firmware = Firmware(folder, cmsis_nn or report.get("cmsis_nn"))
    with firmware, stage("Simulating"):
        run = firmware.run(given, timeout, resets)
        costs = firmware.profile(given, flash_wait_states) if profile else []
        varies = profile and firmware.time_depends_on_data
        worst = firmware.profile(given, flash_wait_states, worst_case=True) if varies else []
    with stage("Checking against the host"):
        expected = compiled.run_integers(inputs, resets)
    for device, host in zip(run.outputs, expected, strict=True):
        differing = (device != host.numpy()).reshape(len(device), -1).any(1)
        if differing.any():
            raise SimulationError(
                f"the device and the host differ on {differing.sum()} of {len(device)} samples, "
                f"first on sample {differing.argmax()}. If the folder was edited, compile again; "
                "otherwise this is a fault in cortex_m, and the model must not be shipped"
            )

    input_shape = tuple(report["inputs"][0]["shape"])
    outputs = [as_samples(x, input_shape) for x in compiled.decode(run.outputs)]
    for layer, cost in zip(report["layers"], costs, strict=False):
        layer.update(instructions=cost.instructions, estimated_cycles=round(cost.estimated_cycles))
    report["measured"] = {
        "samples": len(run.instructions),
        "instructions": max(run.instructions),
        "estimated_cycles": _total(costs),
        "worst_case_cycles": _total(worst),
        "flash_wait_states": flash_wait_states,
        "flash_bytes": firmware.flash_bytes,
        "stack_bytes": run.stack_bytes,
        "accuracy": None if labels is None else scores.accuracy(outputs[0], labels),
        "labelled": None if labels is None else int((labels != UNLABELLED).sum()),
    }
    clock = report.get("clock_mhz"), report.get("calls_per_second")
    report["measured"] |= times_of(report["measured"]["estimated_cycles"], *clock)
    return outputs
