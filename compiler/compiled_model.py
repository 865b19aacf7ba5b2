"""The result of compiling: it runs on the host, and saves and reopens as a folder."""

import os
from collections.abc import Collection, Sequence
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from cortex_m.compiler.batching import has_batch_axis
from cortex_m.compiler.samples import as_calls, as_float, as_samples, check_finite
from cortex_m.errors import CompileError
from cortex_m.frontends.stored_pte import read_pte
from cortex_m.ir import Graph, Port, Quantization
from cortex_m.ir.saving import load_graph
from cortex_m.report import summary
from cortex_m.report.folder import read_folder, write_folder
from cortex_m.report.stored import check_report, damaged_report, report_files

PTE_FILE, GRAPH_FILE = "model.pte", "graph.npz"


class CompiledModel:
    """`report` holds what report.json does, and `pte` the bytes of model.pte."""

    def __init__(self, graph: Graph, report: dict[str, Any], files: dict[str, bytes]) -> None:
        self.report = report
        self.pte = files[PTE_FILE]
        self._graph = graph
        self._files = files

    def __call__(self, *inputs: Any) -> Any:
        """Runs any number of samples in the device's exact arithmetic: float in, float out.

        Shapes and layout are PyTorch's. Several outputs come as a flat tuple. If the model has
        state, the samples are consecutive calls, from the initial state.
        """
        return self.start()(*inputs)

    def start(self) -> "Session":
        """The model from its initial state, which it keeps from one call to the next."""
        return Session(self)

    @cached_property
    def _has_batch_axis(self) -> bool:
        return has_batch_axis(self._graph)

    def _as_steps(self, data: Tensor, shape: tuple[int, ...]) -> Tensor | None:
        """If `data` is one long stretch of what a streamed model takes, its calls."""
        streaming = self.report.get("streaming")
        if not streaming or data.dim() != len(shape) or data.shape == shape:
            return None
        axis, step = streaming["axis"], streaming["step"]
        if data.shape[axis] < step or data.narrow(axis, 0, step).shape != shape:
            return None
        if spare := data.shape[axis] % step:
            raise CompileError(
                f"the input has {data.shape[axis]:,} elements along axis {axis}, which is {spare} "
                f"more than a whole number of steps of {step}"
            )
        return torch.stack(data.split(step, axis))

    def _calls_of(self, x: Any, position: int) -> Tensor:
        """Samples for the input at `position`, as float [calls, *shape]."""
        ports = self._graph.input_ports
        what, shape = "the input" if len(ports) == 1 else f"input {position}", ports[position].shape
        data = as_float(x, what)
        if (steps := self._as_steps(data, shape)) is not None:
            data = steps
        is_in_rows = len(shape) > 1 and data.shape[1:] == shape[1:]
        if is_in_rows and len(data) != shape[0] > 1 and not self._has_batch_axis:
            raise CompileError(
                f"{what} has shape {list(data.shape)}, but the model takes {list(shape)}, and its "
                f"first axis is no batch: a row's results depend on the others, or on its place. "
                f"Give that shape, or [calls, {', '.join(map(str, shape))}]"
            )
        calls = as_calls(data, shape, what)
        if not len(calls):
            raise CompileError(f"{what} is empty")
        check_finite(calls, what)
        return calls

    def encode(self, *inputs: Any) -> list[Tensor]:
        """Float inputs as the device takes them: integers, [calls, *shape in memory]."""
        ports = self._graph.input_ports
        if len(inputs) != len(ports):
            raise CompileError(f"the model has {len(ports)} inputs, but was given {len(inputs)}")
        encoded = [port.encode(self._calls_of(inputs[i], i)) for i, port in enumerate(ports)]
        if len({len(calls) for calls in encoded}) > 1:
            raise CompileError("the inputs have different numbers of samples")
        return encoded

    def run_integers(self, inputs: Sequence[Tensor], resets: Collection[int] = ()) -> list[Tensor]:
        """From what `encode` returns to the integers that the device leaves as its outputs.

        A model's state is reset before the first call, and before those at the positions `resets`.
        """
        recordings = zip(*(x.tensor_split(sorted({*resets} - {0})) for x in inputs), strict=True)
        results = map(self._graph.run, recordings)
        return [torch.cat(parts) for parts in zip(*results, strict=True)]

    def decode(self, outputs: Sequence[Any]) -> list[Tensor]:
        """The device's outputs as floats, [calls, *PyTorch's shape]."""
        ports = self._graph.output_ports
        return [port.decode(torch.as_tensor(x)) for port, x in zip(ports, outputs, strict=True)]

    def summary(self) -> str:
        return summary.of_compile(self.report)

    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Writes the output folder. Files of an earlier compile are replaced, and others kept."""
        write_folder(Path(folder), {**self._files, **report_files(self.report)})
        return Path(folder)

    def __repr__(self) -> str:
        return f"<CompiledModel {self.report['name']!r} for {self.report['target']}>"


class Session:
    """Call it as you would its `CompiledModel`."""

    def __init__(self, compiled: CompiledModel) -> None:
        self._compiled, self._graph = compiled, compiled._graph
        self.reset()

    def reset(self) -> None:
        """Goes back to the initial state."""
        self._held = self._graph.initial_state()

    def __call__(self, *inputs: Any) -> Any:
        compiled, given = self._compiled, tree_leaves(inputs, lambda x: not isinstance(x, tuple))
        shape, first = self._graph.input_ports[0].shape, np.shape(given[0]) if given else ()
        # A model that was exported for several samples a call gets its last call filled up.
        samples_in_rows = len(given) == 1 and len(shape) > 1 and first[1:] == shape[1:]
        missing = -first[0] % shape[0] if samples_in_rows else 0
        if missing and compiled._has_batch_axis:
            rows = as_float(given[0], "the input")
            given = [torch.cat([rows, rows.new_zeros(missing, *shape[1:])])]
        results = compiled.decode(self._graph.run(compiled.encode(*given), self._held))
        if len(first) <= len(shape):  # the calls have no axis of their own, so they join up again
            results = [x[0] if len(x) == 1 else as_samples(x, shape) for x in results]
            results = [x[:-missing] if missing else x for x in results]
        return results[0] if len(results) == 1 else tuple(results)


def port_facts(port: Port) -> dict[str, Any]:
    """A port as report.json has it."""
    given, features = port.quantization, port.features
    return {
        "shape": list(port.shape),
        "dim_order": list(port.dim_order),
        "dtype": str(given.dtype).removeprefix("torch."),
        "scale": list(features.scales) if features else given.scale,
        "zero_point": list(features.zero_points) if features else given.zero_point,
        "scale_axis": features.axis if features else None,
        "is_index": port.is_index,
        "file_dtype": port.file_dtype and str(port.file_dtype).removeprefix("torch."),
    }


def _format_1_port(described: dict[str, Any]) -> Port:
    dtype = getattr(torch, described["dtype"])
    quantization = Quantization(float(described["scale"]), int(described["zero_point"]), dtype)
    shape, order = tuple(described["shape"]), tuple(described["dim_order"])
    return Port(shape, order, quantization, described["is_index"])


def _is_described_by(graph: Graph, report: dict[str, Any]) -> bool:
    ports, described = graph.input_ports + graph.output_ports, report["inputs"] + report["outputs"]
    if [x.shape for x in graph.inputs + graph.outputs] != [port.stored_shape for port in ports]:
        return False
    if bool(graph.states) != bool(report.get("state_bytes")):
        return False
    return len(ports) == len(described) and all(
        facts.get(key) == value
        for port, facts in zip(ports, described, strict=True)
        for key, value in port_facts(port).items()
    )


def _check_digests(report: dict[str, Any], files: dict[str, bytes]) -> None:
    """Format 1 has none, only the .pte's size. The C has none either, since users may edit it."""
    for name, key in ((PTE_FILE, "pte_sha256"), (GRAPH_FILE, "graph_sha256")):
        differs = key in report and sha256(files.get(name, b"")).hexdigest() != report[key]
        if differs or (name == PTE_FILE and len(files.get(name, b"")) != report["pte_bytes"]):
            raise CompileError(f"{name} is damaged, or is another model's; compile the model again")


def load(folder: str | os.PathLike[str]) -> CompiledModel:
    """Reopens a folder that `save` or `cortex-m compile` wrote."""
    folder = Path(folder)
    report, files = read_folder(folder)
    check_report(folder, report)
    _check_digests(report, files)
    source = PTE_FILE if report["format_version"] == 1 else GRAPH_FILE
    try:
        graph = (read_pte if source == PTE_FILE else load_graph)(files[source])
    except Exception as error:
        raise CompileError(f"{source} is damaged; compile the model again") from error
    try:
        if source == PTE_FILE:
            graph.input_ports = list(map(_format_1_port, report["inputs"]))
            graph.output_ports = list(map(_format_1_port, report["outputs"]))
        is_same_model = _is_described_by(graph, report)
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise damaged_report(folder) from error
    if not is_same_model:
        raise CompileError(f"{source} and report.json in {folder} are not of the same model")
    return CompiledModel(graph, report, files)
