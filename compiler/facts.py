"""The contents of report.json."""

from collections.abc import Mapping
from dataclasses import dataclass
from hashlib import sha256
from typing import Any

import cortex_m
from cortex_m.codegen.emit import Emitted
from cortex_m.codegen.pte import write_pte
from cortex_m.compiler.accuracy import Accuracy
from cortex_m.compiler.advice import place_of
from cortex_m.compiler.building import Built
from cortex_m.compiler.compiled_model import PTE_FILE, port_facts
from cortex_m.compiler.judging import Score
from cortex_m.compiler.lowering import Lowered
from cortex_m.compiler.options import AUTO, Options
from cortex_m.compiler.upgrades import LayerWeights, Scheme, Upgrade
from cortex_m.ir import Layer, State
from cortex_m.kernels.families.cmsis_nn import KERNEL as CMSIS_NN
from cortex_m.kernels.registry import NATIVE
from cortex_m.ops.convolution import Weighted
from cortex_m.ops.fine_recurrence import StateFormat
from cortex_m.report.stored import FORMAT_VERSION
from cortex_m.report.timing import times_of
from cortex_m.schedule import Schedule
from cortex_m.schedule.flash import flash_bound
from cortex_m.schedule.statements import Move


@dataclass(frozen=True)
class Names:
    """Only an imported model's outputs have names."""

    model: str
    inputs: list[str]
    outputs: list[str] | None = None


def _score(score: Score, is_index: bool) -> dict[str, Any]:
    return {
        "snr_db": score.snr_db,
        "centred_snr_db": score.centred_db,
        "worst_feature_snr_db": score.worst_db,
        "worst_feature": score.worst_feature and list(score.worst_feature),
        "outlier_snr_db": score.rare_db,
        "late_snr_db": score.late_db,
        "agreement": score.agreement if is_index else None,
        "class_agreement": None if is_index else score.agreement,
    }


def _weights(layer: Layer) -> str | None:
    if not isinstance(op := layer.operator, Weighted):
        return None
    scheme = Scheme.PER_CHANNEL if op.weights.is_per_channel else Scheme.PER_TENSOR
    return f"{'int4' if op.has_nibbles else op.weights.matrix.dtype} {scheme.value}"


def _upgrade(upgrade: Upgrade, input_names: list[str]) -> dict[str, str]:
    if isinstance(upgrade, StateFormat):
        return {"where": "the recurrent layers", "what": "31-bit recurrence"}
    if isinstance(upgrade, LayerWeights):
        return {"where": place_of(upgrade.node), "what": f"{upgrade.scheme.value} weights"}
    if upgrade.input is not None:
        return {"where": f"input {input_names[upgrade.input]!r}", "what": "int16 input"}
    if upgrade.states:
        return {"where": upgrade.as_state, "what": "int16 state"}
    if upgrade.is_only_output:
        return {"where": f"output {upgrade.outputs[0]}", "what": "int16 output"}
    return {"where": place_of(upgrade.makers[-1]), "what": "int16 result"}


def _widening(built: Built, input_names: list[str], pte_bytes: int) -> dict[str, Any] | None:
    """What the search added, and what that bought and cost."""
    if (plain := built.plain) is None:
        return None
    after, before = built.lowered.schedule, plain.lowered.schedule
    ports = before.graph.output_ports
    return {
        "changes": [_upgrade(upgrade, input_names) for upgrade in built.found],
        "outputs_without": [
            _score(score, port.is_index)
            for score, port in zip(plain.accuracy.outputs, ports, strict=True)
        ],
        "extra_estimated_cycles": round(after.estimated_cycles - before.estimated_cycles),
        "extra_arena_bytes": after.arena_bytes - before.arena_bytes,
        "extra_state_bytes": after.state_bytes - before.state_bytes,
        "extra_pte_bytes": pte_bytes - len(write_pte(before)),
    }


def _layers(
    schedule: Schedule, emitted: Emitted, accuracy: Accuracy, kernels: str
) -> list[dict[str, Any]]:
    # Layers that were streamed or turned upright keep only their probes.
    ratios = {layer.probe: decibels for layer, decibels in accuracy.layers.items()}
    running: dict[int, dict[str, Any]] = {}
    for index, step in enumerate(schedule.steps):
        for move in step.statements:
            if isinstance(move, Move) and move.layer is not None:
                running.setdefault(move.layer, {"kernel": "move", "step": index, "streamed": False})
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
            "dtype": str(layer.output.dtype).removeprefix("torch."),
            "weights": _weights(layer),
            "macs": layer.macs,
            **running.get(number, {"kernel": "view", "step": None, "streamed": False}),
            "flash_bytes": emitted.layer_flash[number],
            "snr_db": ratios.get(layer.probe),
        }
        for number, layer in enumerate(schedule.graph.layers)
    ]


