"""`cortex-m run`"""

import math
import sys
from argparse import Namespace
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cortex_m.cli.data_files import DataFiles, read_labels
from cortex_m.compiler import CompiledModel, load
from cortex_m.compiler.simulation import simulate
from cortex_m.errors import CompileError
from cortex_m.report import summary
from cortex_m.report.folder import update_report
from cortex_m.report.timing import set_clock

_NOISE_CALLS_WITH_STATE = 8


def _noise_for(port: dict[str, Any], generator: torch.Generator) -> Tensor:
    """It spreads over about a sixth of the port's range."""
    steps = 20 if port["dtype"] in ("int8", "uint8") else 20 << 7
    along = [-1 if axis == port.get("scale_axis") else 1 for axis in range(len(port["shape"]))]
    scale = torch.tensor(port["scale"]).reshape(along)
    return steps * scale * torch.randn(port["shape"], generator=generator)


def _read_inputs(compiled: CompiledModel, paths: list[Path] | None) -> list[list[Tensor]]:
    """Those of each file, encoded."""
    ports = compiled.report["inputs"]
    if not paths:
        noise = torch.Generator().manual_seed(0)
        calls = range(_NOISE_CALLS_WITH_STATE if compiled.report.get("state_bytes") else 1)
        inputs = (torch.stack([_noise_for(port, noise) for _ in calls]) for port in ports)
        return [compiled.encode(*inputs)]
    shapes = {port["name"]: tuple(port["shape"]) for port in ports}
    return [compiled.encode(*arrays) for arrays in DataFiles(paths).batches(shapes)]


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
    set_clock(compiled.report, options.clock_mhz, options.calls_per_second)
    if options.labels and not options.input:
        raise CompileError("--labels needs --input")
    if not 0 <= options.flash_wait_states < math.inf:
        raise CompileError("--flash-wait-states must be a number of cycles, 0 or more")
    if options.flash_wait_states and not options.profile:
        raise CompileError("--flash-wait-states needs the profile that --no-profile turns off")
    files = _read_inputs(compiled, options.input)
    outputs = simulate(
        compiled,
        options.folder,
        [torch.cat(parts) for parts in zip(*files, strict=True)],
        read_labels(options.labels) if options.labels else None,
        resets=list(accumulate(len(inputs[0]) for inputs in files[:-1])),
        cmsis_nn=options.cmsis_nn,
        timeout=options.timeout,
        profile=options.profile,
        flash_wait_states=options.flash_wait_states,
    )
    if options.output:
        _write_outputs(options.output, outputs)
    try:
        update_report(options.folder, compiled.report)
    except CompileError as error:
        print(f"cortex-m: warning: the report was not updated: {error}", file=sys.stderr)
    layers = summary.of_layers(compiled.report) + "\n\n" if options.profile else ""
    return compiled.report, layers + summary.of_run(compiled.report)
