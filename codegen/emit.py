"""The files of an output folder that hold and build the model's C."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import prod
from pathlib import Path

import jinja2
import torch
from torch import Tensor

from cortex_m.codegen.c_data import CData, numbers
from cortex_m.codegen.c_statements import CStatements, region_variable
from cortex_m.errors import CompileError
from cortex_m.ir import Graph, Port, Value
from cortex_m.kernels import sources
from cortex_m.kernels.families.movement import MOVE
from cortex_m.kernels.families.shared import COPY_BLOCK
from cortex_m.schedule.flash_regions import FlashPlaces
from cortex_m.schedule.statements import Address, Move, Schedule, Slide

KERNEL_FOLDER = "cm_kernels"
ARENA_ALIGN = 16
_PATTERN_BYTES = 509  # a prime, so that repeating it does not repeat rows or channels
_SELF_TEST_STEPS = 4  # enough for the state to be written and read again

_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
_C_HEADERS = frozenset(
    "assert ctype errno features float inttypes limits math stdarg stdbool stddef stdint stdio "
    "stdlib string time".split()
)


@dataclass(frozen=True)
class Emitted:
    files: dict[str, bytes]
    layer_flash: Mapping[int, int]
    constant_bytes: int


def check_name(name: str) -> None:
    if not (isinstance(name, str) and re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,63}", name)):
        raise CompileError(
            f"name {name!r} must be a C identifier: a letter, then up to 63 letters, digits and "
            "underscores"
        )
    if name.lower() in _C_HEADERS or re.fullmatch(r"cm(_.*)?", name.lower()):
        raise CompileError(f"name {name!r} would clash with a header of C or of the kernels")


def _fnv1a(data: bytes) -> int:
    digest = 0x811C9DC5
    for byte in data:
        digest = (digest ^ byte) * 0x01000193 & 0xFFFFFFFF
    return digest


def _self_test(graph: Graph, example: list[Tensor]) -> dict[str, object]:
    """A stretch of a real input, repeated to fill it, and a digest of the outputs for that."""
    patterns, inputs = [], []
    for value, tensor in zip(graph.inputs, example, strict=True):
        data = tensor.flatten().view(torch.int8)
        start = max(0, len(data) - _PATTERN_BYTES) // 4 * 2
        patterns.append(data[start : start + _PATTERN_BYTES])
        repeated = patterns[-1].repeat(-(-len(data) // len(patterns[-1])))[: len(data)]
        inputs.append(repeated.view(value.dtype).reshape(1, *value.shape))
    calls = _SELF_TEST_STEPS if graph.states else 1
    results = graph.run([x.expand(calls, *x.shape[1:]) for x in inputs])
    outputs = b"".join(y[call].numpy().tobytes() for call in range(calls) for y in results)
    return {
        "calls": calls,
        "patterns": [numbers(pattern.numpy()) for pattern in patterns],
        "digest": f"0x{_fnv1a(outputs):08X}u",
    }


def _port(port: Port, value: Value, address: Address) -> dict[str, object]:
    names = {(0, 2, 3, 1): "NHWC", (0, 2, 1): "NLC"}
    plain = port.dim_order == tuple(sorted(port.dim_order))
    features, feature_stride = port.features, 1
    scales: Sequence[float] = [port.quantization.scale]
    zero_points: Sequence[int] = [port.quantization.zero_point]
    if features:
        scales, zero_points = features.scales, features.zero_points
        feature_stride = prod(port.stored_shape[port.dim_order.index(features.axis) + 1 :])
    return {
        "region": region_variable(address.region),
        "address": address.offset,
        "bytes": value.nbytes,
        "count": value.count,
        "c_type": f"{value.dtype}_t".removeprefix("torch."),
        "shape": list(port.shape),
        "stored_shape": list(port.stored_shape),
        "dim_order": list(port.dim_order),
        "layout": "row-major" if plain else names.get(port.dim_order, "permuted"),
        "scales": [f"{scale:.9e}f" for scale in scales],
        "zero_points": list(zero_points),
        "scale_axis": None if features is None else features.axis,
        "feature_stride": feature_stride,
        "limits": port.quantization.limits,
        "file_type": port.file_dtype and str(port.file_dtype).removeprefix("torch."),
    }


def _macro_names(names: list[str]) -> list[str]:
    """Arguments' names as parts of macros'. None is given if two would read alike."""
    parts = [re.sub(r"[^A-Z0-9]+", "_", name.upper()).strip("_") for name in names]
    return parts if all(parts) and len(set(parts)) == len(parts) else []


def _called_by(schedule: Schedule) -> Iterator[sources.Code]:
    for task in schedule.tasks:
        yield task.call.function
        yield from sources.routines_in(task.structure)
    kinds = set(map(type, schedule.statements))
    yield from (helper for kind, helper in ((Slide, COPY_BLOCK), (Move, MOVE)) if kind in kinds)


def emit(
    schedule: Schedule,
    name: str,
    input_names: list[str],
    example: list[Tensor],
    flash: FlashPlaces | None = None,
) -> Emitted:
    """`example` holds one call's inputs, as the device takes them."""
    graph, target, flash = schedule.graph, schedule.target, flash or FlashPlaces({}, {})
    data = CData("CONSTANT", {key: f"IN_{name.upper()}" for key, name in flash.regions.items()})
    statements = CStatements(schedule, data)
    kernel_files = sources.files_for(_called_by(schedule), target.isa)
    context = {
        "name": name,
        "NAME": name.upper(),
        "target": target,
        "kernel_folder": KERNEL_FOLDER,
        "kernel_sources": [path for path in kernel_files if path.endswith((".c", ".S"))],
        "uses_cmsis_nn": any(path.startswith("cmsis_nn/") for path in kernel_files),
        "arenas": {region_variable(name): size for name, size in schedule.arenas.items()},
        "arena_macros": [name.upper() for name in schedule.arenas],
        "state_bytes": schedule.state_bytes,
        "flash_regions": list(flash.sizes),
        "arena_align": ARENA_ALIGN,
        "layer_count": len(graph.layers),
        "inputs": list(map(_port, graph.input_ports, graph.inputs, schedule.inputs)),
        "outputs": list(map(_port, graph.output_ports, graph.outputs, schedule.outputs)),
        "input_names": _macro_names(input_names),
        "data": data,
        "statements": statements.lines,
        "reset": statements.reset,
        "self_test": _self_test(graph, example),
    }
    templates = {
        f"{name}.h": "model.h",
        f"{name}.c": "model.c",
        f"{name}_constants.inc": "constants.inc",
        f"{name}_self_test.c": "self_test.c",
        "CMakeLists.txt": "CMakeLists.txt",
        "zephyr/module.yml": "module.yml",
    }
    files = {
        path: _TEMPLATES.get_template(f"{template}.jinja").render(context).encode()
        for path, template in templates.items()
    }
    files |= {
        f"{KERNEL_FOLDER}/{path}": (sources.ROOT / path).read_bytes() for path in kernel_files
    }
    return Emitted(files, statements.flash, data.array_bytes)
