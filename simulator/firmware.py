"""A saved model, built into firmware for its simulated board."""

import json
import tempfile
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cortex_m.errors import SimulationError
from cortex_m.simulator import board
from cortex_m.simulator.profile import LayerCost, profile, varying_sources, worst_case_objects
from cortex_m.targets import find_target

Integers = NDArray[np.integer]


@dataclass(frozen=True)
class Run:
    """`outputs` are [samples, *stored shape]. `instructions` has a count for each sample."""

    outputs: list[Integers]
    instructions: list[int]
    stack_bytes: int


def cmsis_nn_files(folder: Path | None) -> tuple[list[str], list[Path]]:
    """The include flag and the archive of a CMSIS-NN that the user has built."""
    supply = (
        "pass --cmsis-nn DIR, a folder that holds CMSIS-NN's headers and one archive (.a) built "
        "for this core"
    )
    if folder is None:
        raise SimulationError(f"this model was compiled for CMSIS-NN's kernels: {supply}")
    headers, archives = sorted(folder.rglob("arm_nnfunctions.h")), sorted(folder.rglob("*.a"))
    if not headers or len(archives) != 1:
        found = f"{len(archives)} archives" if headers else "no arm_nnfunctions.h"
        raise SimulationError(f"{folder} has {found}: {supply}")
    return [f"-isystem{headers[0].parent.absolute()}"], [archives[0].absolute()]


def stored_type(port: dict) -> tuple[np.dtype, tuple[int, ...]]:
    """The element type and shape in memory of one of a report's inputs or outputs."""
    return np.dtype(port["dtype"]), tuple(port["shape"][axis] for axis in port["dim_order"])


class Firmware:
    """Use it in a `with` block: it builds in a temporary folder.

    `kernels` is a built archive to link instead of the folder's own kernel sources.
    """

    def __init__(
        self, folder: str | Path, cmsis_nn: str | Path | None = None, kernels: Path | None = None
    ) -> None:
        self._folder = Path(folder)
        self.report = json.loads((self._folder / "report.json").read_text(encoding="utf-8"))
        self.target = find_target(self.report["target"])
        self._state_bytes = self.report.get("state_bytes", 0)
        self._flags: list[str] = []
        self._libraries: list[Path] = []
        sources = [self._folder / f for f in self.report["files"] if f.endswith((".c", ".S"))]
        if any(source.parent.name == "cmsis_nn" for source in sources):
            self._flags, self._libraries = cmsis_nn_files(Path(cmsis_nn) if cmsis_nn else None)
        self._temporary = tempfile.TemporaryDirectory(prefix="cortex_m_")
        self._work = Path(self._temporary.name)
        self._model = self._folder / f"{self.report['name']}.c"
        own = [source for source in sources if source.parent != self._folder]
        self._varying = varying_sources(own)
        self._kernels = (
            [kernels]
            if kernels
            else board.compile_sources(self.target, own, self._work, self._flags)
        )
        self._image = self._link("model", [])
        self.flash_bytes = board.flash_bytes(self._image)

    def __enter__(self) -> "Firmware":
        return self

    def __exit__(self, *_: object) -> None:
        self._temporary.cleanup()

    def _link(self, variant: str, flags: list[str], replacements: Sequence[Path] = ()) -> Path:
        name = self.report["name"]

        def sizes(ports: str) -> str:
            types = map(stored_type, self.report[ports])
            return ",".join(str(dtype.itemsize * int(np.prod(shape))) for dtype, shape in types)

        arenas = list((self.report.get("ram_regions") or {"": self.report["arena_bytes"]}).values())
        harness = [
            f"-DMODEL(suffix)={name}_##suffix",
            f"-DARENA_BYTES={','.join(map(str, arenas))}",
            f"-DLARGEST_ARENA_BYTES={max(arenas)}",
            f"-DARENAS={','.join(f'ARENA({i})' for i in range(len(arenas)))}",
            f"-DARENA_TYPES={','.join('void*' for _ in arenas)}",
            f"-DSTATE_BYTES={self._state_bytes}",
            f"-DINPUT_BYTES={sizes('inputs')}",
            f"-DOUTPUT_BYTES={sizes('outputs')}",
        ]
        folder = self._work / variant
        support = [board.SUPPORT / "board_start.c", board.SUPPORT / "board_harness.c"]
        objects = [
            *replacements,
            *board.compile_sources(self.target, support, folder, [*harness, *flags]),
            *board.compile_sources(self.target, [self._model], folder / "c", self._flags + flags),
        ]
        return board.link(
            self.target, [*objects, *self._kernels, *self._libraries], folder / "image"
        )

    def _write_inputs(
        self, image: Path, inputs: Sequence[Integers], resets: Collection[int]
    ) -> int:
        samples, rows = len(inputs[0]), []
        if self._state_bytes:
            rows.append(np.isin(np.arange(samples), [0, *resets])[:, None])
        for given, port in zip(inputs, self.report["inputs"], strict=True):
            dtype, shape = stored_type(port)
            rows.append(np.ascontiguousarray(given, dtype).reshape(samples, int(np.prod(shape))))
        np.concatenate([row.view(np.int8) for row in rows], axis=1).tofile(
            image.with_name("inputs")
        )
        return samples

    def run(
        self, inputs: Sequence[Integers], timeout: float | None = None, resets: Collection[int] = ()
    ) -> Run:
        """Runs each sample of `inputs`, which are integers in the device's layout.

        A model's state is reset before the first, and before those at the positions `resets`.
        """
        samples = self._write_inputs(self._image, inputs, resets)
        work = (
            sum(layer["macs"] for layer in self.report["layers"]) + 50 * self.report["arena_bytes"]
        )
        board.simulate(self.target, self._image, timeout or 30 + samples * work / 2e6)
        record = np.dtype(
            [(f"output{i}", *stored_type(port)) for i, port in enumerate(self.report["outputs"])]
            + [("ticks", "<u4", 2), ("idle_ticks", "<u4", 2), ("stack_bytes", "<u4")]
        )
        results: Any = np.fromfile(self._image.with_name("outputs"), record)
        if len(results) != samples:
            raise SimulationError(f"the simulation ended after {len(results)} of {samples} samples")
        counts = [
            board.instructions(self.target, *ticks.tolist())
            - board.instructions(self.target, *idle.tolist())
            for ticks, idle in zip(results["ticks"], results["idle_ticks"], strict=True)
        ]
        outputs = [results[f"output{i}"].copy() for i in range(len(self.report["outputs"]))]
        return Run(outputs, counts, int(results["stack_bytes"].max()))

    @property
    def time_depends_on_data(self) -> bool:
        return bool(self._varying)

    def profile(
        self, inputs: Sequence[Integers], flash_wait_states: float = 0, worst_case: bool = False
    ) -> list[LayerCost]:
        """What each of the report's layers costs, on the first sample or in the `worst_case`."""
        slowest = worst_case_objects(self.target, self._varying, self._work) if worst_case else []
        image = self._link("profile", [f"-D{self.report['name'].upper()}_PROFILE"], slowest)
        self._write_inputs(image, [given[:1] for given in inputs], ())
        name, layers = self.report["name"], len(self.report["layers"])
        return profile(self.target, image, name, layers, flash_wait_states)
