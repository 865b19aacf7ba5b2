"""Speed, flash and RAM on simulated cores. docs/benchmarks.md gives the method."""

import argparse
import json
import sys
import tempfile
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file

import cortex_m
from cortex_m.bench import models, wide_layers
from cortex_m.bench.chart import render_chart
from cortex_m.bench.cmsis_nn_counts import BEST_COUNTS, WIDE_COUNTS
from cortex_m.bench.delegate import build_interpreter, build_kernels, run_on_board
from cortex_m.bench.layers import Sweep
from cortex_m.bench.measure import compile_quietly, measure
from cortex_m.cli.main import enter_callers_folder
from cortex_m.compiler.simulation import simulate
from cortex_m.report.summary import table
from cortex_m.schedule import BudgetError
from cortex_m.targets import find_target

Row = dict[str, Any]

_LAYER_KEYS = (
    "name",
    "operator",
    "kernel",
    "macs",
    "flash_bytes",
    "instructions",
    "estimated_cycles",
)


def _library(options: argparse.Namespace, target: str) -> Path | None:
    """A folder of builds has one named after each target; a single build serves a single target."""
    root = options.cmsis_nn
    if root and (root / target).is_dir():
        return root / target
    if root and len(options.targets) > 1:
        raise cortex_m.CompileError(f"{root} has no folder {target}; add one, or name one target")
    return root


def _figures(report: dict[str, Any]) -> Row:
    run = report["measured"]
    return {
        "instructions": run["instructions"],
        "per_mac": round(run["instructions"] / report["macs"], 3),
        "estimated_cycles": run["estimated_cycles"],
        "flash": run["flash_bytes"],
        "arena": report["arena_bytes"],
        "stack": run["stack_bytes"],
    }


def _ratios(theirs: Row, ours: Row) -> Row:
    keys = ("instructions", "estimated_cycles")
    return {f"{key}_ratio": round(theirs[key] / ours[key], 2) for key in keys}


def speed(options: argparse.Namespace) -> Iterator[Row]:
    for name, target, weights in product(options.models, options.targets, options.weights):
        model, data = models.seeded(name)
        if options.checkpoint:
            model.load_state_dict(load_file(options.checkpoint))
        report, outputs = measure(model, data, target, weights=weights)
        row = {"model": name, "target": target, "weights": weights, **_figures(report)}
        if best := BEST_COUNTS.get(target, {}).get(name):
            row["cmsis_nn_best_over_ours"] = round(best / row["instructions"], 2)
        if library := _library(options, target):
            theirs, their_outputs = measure(model, data, target, library, weights=weights)
            if not all(map(torch.equal, outputs, their_outputs)):
                raise cortex_m.CompileError(
                    f"CMSIS-NN's outputs for {name} on {target} differ from ours"
                )
            row["cmsis_nn"] = _figures(theirs)
            row |= _ratios(row["cmsis_nn"], row)
        row["compile_seconds"] = report["compile_seconds"]
        yield row | {
            "layers": [{key: layer[key] for key in _LAYER_KEYS} for layer in report["layers"]]
        }


def memory(options: argparse.Namespace) -> Iterator[Row]:
    for name, target in product(options.models, options.targets):
        model, data = models.seeded(name, 8)
        smallest = None
        try:
            cortex_m.compile(model, data, target, ram_budget=1)
        except BudgetError as error:
            smallest = error.smallest
        default = None
        for budget in dict.fromkeys([None, models.RAM_BUDGETS.get(name), smallest]):
            figures = _figures(measure(model, data, target, ram_budget=budget)[0])
            default = default or figures["instructions"]
            extra = f"{figures['instructions'] / default - 1:+.1%}"
            yield {
                "model": name,
                "target": target,
                "ram_budget": budget or "",
                **figures,
                "extra_instructions": extra,
            }


def layers(options: argparse.Namespace) -> Iterator[Row]:
    sweep = Sweep().eval()
    for target, weights in product(options.targets, options.weights):
        library = _library(options, target)
        reports = [
            measure(sweep, sweep.calls, target, path, weights=weights)[0]
            for path in dict.fromkeys([None, library])
        ]
        by_name = [
            {layer["name"]: layer for layer in report["layers"] if layer["macs"]}
            for report in reports
        ]
        for index, title in enumerate(sweep.titles):
            ours, *others = (found[f"layers.{index}"] for found in by_name)
            row = {"layer": title, "target": target, "weights": weights, "kernel": ours["kernel"]}
            row |= {
                "instructions": ours["instructions"],
                "per_mac": round(ours["instructions"] / ours["macs"], 2),
            }
            for theirs in others:
                if theirs["kernel"] == "cmsis_nn":
                    row |= _ratios(theirs, ours)
            yield row


