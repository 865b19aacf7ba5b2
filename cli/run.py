"""`cortex-m run`"""

import math
from argparse import Namespace
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cortex_m.cli.csv_files import TABLE_SUFFIXES
from cortex_m.cli.data_files import DataFiles, Reading, Samples
from cortex_m.cli.data_folders import has_suffix, split_name, warn
from cortex_m.cli.labels import Labeller, Labels, find_labels, folder_names
from cortex_m.compiler import CompiledModel, load
from cortex_m.compiler.samples import Feeding, full_disk_as_refusal
from cortex_m.compiler.simulation import Scores, simulate
from cortex_m.errors import CompileError
from cortex_m.report import summary
from cortex_m.report.folder import update_report
from cortex_m.report.timing import set_clock

_NOISE_CALLS_WITH_STATE = 8
# With a step this large, what lies from 0 to 1 would have three values at most.
_WHOLE_SCALE = 0.5


def _noise_for(port: dict[str, Any], generator: torch.Generator) -> Tensor:
    """It spreads over about a sixth of the port's range."""
    steps = 20 if port["dtype"] in ("int8", "uint8") else 20 << 7
    along = [-1 if axis == port.get("scale_axis") else 1 for axis in range(len(port["shape"]))]
    scale = torch.tensor(port["scale"]).reshape(along)
    return steps * scale * torch.randn(port["shape"], generator=generator)


def _noise(compiled: CompiledModel) -> list[Tensor]:
    generator, ports = torch.Generator().manual_seed(0), compiled.report["inputs"]
    calls = range(_NOISE_CALLS_WITH_STATE if compiled.report.get("state_bytes") else 1)
    return compiled.encode(*(torch.stack([_noise_for(x, generator) for _ in calls]) for x in ports))


def _feeding(report: dict[str, Any]) -> Feeding:
    whole = (port["name"] for port in report["inputs"] if np.min(port["scale"]) >= _WHOLE_SCALE)
    axis = (report.get("streaming") or {}).get("axis")
    return Feeding(bool(report.get("state_bytes")), axis, frozenset(whole))


def _joined(arrays: tuple[np.ndarray, ...], shape: list[int]) -> np.ndarray:
    return np.concatenate([x.reshape(-1, *shape[1:]) for x in arrays]) if arrays[1:] else arrays[0]


def _encoded(compiled: CompiledModel, recordings: list[list[Samples]]) -> Iterator[list[Tensor]]:
    """Each recording's calls. Without state, files that fill only part of a batch share one."""
    shapes, waiting = [port["shape"] for port in compiled.report["inputs"]], []
    for parts in recordings:
        waiting.append([part.array for part in parts])
        is_partial = sum(arrays[0].size for arrays in waiting) % math.prod(shapes[0])
        if not is_partial or compiled.report.get("state_bytes") or parts is recordings[-1]:
            yield compiled.encode(*map(_joined, zip(*waiting, strict=True), shapes))
            waiting = []


def _labels(
    options: Namespace, report: dict[str, Any], data: DataFiles, files: list[Samples]
) -> Labels | None:
    paths, scores = [file.path for file in files], Scores.of(report)
    # The calibration data's subfolders were the classes only if there was one for each score.
    known = (report.get("data") or {}).get("subfolders") or []
    is_complete = len(known) == scores.classes and not all(name.isdecimal() for name in known)
    classes = options.classes or (known if is_complete else None)
    shape, is_continuous = report["inputs"][0]["shape"], _feeding(report).is_continuous
    labeller = Labeller(files, shape, scores, is_continuous, classes)
    if options.labels or options.label_column:
        return find_labels(labeller, options.labels, paths, data.reading)
    given = data.paths if len(report["inputs"]) == 1 else data.paths[:1]
    names = folder_names(given, paths)
    if options.classes:
        return labeller.of_folders(names or [path.absolute().parent.name for path in paths])
    if names:
        try:
            return labeller.of_folders(names)
        except CompileError as error:  # nobody said that they were classes
            warn(f"accuracy is not measured: {error}")
    return None


def _check_options(options: Namespace) -> None:
    for flag in ("labels", "label_column", "classes", "columns"):
        if getattr(options, flag) and not options.input:
            raise CompileError(f"--{flag.replace('_', '-')} needs --input")
    if not 0 <= options.flash_wait_states < math.inf:
        raise CompileError("--flash-wait-states must be a number of cycles, 0 or more")
    if options.flash_wait_states and not options.profile:
        raise CompileError("--flash-wait-states needs the profile that --no-profile turns off")


def _output_files(path: Path, count: int, sources: list[Path]) -> list[Path]:
    """With several outputs, y.npy gets the first, y_1.npy the second, and so on."""
    if path.is_dir() or not path.parent.is_dir():
        raise CompileError(f"--output {path} must name a file, in a folder that exists")
    others = range(1, 1 if has_suffix(path, (".npz",)) else count)
    files = [path, *(path.with_stem(f"{path.stem}_{index}") for index in others)]
    for file in filter(Path.exists, files):
        if any(file.samefile(source) for source in sources if source.exists()):
            raise CompileError(f"--output would write over {file}, which this run reads")
    return files


def _write_outputs(files: list[Path], outputs: list[np.ndarray]) -> None:
    if has_suffix(files[0], (".npz",)):
        with files[0].open("wb") as file:
            np.savez(file, **{f"output{i}": x for i, x in enumerate(outputs)})
        return
    for path, output in zip(files, outputs, strict=True):
        with path.open("wb") as file:
            if has_suffix(path, TABLE_SUFFIXES):
                delimiter = "\t" if has_suffix(path, (".tsv",)) else ","
                # Nine digits give back every float32.
                np.savetxt(file, output.reshape(len(output), -1), "%.9g", delimiter)
            else:
                np.save(file, output)


def execute(options: Namespace) -> tuple[dict[str, Any], str]:
    compiled = load(options.folder)
    report = compiled.report
    set_clock(report, options.clock_mhz, options.calls_per_second)
    _check_options(options)
    labels, sources = None, [options.labels] if options.labels else []
    if options.input:
        data = DataFiles(options.input, Reading.of(options, report.get("data") or {}))
        shapes = {port["name"]: tuple(port["shape"]) for port in report["inputs"]}
        recordings = list(data.read(shapes, _feeding(report)))
        calls = list(_encoded(compiled, recordings))
        labels = _labels(options, report, data, [parts[0] for parts in recordings])
        sources += [part.path for parts in recordings for part in parts]
    else:
        calls = [_noise(compiled)]
    sources = [split_name(source)[0] for source in sources]
    files = options.output and _output_files(options.output, len(report["outputs"]), sources)
    with full_disk_as_refusal():
        outputs = simulate(
            compiled,
            options.folder,
            [torch.cat(parts) for parts in zip(*calls, strict=True)],
            labels.indices if labels else None,
            resets=list(accumulate(len(inputs[0]) for inputs in calls[:-1])),
            cmsis_nn=options.cmsis_nn,
            timeout=options.timeout,
            profile=options.profile,
            flash_wait_states=options.flash_wait_states,
        )
    report["measured"]["classes"] = labels and labels.classes
    if files:
        _write_outputs(files, [output.numpy() for output in outputs])
    try:
        update_report(options.folder, report)
    except CompileError as error:
        warn(f"the report was not updated: {error}")
    layers = summary.of_layers(report) + "\n\n" if options.profile else ""
    return report, layers + summary.of_run(report)
