"""The stages, in order."""

import os
import warnings
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from numbers import Integral
from typing import Any

import torch

from cortex_m.codegen.emit import check_name, emit
from cortex_m.codegen.planning import plan_program
from cortex_m.compiler import accuracy, facts, quantizing
from cortex_m.compiler.calibration import Calibration
from cortex_m.compiler.capture import capture, inputs_of
from cortex_m.compiler.compiled_model import CompiledModel
from cortex_m.compiler.console import quiet_libraries, stage
from cortex_m.compiler.exporting import as_exported, is_converted
from cortex_m.errors import AccuracyWarning, CompileError, faults_as_refusals
from cortex_m.passes.graphs import read_program
from cortex_m.targets import DEFAULT_TARGET, find_target

KERNEL_LIBRARIES = ("native", "cmsis-nn")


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
) -> CompiledModel:
    """Quantises `model` on `calibration`, and compiles it for `target`. The model is not changed.

    `calibration` is an array of samples, a DataLoader, or a sequence of tuples that are each one
    call's arguments. A model that `convert_pt2e` has already quantised keeps its scales.
    docs/reference.md describes the options. Every refusal is a CompileError.
    """
    core = find_target(target)
    check_name(name)
    if kernels not in KERNEL_LIBRARIES:
        raise CompileError(
            f"unknown kernels {kernels!r}; choose from {', '.join(KERNEL_LIBRARIES)}"
        )
    if ram_budget is not None and not (isinstance(ram_budget, Integral) and ram_budget > 0):
        raise CompileError(
            f"ram_budget must be a whole number of bytes above 0, not {ram_budget!r}"
        )
    ram_budget = ram_budget and int(ram_budget)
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

    with _plain_torch(), quiet_libraries(), closing(Calibration(calibration)) as samples:
        with stage("Exporting"), faults_as_refusals():
            graph, original = capture(as_exported(model, samples))
        inputs = inputs_of(graph)
        samples.read(inputs)  # what the user's DataLoader raises is the user's to see
        with faults_as_refusals():
            if keeps_scales := is_converted(graph):
                converted, reference, weights = graph, graph, "as given"
            else:
                converted, reference = quantizing.quantize(graph, samples, settings)
            lowered = quantizing.lower(
                converted,
                samples[0],
                core.name,
                kernels,
                remove_dead_channels=remove_dead_channels,
                nudge_scales=not keeps_scales,
            )
            program = read_program(lowered, lowered.graph_module)
            with stage("Planning memory"):
                plan = plan_program(program, core.isa, kernels, ram_budget)
            measured = accuracy.measure(program, reference, original, samples)
            example = [
                port.encode(x[None])[0]
                for port, x in zip(program.input_ports, samples[0], strict=True)
            ]
            with stage("Writing C"):
                emitted = emit(plan, core, name, example)
            pte, pte_arena_bytes = quantizing.to_pte(lowered)

    cautions = list(filter(None, [accuracy.warning_for(program, measured, weights)]))
    if samples.is_one_value and not keeps_scales:
        cautions.append(accuracy.ONE_VALUE)
    report = facts.describe(
        plan,
        emitted,
        measured,
        list(inputs),
        name=name,
        target=core.name,
        kernels=kernels,
        weights=weights,
        ram_budget=ram_budget,
        pte_bytes=len(pte),
        pte_arena_bytes=pte_arena_bytes,
        warnings=cautions,
    )
    for caution in cautions:
        warnings.warn(caution, AccuracyWarning, stacklevel=2)
    return CompiledModel(program, report, {**emitted.files, "model.pte": pte})