def int16(options: argparse.Namespace) -> Iterator[Row]:
    for target, (title, layer) in product(options.targets, wide_layers.LAYERS.items()):
        model = wide_layers.Quantised(layer).eval()
        report, _ = measure(model, model.calls, target)
        (kernel,) = (each["kernel"] for each in report["layers"] if each["macs"])
        row = {"layer": title, "target": target, "kernel": kernel, **_figures(report)}
        if theirs := WIDE_COUNTS.get(target, {}).get(title):
            row["cmsis_nn_over_ours"] = round(theirs / row["instructions"], 2)
        yield row


def delegate(options: argparse.Namespace) -> Iterator[Row]:
    for target in map(find_target, options.targets):
        with tempfile.TemporaryDirectory() as temporary:
            folder = Path(temporary)
            objects = build_interpreter(target, folder) + build_kernels(target, folder)
            for name in options.models:
                model, data = models.seeded(name, 8)
                for budget in dict.fromkeys([None, models.RAM_BUDGETS.get(name)]):
                    compiled = compile_quietly(model, data, target.name, ram_budget=budget)
                    if compiled.report["state_bytes"]:  # run_blob.cpp has one region
                        continue
                    inputs = compiled.encode(data[:1])
                    simulate(compiled, compiled.save(folder / "out"), inputs, profile=False)
                    outputs = compiled.run_integers(inputs)
                    run = run_on_board(compiled, inputs, target, objects, folder)
                    if run.outputs != b"".join(y.numpy().tobytes() for y in outputs):
                        raise cortex_m.SimulationError(f"the delegate and the C differ on {name}")
                    yield {
                        "model": name,
                        "target": target.name,
                        "ram_budget": budget or "",
                        "load": run.load_instructions,
                        "run": run.run_instructions,
                        "run_in_c": compiled.report["measured"]["instructions"],
                        "stack": run.stack_bytes,
                    }


SUITES = {"speed": speed, "memory": memory, "layers": layers, "int16": int16, "delegate": delegate}


def _table(rows: list[Row]) -> str:
    keys = list(
        {
            key: None
            for row in rows
            for key, value in row.items()
            if not isinstance(value, list | dict)
        }
    )
    cells = [[row.get(key, "") for key in keys] for row in rows]
    return table([[key.replace("_", " ") for key in keys], *cells], left=3)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", nargs="?", default="speed", choices=SUITES)
    parser.add_argument(
        "--models", nargs="+", choices=models.NAMES, default=[*models.MLPERF_TINY, *models.OTHERS]
    )
    parser.add_argument("--targets", nargs="+", default=list(BEST_COUNTS))
    parser.add_argument(
        "--weights", nargs="+", default=["per-tensor"], choices=("per-tensor", "per-channel")
    )
    parser.add_argument("--cmsis-nn", type=Path, metavar="DIR", help="also measure this CMSIS-NN")
    parser.add_argument("--checkpoint", metavar="FILE", help="safetensors for the one model named")
    parser.add_argument("--per-layer", action="store_true", help="print each model's layers too")
    parser.add_argument("--json", type=Path, metavar="FILE", help="write everything to a file")
    parser.add_argument("--chart", type=Path, metavar="FILE", help="draw the speed suite as SVG")
    options = parser.parse_args()
    enter_callers_folder()
    try:
        rows = list(SUITES[options.suite](options))
    except cortex_m.CompileError as error:
        print(f"bench: error: {error}", file=sys.stderr)
        return 1
    for row in rows if options.per_layer and options.suite == "speed" else ():
        running = [layer for layer in row["layers"] if layer["instructions"]]
        listed = [
            x | {"per_mac": round(x["instructions"] / x["macs"], 3) if x["macs"] else ""}
            for x in running
        ]
        print(f"{row['model']} on {row['target']}, {row['weights']}\n{_table(listed)}\n")
    print(_table(rows))
    if options.json:
        options.json.write_text(json.dumps(rows, indent=1) + "\n")
    if options.chart:
        options.chart.write_text(render_chart(rows))
    return 0


if __name__ == "__main__":
    sys.exit(main())
