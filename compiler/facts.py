"""The contents of report.json."""

from collections.abc import Iterable
from typing import Any

import cortex_m
from cortex_m.codegen.emit import Emitted
from cortex_m.compiler.accuracy import Accuracy
from cortex_m.ir import Port
from cortex_m.kernels.families.cmsis_nn import KERNEL as CMSIS_NN
from cortex_m.kernels.registry import NATIVE
from cortex_m.report.stored import FORMAT_VERSION
from cortex_m.schedule import Schedule


def _port(port: Port) -> dict[str, Any]:
    return {
        "shape": list(port.shape),
        "dim_order": list(port.dim_order),
        "dtype": str(port.quantization.dtype).removeprefix("torch."),
        "scale": port.quantization.scale,
        "zero_point": port.quantization.zero_point,
        "is_index": port.is_index,
    }


def _layers(
    schedule: Schedule, emitted: Emitted, accuracy: Accuracy, kernels: str
) -> list[dict[str, Any]]:
    running: dict[int, dict[str, Any]] = {}
    for index, step in enumerate(schedule.steps):
        for task in step.tasks:
            kernel = task.call.kernel or task.call.function.name.removeprefix("cm_")
            is_stand_in = kernels != NATIVE and kernel != CMSIS_NN
            running[task.layer] = {
                "kernel": f"{kernel} (ours: CMSIS-NN lacks it)" if is_stand_in else kernel,
                "step": index,
                "streamed": len(step.tasks) > 1,
            }
    return [
        {
            "name": layer.module,
            "operator": layer.operator.title,
            "input_shapes": [list(value.shape) for value in layer.inputs],
            "output_shape": list(layer.output.shape),
            "macs": layer.macs,
            **running.get(number, {"kernel": "view", "step": None, "streamed": False}),
            "flash_bytes": emitted.layer_flash[number],
            "snr_db": accuracy.layers.get(layer),
        }
        for number, layer in enumerate(schedule.graph.layers)
    ]


def _arena(schedule: Schedule) -> list[dict[str, Any]]:
    return [
        {
            "kind": occupant.kind,
            "layer": occupant.layer,
            "offset": occupant.address.offset,
            "bytes": occupant.size,
            "first_step": occupant.first_step,
            "last_step": occupant.last_step,
        }
        for occupant in schedule.occupants
    ]


def describe(
    schedule: Schedule,
    emitted: Emitted,
    accuracy: Accuracy,
    input_names: list[str],
    files: Iterable[str],
    **settings: Any,
) -> dict[str, Any]:
    graph = schedule.graph
    layers = _layers(schedule, emitted, accuracy, settings["kernels"])
    inputs = [
        {"name": name, **_port(port)}
        for name, port in zip(input_names, graph.input_ports, strict=True)
    ]
    outputs = [
        {**_port(port), "snr_db": accuracy.outputs.get(i), "agreement": accuracy.agreement.get(i)}
        for i, port in enumerate(graph.output_ports)
    ]
    return {
        "format_version": FORMAT_VERSION,
        "compiler_version": cortex_m.__version__,
        **settings,
        "arena_bytes": schedule.arena_bytes,
        "constant_bytes": emitted.constant_bytes,
        "macs": sum(layer["macs"] for layer in layers),
        "inputs": inputs,
        "outputs": outputs,
        "layers": layers,
        "arena": _arena(schedule),
        "files": sorted([*files, "report.html", "report.json"]),
    }
