"""A linear layer on one row, or a convolution whose one window is all its input, on Helium."""

import numpy as np

from cortex_m.ir import Layer
from cortex_m.kernels.calls import Call, Reading, fixed_cost
from cortex_m.kernels.costs import Counts
from cortex_m.kernels.families import shared
from cortex_m.kernels.families.finishing import FINISH, UNIT, Finishing, in_units, raw_bias
from cortex_m.kernels.formulas import divided_up, implies, it, rounded_up
from cortex_m.kernels.interface import (
    INT8,
    Array,
    Function,
    Inline,
    Reads,
    Requires,
    Routine,
    RoutineKind,
    RoutinePointer,
    Structure,
    Writes,
    count,
    flag,
)
from cortex_m.kernels.packing import Bytes, Layout
from cortex_m.kernels.registry import kernel
from cortex_m.kernels.tiles import parts_of
from cortex_m.ops.convolution import Conv2d, Linear, Weighted
from cortex_m.ops.geometry import Axis
from cortex_m.targets import Target

# ---- The interface ----

LINEAR_UNITS_FN = RoutineKind(
    "cm_linear_units_fn",
    "const cm_linear_units_layer *layer, const int8_t *input, int8_t *output",
    {"only_steps": "of sixteen inputs, or 0 for any", **shared.NIBBLES},
    table="LINEARS",
)

LINEAR_SOURCES = ("helium/linear_helium.S", "portable/host_twins_finish.c")
_FOURS = Layout(4, 16, 16)
LINEARS = {
    steps: Routine(
        "cm_helium_linear" + f"_k{16 * steps}" * (steps > 0),
        LINEAR_UNITS_FN,
        {"only_steps": steps},
        sources=LINEAR_SOURCES,
        isa="helium",
        packing=_FOURS,
    )
    for steps in (0, 4, 8)
}

_outputs, _steps = rounded_up(it.outputs, UNIT), divided_up(it.inputs, 16)
LINEAR_UNITS_LAYER = Structure(
    "cm_linear_units_layer",
    [
        count("inputs"),
        count("outputs"),
        Inline("finish", FINISH, {"scales": it.per_channel * _outputs}),
        Array(
            "weights",
            INT8,
            _outputs * (shared.weight_bytes(16 * _steps, it.run.nibbles) + 4),
            alignment=4,
            note="each four channels' follow their int32 biases, with the last step first",
        ),
        flag("per_channel"),
        RoutinePointer("run", LINEAR_UNITS_FN),
    ],
    requires=[
        Requires(
            implies(it.run.only_steps, _steps == it.run.only_steps),
            "the weights do not match their packing",
        ),
    ],
    assembly_prefix="LINEAR_UNITS",
    note="Its `finish` is of the form `signed` if it is `per_channel`, and otherwise `clamped`.",
)

LINEAR_UNITS = Function(
    "cm_linear_units",
    LINEAR_UNITS_LAYER,
    [Reads("input", INT8, it.inputs), Writes("output", INT8, it.outputs)],
    sources=["common/linear_units.c"],
    tolerates_overlap=True,
)


# ---- From layers to calls ----


def _packed(op: Weighted, layout: Layout) -> Bytes:
    biases = in_units(raw_bias(op)).astype("<i4").view(np.int8).reshape(-1, 16)
    fours = layout.pack(in_units(op.weights.matrix)).reshape(len(biases), -1)
    return np.hstack([biases, np.roll(fours, layout.size(4, 16), axis=1)]).ravel()


def _is_one_window(axis: Axis) -> bool:
    return axis.output == 1 and axis.kernel == axis.span == axis.input and not axis.padding


def units_call(op: Weighted, layer: Layer, target: Target, run: Routine) -> Call | None:
    if target.isa != "helium" or op.add or not op.widths(layer.input).are_plain:
        return None
    window = op.window(layer.input.shape)
    is_one_row = window.pixels == window.groups == 1 and all(
        map(_is_one_window, (window.y, window.x))
    )
    if not (is_one_row and (finishing := Finishing.of(op))):
        return None
    steps, units = parts_of(window.depth, 16), parts_of(op.channels, UNIT)
    fields = {
        "inputs": window.depth,
        "outputs": op.channels,
        "finish": finishing.fields | {"offset": op.output_zero_point - op.clamp[0]},
        "per_channel": int(finishing.is_per_channel),
        "run": run,
    }
    name = run.short_name
    counts: Counts = {f"{name}.call": 1, f"{name}.unit": units}
    if not run["only_steps"]:
        counts[f"{name}.step"] = units * steps
    counts["helium_linear.own_scales"] = units * finishing.is_per_channel
    return Call(
        layer=layer,
        function=LINEAR_UNITS,
        arguments=[layer.input, layer.output],
        describe=lambda *_: fields | {"weights": _packed(op, run.layout)},
        kernel=name,
        # Only an input of one pixel has no strides to follow.
        readings=[Reading(layer.input, window)] if window.is_pointwise else [],
        cost=fixed_cost(target, counts),
        needs_room=True,
    )


@kernel(Conv2d, Linear)
def linear_by_units(op: Weighted, layer: Layer, target: Target) -> Call | None:
    steps = parts_of(op.weights.matrix.shape[1], 16)
    return units_call(op, layer, target, LINEARS.get(steps, LINEARS[0]))
