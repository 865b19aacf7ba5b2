"""What the benchmark of other people's models prints for each."""

import tempfile
from dataclasses import dataclass

import numpy as np
from torch import Tensor

import cortex_m
from cortex_m.compiler.simulation import simulate


@dataclass(frozen=True)
class Row:
    """`report` is of a model that has run, or None if it was refused."""

    name: str
    agreement: str
    report: dict | None = None

    def cells(self) -> list[object]:
        if self.report is None:
            return [self.name, self.agreement, "", "", "", ""]
        run, memory = self.report["measured"], ("arena_bytes", "state_bytes")
        sizes = [self.report[key] for key in memory]
        return [self.name, self.agreement, run["instructions"], run["flash_bytes"], *sizes]


HEADINGS = ["File", "Agreement", "Instructions", "Flash", "Arena", "State"]


def run_on_device(compiled: cortex_m.CompiledModel, inputs: list[Tensor]) -> None:
    """Holds QEMU to the host on these encoded calls, and adds its counts to the report."""
    with tempfile.TemporaryDirectory() as folder:
        simulate(compiled, compiled.save(folder), inputs, profile=False)


def centred_db(exact: np.ndarray, rounded: np.ndarray) -> float:
    """Signal to noise, about the mean."""
    return float(10 * np.log10(exact.var() / np.square(exact - rounded).mean()))
