"""The stages, in order."""

import os
import warnings
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from typing import Any

import torch

from cortex_m.codegen.emit import check_name, emit
from cortex_m.codegen.pte import write_pte
from cortex_m.compiler import accuracy, facts, quantizing
from cortex_m.compiler.calibration import Calibration
from cortex_m.compiler.capture import capture, inputs_of
from cortex_m.compiler.compiled_model import GRAPH_FILE, PTE_FILE, CompiledModel
from cortex_m.compiler.console import quiet_libraries, stage
from cortex_m.compiler.dumping import Dump
from cortex_m.compiler.exporting import as_exported, is_converted
from cortex_m.errors import AccuracyWarning, faults_as_refusals
from cortex_m.ir.saving import save_graph
from cortex_m.passes.optimizing import optimize
from cortex_m.schedule import schedule_graph
from cortex_m.schedule.options import check_library, checked_budget
from cortex_m.targets import DEFAULT_TARGET, find_target


@contextmanager
def _plain_torch() -> Iterator[None]:
    """Float32 whatever the caller has set. A DataLoader draws from the caller's generator, too."""
    default = torch.get_default_dtype()
    torch.set_default_dtype(torch.float32)
    try:
        with torch.random.fork_rng([]), torch.autocast("cpu", enabled=False):
            yield
    finally:
        torch.set_default_dtype(default)


def compile(  # noqa: A001 - the public name
    model: torch.nn.Module | torch.export.ExportedProgram | str | os.PathLike[str],
    calibration: Any,
    target: str = DEFAULT_TARGET,
    *,
    weights: str = "per-tensor",
    kernels: str = "native",
    ram_budget: int | None = None,
    name: str = "model",
    module_weights: Mapping[str, str] | None = None,
    input_quantization: quantizing.InputQuantization = None,
    equalize: bool = True,
    bias_correction: bool = True,
    adaptive_rounding: bool = True,
    robust_ranges: bool = True,
    remove_dead_channels: bool = True,
    dump: str | os.PathLike[str] | None = None,
) -> CompiledModel:
    """Quantises `model` on `calibration`, and compiles it for `target`. The model is not changed.

    `calibration` is an array of samples, a DataLoader, or a sequence of tuples that are each one
    call's arguments. A model that `convert_pt2e` has already quantised keeps its scales.
    docs/reference.md describes the options. Every refusal is a CompileError.
    """
    core = find_target(target)
    check_name(name)
    check_library(kernels)
    ram_budget = checked_budget(ram_budget)
    settings = quantizing.Settings(
        weights,
        module_weights or {},
        input_quantization,
        equalize,
        bias_correction,
        adaptive_rounding,
        robust_ranges,
    )
    settings.quantizer()  # refuses bad settings before any work is done
    phases = Dump(dump)

    with _plain_torch(), quiet_libraries(), closing(Calibration(calibration)) as samples:
        with stage("Exporting"), faults_as_refusals():
            captured, original = capture(as_exported(model, samples))
        phases.write("exported", captured)
        inputs = inputs_of(captured)
        samples.read(inputs)  # what the user's DataLoader raises is the user's to see
        with faults_as_refusals():
            if keeps_scales := is_converted(captured):
                converted, reference, weights = captured, captured, "as given"
            else:
                converted, reference = quantizing.quantize(captured, samples, settings)
            phases.write("quantised", converted)
            graph = quantizing.lower(converted, samples[0], nudge_scales=not keeps_scales)
            phases.write("graph", graph)
            optimize(graph, kernels, remove_dead_channels, phases.write)
            with stage("Planning memory"):
                schedule = schedule_graph(graph, core, kernels, ram_budget)
            phases.write("schedule", schedule)
            measured = accuracy.measure(graph, reference, original, samples)
            example = [
                port.encode(x[None])[0]
                for port, x in zip(graph.input_ports, samples[0], strict=True)
            ]
            with stage("Writing C"):
                emitted = emit(schedule, name, example)
            with stage("Writing the .pte"):
                pte = write_pte(schedule)
            files = {**emitted.files, PTE_FILE: pte, GRAPH_FILE: save_graph(graph)}

    cautions = list(filter(None, [accuracy.warning_for(graph, measured, weights)]))
    if samples.is_one_value and not keeps_scales:
        cautions.append(accuracy.ONE_VALUE)
    report = facts.describe(
        schedule,
        emitted,
        measured,
        list(inputs),
        files,
        name=name,
        target=core.name,
        kernels=kernels,
        weights=weights,
        ram_budget=ram_budget,
        pte_bytes=len(pte),
        pte_arena_bytes=sum(schedule.regions.values()),
        warnings=cautions,
    )
    for caution in cautions:
        warnings.warn(caution, AccuracyWarning, stacklevel=2)
    return CompiledModel(graph, report, files)
