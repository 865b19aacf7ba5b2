"""A baseline's estimated cycles divided by ours, on trained models and real samples.

The baseline is a folder of output folders, TARGET/MODEL, that another version compiled with dead
channels kept. Both are traced under today's timing rules. docs/benchmarks.md gives the method.
"""

import argparse
import hashlib
import json
import tempfile
import warnings
from collections import Counter
from itertools import product
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

import cortex_m
from cortex_m import simulator
from cortex_m.bench import accuracy, models
from cortex_m.cli.main import enter_callers_folder
from cortex_m.codegen.emit import emit
from cortex_m.compiler.compiled_model import GRAPH_FILE
from cortex_m.ir.saving import load_graph
from cortex_m.report.folder import write_folder
from cortex_m.report.summary import table
from cortex_m.schedule import schedule_graph
from cortex_m.schedule.flash_budget import schedule_within_flash
from cortex_m.targets import Target, find_target

Figures = dict[str, Any]

_TARGETS = ("cortex-m55", "cortex-m4", "cortex-m7", "cortex-m0plus")


def _model_and_calibration(data: Path, name: str) -> tuple[nn.Module, Tensor]:
    if name not in models.MLPERF_TINY:
        return models.seeded(name)
    return accuracy.trained(data, name), accuracy.split(data, name, "calibration")[0]


