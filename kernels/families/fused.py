"""What the DSP kernels that rescale in their registers share.

They compute `saturate((round(2 * sum * multiplier / 2^32) + (offset << shift)) >> (shift + 1))`,
where the offset is twice the zero point, plus one. That is both of the reference's roundings, but
for ties below zero, which the signed micro-kernels mend. A narrower clamp is a pass of its own.

Under a ReLU, and with the shifts that most layers have, a sum is raised by `FIXED_SHIFT - shift`
bits and not just doubled. Every result then needs the same shift, which SSAT does for nothing.
"""

from dataclasses import dataclass, replace

import numpy as np
import torch

from cortex_m.ir import Layer
from cortex_m.kernels.calls import Fields, Reading, Strides, stride_of
from cortex_m.kernels.costs import Counts
from cortex_m.kernels.families import shared
from cortex_m.kernels.families.elementwise import (
    ADD_PARAMETERS,
    SPAN_FN,
    add_fields,
    add_span,
    span_counts,
)
from cortex_m.kernels.formulas import choose, implies, it
from cortex_m.kernels.interface import (
    INT8,
    Define,
    Helper,
    Int,
    Pointer,
    Reads,
    Requires,
    RoutinePointer,
    Structure,
    WorkingPointer,
    flag,
    int8_value,
    offset,
)
from cortex_m.kernels.packing import Bytes
from cortex_m.ops.arithmetic import Clamp
from cortex_m.ops.convolution import INPUT_REACH, Weighted
from cortex_m.ops.geometry import Window
from cortex_m.targets import Target

# ---- The interface ----

LONGEST_SHIFT = 21  # the offset has nine bits, and the product thirty
FIXED_SHIFT = Define("CM_FIXED_SHIFT", 11)
LEAST_LEAD = 2  # bits that a sum is raised by: the first rounding's half must be a whole number
TWINS = "portable/fused_twins.c"

PIXELS = Structure(
    "cm_pixels", [WorkingPointer("first", "int8_t"), Int("stride"), Int("count"), Int("channels")]
)
CLAMP_FIELDS = [flag("clamps", "0 if the limits are int8's"), int8_value("min"), int8_value("max")]
FINISHING = Structure(
    "cm_finishing",
    [
        *CLAMP_FIELDS,
        Pointer(
            "add", ADD_PARAMETERS, optional=True, note="if not NULL: output = add(result, residual)"
        ),
        RoutinePointer("add_span", SPAN_FN, optional=True),
        offset("residual_stride"),
    ],
    requires=[Requires(implies(it.add, it.add_span.adds), "a residual needs a span that adds")],
)
RESIDUAL = Reads(
    "residual",
    INT8,
    choose(it.finishing.add, shared.output_rows_bytes(it.finishing.residual_stride), 0),
)

_SOURCES = ["common/finishing.c", "dsp/cm_dsp.h"]
CLAMP_PIXELS = Helper(
    "cm_clamp_pixels", "const cm_pixels *pixels, int32_t min, int32_t max", sources=_SOURCES
)
ADD_RESIDUAL = Helper(
    "cm_add_residual",
    "const cm_finishing *finishing, const cm_pixels *results, const int8_t *residual, "
    "int8_t *output, int32_t output_stride",
    sources=_SOURCES,
)


# ---- From layers to calls ----

_USUAL_SHIFT = 6


@dataclass(frozen=True)
class Fused:
    """A layer's constants, as the module's note has them. Biases are doubled, for raw inputs."""

    matrix: Bytes
    bias: np.ndarray
    multiplier: np.ndarray
    shift: np.ndarray
    offset: int
    is_signed: bool
    largest_sums: np.ndarray

    @property
    def has_own_scales(self) -> bool:
        return len(self.multiplier) > 1

    def for_fixed_shift(self, most_lead: int) -> "Fused":
        """With the biases raised, or else marked for a signed micro-kernel, which takes any."""
        lead = FIXED_SHIFT.value - self.shift
        fits = LEAST_LEAD <= lead.min() <= lead.max() <= most_lead
        if self.is_signed or not fits or (self.largest_sums << lead).max() >= 1 << 31:
            return replace(self, is_signed=True)
        return replace(self, bias=(self.bias.astype(np.int64) << lead - 1).astype(np.int32))


def fused_constants(op: Weighted, layer: Layer, target: Target) -> Fused | None:
    """Or None, if the layer is not one for these kernels."""
    if target.isa != "dsp" or not op.widths(layer.input).are_plain:
        return None
    weights, zero_point = op.weights, op.output_zero_point
    matrix, bias = weights.matrix, weights.bias.astype(np.int64)
    multiplier, shift = weights.multiplier, -1 - weights.shift.astype(np.int32)
    reach = np.abs(matrix.astype(np.int32)).sum(axis=1) * INPUT_REACH[torch.int8]
    unfit = (shift < 0) | (shift > LONGEST_SHIFT) | (reach + np.abs(bias) >= 1 << 30)
    if unfit.any():
        # A dead channel has a tiny scale and a huge bias. Other constants give its one answer too.
        low, high = op.to_output(torch.from_numpy(np.stack([-reach, reach]))).long().numpy()
        if not weights.is_per_channel or (low != high)[unfit].any():
            return None
        matrix = matrix * ~unfit[:, None]
        bias, reach = np.where(unfit, (low - zero_point) << _USUAL_SHIFT + 2, bias), reach * ~unfit
        multiplier = np.where(unfit, 1 << 30, multiplier)
        shift = np.where(unfit, _USUAL_SHIFT, shift)
    largest_sums = reach + np.abs(bias)
    bias = bias - op.input_zero_point * matrix.sum(axis=1, dtype=np.int64)
    return Fused(
        matrix,
        (2 * bias).astype(np.int32),
        multiplier.astype(np.int32),
        shift,
        2 * zero_point + 1,
        is_signed=op.clamp[0] < zero_point,
        largest_sums=largest_sums,
    )


def _is_narrower(clamp: Clamp) -> bool:
    return clamp != (-128, 127)


def clamp_fields(clamp: Clamp) -> Fields:
    return {"clamps": int(_is_narrower(clamp)), "min": clamp[0], "max": clamp[1]}


def clamp_counts(clamp: Clamp, calls: float, runs: float, outputs: float) -> Counts:
    """`runs` are of bytes that lie side by side."""
    if not _is_narrower(clamp):
        return {}
    words, rest = divmod(outputs / runs, 4)
    counts = {"call": calls, "run": runs, "word": runs * words, "byte": runs * rest}
    return {f"clamp_pixels.{event}": times for event, times in counts.items()}


def finishing_fields(op: Weighted, layer: Layer, strides: Strides) -> Fields:
    fields, residual = clamp_fields(op.clamp), layer.operands[1]
    if op.add and residual:
        fields["add"], fields["add_span"] = add_fields(op.add), add_span(op.add)
        fields["residual_stride"] = stride_of(residual, strides)
    return fields


def finishing_counts(
    op: Weighted, target: Target, calls: float, runs: float, outputs: float
) -> Counts:
    counts = clamp_counts(op.clamp, calls, runs, outputs)
    if op.add:
        counts |= {"add_residual.call": calls, "add_residual.span": runs}
        counts |= span_counts(target, add_span(op.add), runs, outputs / runs)
    return counts


def readings_of(layer: Layer, window: Window) -> list[Reading]:
    same = Window.of_pixels(window.output_shape)
    residuals = [Reading(x, same, elementwise=True, ordered=False) for x in layer.inputs[1:]]
    return [Reading(layer.input, window), *residuals]
