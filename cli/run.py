"""`cortex-m run`"""

import math
import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cortex_m.cli.data_files import DataFiles, read_labels
from cortex_m.compiler import CompiledModel, load
from cortex_m.compiler.samples import as_calls, as_float
from cortex_m.compiler.simulation import simulate
from cortex_m.errors import CompileError
from cortex_m.report import summary
from cortex_m.report.folder import write_folder
from cortex_m.report.stored import report_files


def _noise_for(port: dict[str, Any], generator: torch.Generator) -> Tensor:
    """It spreads over about a sixth of the port's range."""
    steps = 20 if port["dtype"] == "int8" else 20 << 7
    along = [-1 if axis == port.get("scale_axis") else 1 for axis in range(len(port["shape"]))]
    scale = torch.tensor(port["scale"]).reshape(along)
    return steps * scale * torch.randn(port["shape"], generator=generator)


def _read_inputs(compiled: CompiledModel, paths: list[Path] | None) -> list[Tensor]:
    ports = compiled.report["inputs"]
    if not paths:
        noise = torch.Generator().manual_seed(0)
        return compiled.encode(*(_noise_for(port, noise) for port in ports))
    shapes = {port["name"]: tuple(port["shape"]) for port in ports}
    parts: list[list[Tensor]] = [[] for _ in ports]
    for arrays in DataFiles(paths).batches(shapes):
        for part, array, shape in zip(parts, arrays, shapes.values(), strict=True):
            part.append(as_calls(as_float(array, "the input"), shape, "the input"))
    return compiled.encode(*map(torch.cat, parts))


def _write_outputs(path: Path, outputs: list[Tensor]) -> None:
    if path.suffix.lower() == ".npz":
        with path.open("wb") as file:
            np.savez(file, **{f"output{i}": x.numpy() for i, x in enumerate(outputs)})
        return
    # With several outputs, y.npy gets the first, y_1.npy the second, and so on.
    for index, output in enumerate(outputs):
        with path.with_stem(f"{path.stem}_{index}" if index else path.stem).open("wb") as file:
            np.save(file, output.numpy())


def execute(options: Namespace) -> tuple[dict[str, Any], str]:
    compiled = load(options.folder)
    if options.labels and not options.input:
        raise CompileError("--labels needs --input")
    if not 0 <= options.flash_wait_states < math.inf:
        raise CompileError("--flash-wait-states must be a number of cycles, 0 or more")
    if options.flash_wait_states and not options.profile:
        raise CompileError("--flash-wait-states needs the profile that --no-profile turns off")
    outputs = simulate(
        compiled,
        options.folder,
        _read_inputs(compiled, options.input),
        read_labels(options.labels) if options.labels else None,
        cmsis_nn=options.cmsis_nn,
        timeout=options.timeout,
        profile=options.profile,
        flash_wait_states=options.flash_wait_states,
    )
    if options.output:
        _write_outputs(options.output, outputs)
    try:
        write_folder(options.folder, report_files(compiled.report), remove_stale=False)
    except CompileError as error:
        print(f"cortex-m: warning: the report was not updated: {error}", file=sys.stderr)
    layers = summary.of_layers(compiled.report) + "\n\n" if options.profile else ""
    return compiled.report, layers + summary.of_run(compiled.report)