def _samples(data: Path, name: str, count: int) -> Tensor:
    """Spread over the test split, which is sorted by class."""
    if name == "visual_wake_words":
        return accuracy.as_wake_word_images(_samples(data, "image_classification", count))
    is_trained = name in models.MLPERF_TINY
    inputs = accuracy.split(data, name, "test")[0] if is_trained else models.seeded(name)[1]
    return inputs[:: max(1, len(inputs) // count)][:count]


def _traced(
    folder: Path,
    host: cortex_m.CompiledModel,
    samples: Tensor,
    wait_states: float,
    worst_case: bool = False,
) -> Figures:
    """Cycles are the mean over the samples, on which the device must give the host's answers."""
    inputs = host.encode(samples)
    with simulator.Firmware(folder, host.report.get("cmsis_nn")) as firmware:
        run = firmware.run([x.numpy() for x in inputs])
        profiles = [
            firmware.profile([x[first:].numpy() for x in inputs], wait_states, worst_case)
            for first in range(len(samples))
        ]
    if not all(map(torch.equal, map(torch.from_numpy, run.outputs), host.run_integers(inputs))):
        raise cortex_m.CompileError(f"the device and the host differ for {folder}")
    layers = [
        {
            **{key: layer[key] for key in ("name", "kernel", "macs")},
            "cycles": round(sum(cost.estimated_cycles for cost in costs) / len(costs)),
        }
        for layer, *costs in zip(firmware.report["layers"], *profiles, strict=True)
    ]
    functions = sum((cost.by_function for costs in profiles for cost in costs), Counter[str]())
    return {
        "cycles": sum(layer["cycles"] for layer in layers),
        "flash": firmware.flash_bytes,
        "arena": firmware.report["arena_bytes"],
        "layers": layers,
        "functions": {name: cycles // len(samples) for name, cycles in functions.most_common()},
    }


def _baseline(folder: Path, samples: Tensor, wait_states: float, cache: Path) -> Figures:
    rules = Path(simulator.__file__).parent
    sources = [*rules.glob("timings/*.py"), rules / "instructions.py", rules / "flash_reads.py"]
    digest = hashlib.sha256(f"{wait_states:g}".encode() + samples.numpy().tobytes())
    for path in [*sorted(sources), folder / "report.json"]:
        digest.update(path.read_bytes())
    kept = cache / f"{digest.hexdigest()[:16]}.json"
    if not kept.exists():
        kept.write_text(json.dumps(_traced(folder, cortex_m.load(folder), samples, wait_states)))
    figures: Figures = json.loads(kept.read_text())
    return figures


def _quantised(options: argparse.Namespace, name: str, target: Target, cache: Path) -> Path:
    """An output folder, whose graph serves every core with the same instruction set."""
    folder = cache / f"{name}_{target.isa}_{options.weights}"
    if not folder.exists():
        model, calibration = _model_and_calibration(options.data, name)
        cortex_m.compile(
            model, calibration, target.name, weights=options.weights, remove_dead_channels=False
        ).save(folder)
    return folder


def _ours(options: argparse.Namespace, quantised: Path, target: Target, samples: Tensor) -> Figures:
    """Schedules the graph again, so that a change to a kernel needs no new calibration."""
    host, graph = cortex_m.load(quantised), load_graph((quantised / GRAPH_FILE).read_bytes())
    if options.flash_budget is None:
        schedule = schedule_graph(graph, target, ram_budget=options.ram_budget)
    else:
        schedule = schedule_within_flash(graph, target, options.ram_budget, options.flash_budget)
    names = [port["name"] for port in host.report["inputs"]]
    files = emit(schedule, "model", names, [x[0] for x in host.encode(samples)]).files
    kernels = {task.layer: task.call.kernel or task.call.function.name for task in schedule.tasks}
    report = host.report | {
        "target": target.name,
        "arena_bytes": schedule.arena_bytes,
        "files": sorted(files),
        "layers": [
            {"name": layer.module, "kernel": kernels.get(number, "view"), "macs": layer.macs}
            for number, layer in enumerate(schedule.graph.layers)
        ],
    }
    with tempfile.TemporaryDirectory() as folder:
        write_folder(Path(folder), {**files, "report.json": json.dumps(report).encode()})
        figures = _traced(
            Path(folder), host, samples, options.flash_wait_states, options.worst_case
        )
    return figures | {"cost_model": round(schedule.estimated_cycles)}


def _details(theirs: Figures, ours: Figures) -> str:
    before = Counter[str]()
    for layer in theirs["layers"]:
        before[layer["name"]] += layer["cycles"]
    layers = [
        [x["name"], x["kernel"], x["macs"], before[x["name"]], x["cycles"]]
        for x in ours["layers"]
        if x["cycles"]
    ]
    return "\n\n".join(
        [
            table([["layer", "kernel", "MACs", "baseline", "ours"], *layers], left=2),
            table([["function", "ours"], *ours["functions"].items()]),
        ]
    )


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the trained models, as //bench:accuracy takes")
    parser.add_argument("baseline", type=Path, help="holds TARGET/MODEL/report.json")
    parser.add_argument("--models", nargs="+", choices=models.NAMES, default=models.MLPERF_TINY)
    parser.add_argument("--targets", nargs="+", default=_TARGETS)
    parser.add_argument("--weights", default="per-tensor", choices=("per-tensor", "per-channel"))
    parser.add_argument("--ram-budget", type=int, metavar="BYTES", help="for ours")
    parser.add_argument("--flash-budget", type=int, metavar="BYTES", help="for ours")
    parser.add_argument("--flash-wait-states", type=float, default=0, metavar="CYCLES")
    parser.add_argument("--worst-case", action="store_true", help="of ours, whatever the data")
    parser.add_argument("--samples", type=int, default=1, help="how many to average")
    parser.add_argument("--per-layer", action="store_true", help="print layers and functions too")
    parser.add_argument(
        "--cache",
        type=Path,
        metavar="FOLDER",
        help="keep the baseline's figures and our graphs here; delete a graph to quantise it again",
    )
    return parser


@torch.no_grad()
def main() -> None:
    options = _parser().parse_args()
    enter_callers_folder()
    warnings.simplefilter("ignore", cortex_m.AccuracyWarning)  # of the models with seeded weights
    headings = ["baseline", "ours", "ratio", "cost model", "flash", "more", "arena", "before"]
    rows: list[list[Any]] = [["target", "model", *headings]]
    with tempfile.TemporaryDirectory() as temporary:
        cache = options.cache or Path(temporary)
        cache.mkdir(parents=True, exist_ok=True)
        for target, name in product(map(find_target, options.targets), options.models):
            samples = _samples(options.data, name, options.samples)
            folder = options.baseline / target.name / name
            theirs = _baseline(folder, samples, options.flash_wait_states, cache)
            ours = _ours(options, _quantised(options, name, target, cache), target, samples)
            if options.per_layer:
                print(f"{name} on {target.name}\n{_details(theirs, ours)}\n", flush=True)
            ratio = f"{theirs['cycles'] / ours['cycles']:.3f}"
            speed = [theirs["cycles"], ours["cycles"], ratio, ours["cost_model"]]
            flash = [ours["flash"], ours["flash"] - theirs["flash"]]
            rows.append([target.name, name, *speed, *flash, ours["arena"], theirs["arena"]])
    print(table(rows, left=2))


if __name__ == "__main__":
    main()
