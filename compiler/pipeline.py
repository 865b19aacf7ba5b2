"""The stages, in order."""

import os
import threading
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from hashlib import sha256
from typing import Any

import torch

from cortex_m.codegen.emit import check_name, emit
from cortex_m.codegen.pte import write_pte
from cortex_m.compiler import advice, facts, integer_models
from cortex_m.compiler.building import Built, build
from cortex_m.compiler.compiled_model import GRAPH_FILE, PTE_FILE, CompiledModel
from cortex_m.compiler.console import quiet_libraries, stage
from cortex_m.compiler.dumping import Dump
from cortex_m.compiler.importing import import_file
from cortex_m.compiler.integer_state import with_feedback
from cortex_m.compiler.lowering import Lowered, lower
from cortex_m.compiler.options import InputQuantization, Options
from cortex_m.compiler.passed_state import checked_state
from cortex_m.compiler.samples import full_disk_as_refusal
from cortex_m.compiler.source import read_source
from cortex_m.errors import AccuracyWarning, faults_as_refusals
from cortex_m.frontends.imported import ImportedGraph
from cortex_m.ir import verify
from cortex_m.ir.saving import save_graph
from cortex_m.passes.settle_constant_channels import settle_constant_channels
from cortex_m.schedule.options import checked_budget
from cortex_m.targets import DEFAULT_TARGET, find_target

# torch.export, the default type, logging and the warning filters each belong to the whole process.
_ONE_AT_A_TIME = threading.RLock()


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
    calibration: Any = None,
    target: str = DEFAULT_TARGET,
    *,
    weights: str = "per-tensor",
    kernels: str = "native",
    ram_budget: int | Mapping[str, int] | None = None,
    flash_budget: int | Mapping[str, int] | None = None,
    weight_bits: int | str = 8,
    name: str = "model",
    module_weights: Mapping[str, str] | None = None,
    input_quantization: InputQuantization = None,
    equalize: bool = True,
    bias_correction: bool = True,
    adaptive_rounding: bool = True,
    robust_ranges: bool = True,
    remove_dead_channels: bool = True,
    activations: str = "auto",
    module_activations: Mapping[str, str] | None = None,
    io: str = "int8",
    min_snr_db: float = 20,
    input_shapes: Mapping[str, Sequence[int]] | None = None,
    constants: Mapping[str, Any] | None = None,
    state: Mapping[str, Any] | None = None,
    stream_axis: int | None = None,
    stream_step: int | None = None,
    clock_mhz: float | None = None,
    calls_per_second: float | None = None,
    dump: str | os.PathLike[str] | None = None,
) -> CompiledModel:
    """Quantises `model` on `calibration`, and compiles it for `target`. The model is not changed.

    `calibration` is an array of samples, a DataLoader, or a sequence of tuples that are each one
    call's arguments. `model` may be the path of a .pt2, .tflite or .onnx file. One that is
    quantised already keeps its scales, and needs no calibration.
    docs/reference.md describes the options. Every refusal is a CompileError.
    """
    options = Options(
        target=find_target(target),
        weights=weights,
        module_weights=module_weights or {},
        activations=activations,
        module_activations=module_activations or {},
        io=io,
        min_snr_db=min_snr_db,
        kernels=kernels,
        ram_budget=checked_budget(ram_budget),
        flash_budget=checked_budget(flash_budget, "flash_budget"),
        weight_bits=weight_bits,
        input_quantization=input_quantization,
        equalize=equalize,
        bias_correction=bias_correction,
        adaptive_rounding=adaptive_rounding,
        robust_ranges=robust_ranges,
        remove_dead_channels=remove_dead_channels,
        input_shapes={} if input_shapes is None else input_shapes,
        constants={} if constants is None else constants,
        state=checked_state(state),
        stream_axis=stream_axis,
        stream_step=stream_step,
        clock_mhz=clock_mhz,
        calls_per_second=calls_per_second,
    )
    check_name(name)
    with _ONE_AT_A_TIME:
        with _plain_torch(), quiet_libraries(), full_disk_as_refusal(), ExitStack() as cleanup:
            with stage("Reading"), faults_as_refusals():
                given = import_file(model, options) or model
            if isinstance(given, ImportedGraph):
                compiled = _compile_integers(given, calibration, options, name, Dump(dump))
            else:
                compiled = _compile(given, calibration, options, name, Dump(dump), cleanup)
        for caution in compiled.report["warnings"]:
            warnings.warn(caution, AccuracyWarning, stacklevel=2)
    return compiled


def _compile(
    model: Any, calibration: Any, options: Options, name: str, dump: Dump, cleanup: ExitStack
) -> CompiledModel:
    """Of PyTorch's own model, or an imported one in the form of a module."""
    source = read_source(model, calibration, options, dump.write, cleanup)
    with faults_as_refusals():
        built = build(source, options, dump.write)
        cautions = list(advice.about(source, built, options))
        graph = built.lowered.graph
        example = [x[0] for x in built.judge.encoded(graph, built.judge.samples.typical[:1])]
        judged = None if source.data is None else built
        names = facts.Names(name, source.input_names, source.output_names)
        return _written(built.lowered, judged, options, names, example, cautions)


def _compile_integers(
    model: ImportedGraph, calibration: Any, options: Options, name: str, dump: Dump
) -> CompiledModel:
    integer_models.check_options(model, options)
    model = with_feedback(model, options.state)
    example = integer_models.example_for(model, calibration, options)
    with faults_as_refusals():
        settle_constant_channels(verify(model.graph))
        lowered = lower(model.graph, options, dump.write)
        names = facts.Names(name, model.input_names, model.output_names)
        return _written(lowered, None, options, names, example, [])


def _written(
    lowered: Lowered,
    judged: Built | None,
    options: Options,
    names: facts.Names,
    example: list[torch.Tensor],
    cautions: list[str],
) -> CompiledModel:
    schedule, cautions = lowered.schedule, [*cautions, *advice.about_streaming(lowered)]
    with stage("Writing C"):
        emitted = emit(
            schedule, names.model, names.inputs, lowered.as_one_call(example), lowered.flash
        )
    files = {
        **emitted.files,
        PTE_FILE: write_pte(schedule),
        GRAPH_FILE: save_graph(schedule.graph),
    }
    report = facts.describe(lowered, judged, options, names, emitted, files, cautions)
    report["graph_sha256"] = sha256(files[GRAPH_FILE]).hexdigest()
    return CompiledModel(schedule.graph, report, files)
