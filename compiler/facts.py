"""The contents of report.json."""

from typing import Any

import cortex_m
from cortex_m.codegen.emit import Emitted
from cortex_m.codegen.lowering.cmsis_nn import KERNEL as CMSIS_NN
from cortex_m.codegen.memory import Plan, calls_of
from cortex_m.codegen.storage import Buffer
from cortex_m.codegen.streaming import Chain
from cortex_m.compiler.accuracy import Accuracy
from cortex_m.ops.program import Layer, Port
from cortex_m.report.stored import FORMAT_VERSION


def _port(port: Port) -> dict[str, Any]:
    return {
        "shape": list(port.shape),
        "dim_order": list(port.dim_order),
        "dtype": str(port.quantization.dtype).removeprefix("torch."),
        "scale": port.quantization.scale,
        "zero_point": port.quantization.zero_point,
        "is_index": port.is_index,
    }


def _layers(plan: Plan, emitted: Emitted, accuracy: Accuracy, kernels: str) -> list[dict[str, Any]]:
    running: dict[Layer, dict[str, Any]] = {}
    for index, step in enumerate(plan.steps):
        for call in calls_of(step):
            kernel = call.kernel or call.function.removeprefix("cm_")
            ours = kernels != "native" and kernel != CMSIS_NN
            running[plan.storage.layer_of[call]] = {
                "kernel": f"{kernel} (ours: CMSIS-NN lacks it)" if ours else kernel,
                "macs": call.macs,
                "step": index,
                "streamed": isinstance(step, Chain),
            }
    return [
        {
            "name": layer.module,
            "operator": layer.operator.name + "+add" * bool(getattr(layer.arguments, "add", None)),
            "input_shapes": [list(value.shape) for value in layer.inputs],
            "output_shape": list(layer.outputs[0].shape),
            **running.get(layer, {"kernel": "view", "macs": 0, "step": None, "streamed": False}),
            "flash_bytes": emitted.layer_flash[layer],
            "snr_db": accuracy.layers.get(layer),
        }
        for layer in plan.program.layers
    ]


def _arena(plan: Plan) -> list[dict[str, Any]]:
    """What lies where, and from which step to which."""
    owners: dict[Buffer, tuple[str, int | None]] = {}
    for number, layer in enumerate(plan.program.layers):
        for value in layer.outputs:
            owners.setdefault(plan.storage.places[value].buffer, ("activation", number))
    for kind, values in (("output", plan.program.outputs), ("input", plan.program.inputs)):
        for value in values:
            buffer = plan.storage.places[value].buffer
            owners[buffer] = kind, None if kind == "input" else owners.get(buffer, (kind, None))[1]
    last_step = max(len(plan.steps) - 1, 0)
    blocks = [
        (
            *owners[block.key],
            offset,
            block.size,
            max(block.first, 0),
            min(max(block.last, 0), last_step),
        )
        for block, offset in plan.blocks.items()
    ]
    numbers = {layer: number for number, layer in enumerate(plan.program.layers)}
    for index, step in enumerate(plan.steps):
        call = max(calls_of(step), key=lambda call: plan.tilings[call].scratch_bytes)
        if size := plan.tilings[call].scratch_bytes:
            blocks.append(
                (
                    "scratch",
                    numbers[plan.storage.layer_of[call]],
                    plan.scratch[call],
                    size,
                    index,
                    index,
                )
            )
    keys = ("kind", "layer", "offset", "bytes", "first_step", "last_step")
    return [dict(zip(keys, block, strict=True)) for block in blocks]


def describe(
    plan: Plan, emitted: Emitted, accuracy: Accuracy, input_names: list[str], **settings: Any
) -> dict[str, Any]:
    program = plan.program
    layers = _layers(plan, emitted, accuracy, settings["kernels"])
    inputs = [
        {"name": name, **_port(port)}
        for name, port in zip(input_names, program.input_ports, strict=True)
    ]
    outputs = [
        {**_port(port), "snr_db": accuracy.outputs.get(i), "agreement": accuracy.agreement.get(i)}
        for i, port in enumerate(program.output_ports)
    ]
    return {
        "format_version": FORMAT_VERSION,
        "compiler_version": cortex_m.__version__,
        **settings,
        "arena_bytes": plan.arena_bytes,
        "constant_bytes": emitted.constant_bytes,
        "macs": sum(layer["macs"] for layer in layers),
        "inputs": inputs,
        "outputs": outputs,
        "layers": layers,
        "arena": _arena(plan),
        "files": sorted([*emitted.files, "model.pte", "report.html", "report.json"]),
    }