def _state(state: State) -> dict[str, Any]:
    dtype = str(state.value.dtype).removeprefix("torch.")
    return {"name": state.name, "dtype": dtype, "bytes": state.value.nbytes}


def _worst_case_cycles(schedule: Schedule) -> int | None:
    """None unless some kernel's time depends on the data."""
    extra = sum(
        task.call.worst_case_cycles(task.tiling) - task.call.cycles(task.tiling)
        for task in dict.fromkeys(schedule.tasks)
    )
    return round(schedule.estimated_cycles + extra) if extra else None


def _streaming(lowered: Lowered) -> dict[str, Any] | None:
    if (streamed := lowered.streamed) is None:
        return None
    return {
        "axis": streamed.axis,
        "step": streamed.step,
        "window": streamed.window,
        "window_macs": sum(layer.macs for layer in lowered.graph.layers),
        "layers": [
            {
                "name": layer.module,
                "operator": layer.operator.title,
                "share": round(share, 4),
                "runs_whole": share == 1,
            }
            for layer, share in streamed.shares.items()
        ],
    }


def _arena(schedule: Schedule) -> list[dict[str, Any]]:
    return [
        {
            "kind": occupant.kind,
            "layer": occupant.layer,
            "region": occupant.address.region,
            "offset": occupant.address.offset,
            "bytes": occupant.size,
            "first_step": occupant.first_step,
            "last_step": occupant.last_step,
        }
        for occupant in schedule.occupants
    ]


def describe(
    lowered: Lowered,
    judged: Built | None,
    options: Options,
    names: Names,
    emitted: Emitted,
    files: dict[str, bytes],
    warnings: list[str],
) -> dict[str, Any]:
    """`judged` is None for a model that came with its scales, and was not compared with float."""
    schedule, graph = lowered.schedule, lowered.schedule.graph
    accuracy = judged.accuracy if judged else Accuracy({}, [Score() for _ in graph.outputs])
    layers = _layers(schedule, emitted, accuracy, options.kernels)
    inputs = [
        {"name": input_name, **port_facts(port)}
        for input_name, port in zip(names.inputs, graph.input_ports, strict=True)
    ]
    outputs = [
        port_facts(port) | _score(score, port.is_index)
        for port, score in zip(graph.output_ports, accuracy.outputs, strict=True)
    ]
    if names.outputs:
        outputs = [{"name": n, **facts} for n, facts in zip(names.outputs, outputs, strict=True)]
    return {
        "format_version": FORMAT_VERSION,
        "compiler_version": cortex_m.__version__,
        "name": names.model,
        "target": options.target.name,
        "kernels": options.kernels,
        "weights": options.weights if judged and judged.quantized.activations else "as given",
        "weight_bits": options.weight_bits
        if options.weight_bits == AUTO
        else int(options.weight_bits),
        "activations": options.activations,
        "io": options.io,
        "min_snr_db": float(options.min_snr_db),
        "ram_budget": options.ram_budget,
        "flash_budget": options.flash_budget,
        "flash_bound_bytes": options.flash_budget and flash_bound(schedule),
        "pte_bytes": len(files[PTE_FILE]),
        "pte_sha256": sha256(files[PTE_FILE]).hexdigest(),
        "pte_arena_bytes": sum(schedule.regions.values()),
        "warnings": warnings,
        "arena_bytes": schedule.arena_bytes,
        "ram_regions": schedule.arenas if isinstance(options.ram_budget, Mapping) else None,
        "flash_regions": lowered.flash and lowered.flash.sizes,
        "state_bytes": schedule.state_bytes,
        "constant_bytes": emitted.constant_bytes,
        "estimated_cycles": round(schedule.estimated_cycles),
        "worst_case_cycles": _worst_case_cycles(schedule),
        "clock_mhz": options.clock_mhz and float(options.clock_mhz),
        "calls_per_second": options.calls_per_second and float(options.calls_per_second),
        **times_of(schedule.estimated_cycles, options.clock_mhz, options.calls_per_second),
        "macs": sum(layer["macs"] for layer in layers),
        "inputs": inputs,
        "outputs": outputs,
        "states": list(map(_state, graph.states)),
        "streaming": _streaming(lowered),
        "widening": judged and _widening(judged, names.inputs, len(files[PTE_FILE])),
        "layers": layers,
        "arena": _arena(schedule),
        "files": sorted([*files, "report.html", "report.json"]),
    }
