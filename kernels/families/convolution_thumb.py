"""The matrix products of cores with neither DSP nor Helium, for the driver in convolution.py."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from cortex_m.ir import Layer
from cortex_m.kernels.calls import Call, Cost, Fields, Strides, Tiling
from cortex_m.kernels.costs import Counts, as_usual
from cortex_m.kernels.families.convolution import GEMM_FN, gemm_call
from cortex_m.kernels.families.rescale import THUMB_SOURCES, rescale_fields
from cortex_m.kernels.interface import Routine
from cortex_m.kernels.packing import Bytes, Layout
from cortex_m.kernels.registry import kernel
from cortex_m.kernels.tiles import mean_taps
from cortex_m.ops.convolution import Conv2d, Linear, Weighted
from cortex_m.targets import Target

# ---- The interface ----

_LAYOUT = Layout(8, 1, 4, encoding="unsigned")
_TILE = {"pixels": 1, "channels": _LAYOUT.channels, "depth_multiple": _LAYOUT.depth_multiple}


class ThumbGemms(NamedTuple):
    dense: Routine
    skipping: Routine
    listing: Routine


def _gemm(suffix: str, work: int, note: str) -> Routine:
    return Routine(
        f"cm_thumb_gemm{suffix}",
        GEMM_FN,
        _TILE | {"work_per_depth": work},
        sources=["portable/gemm_thumb.S", *THUMB_SOURCES],
        isa="portable",
        packing=_LAYOUT,
        note=note,
    )


GEMMS = ThumbGemms(
    _gemm("", 0, "Every sum must fit 24 bits."),
    _gemm("_skipping", 0, "Likewise. It adds 128 to every input, and skips those that are then 0."),
    _gemm("_listing", 8, "The same, but it lists the others once for all of a pixel's channels."),
)


# ---- From layers to calls ----

_LEAST_CHANNELS_TO_LIST = 2 * _LAYOUT.channels + 1  # fewer do not pay for making the list


def _sums_fit(matrix: Bytes, lowest_input: int, highest_input: int) -> bool:
    ends = matrix.astype(np.int64) * np.array([lowest_input, highest_input])[:, None, None]
    return bool(ends.min(0).sum(1).min() >= -(1 << 23) and ends.max(0).sum(1).max() < 1 << 23)


@dataclass(frozen=True)
class _Joined(Sequence[Tiling]):
    """It leaves the tilings to be made on demand."""

    first: Sequence[Tiling]
    second: Sequence[Tiling]

    def __len__(self) -> int:
        return len(self.first) + len(self.second)

    def __getitem__(self, index: Any) -> Any:
        beyond = range(len(self))[index] - len(self.first)
        return self.second[beyond] if beyond >= 0 else self.first[beyond]


def _with_either_gemm(skipping: Call, listing: Call) -> Call:
    """One call with the tilings of both, so that the planner weighs the list's RAM."""

    def call_of(tiling: Tiling) -> Call:
        has_list = tiling.fields["result_offset"] > tiling.fields["work_offset"]
        return listing if has_list else skipping

    def describe(strides: Strides, tiling: Tiling) -> Fields:
        return call_of(tiling).describe(strides, tiling)

    def count(tiling: Tiling, rows: int) -> Counts:
        return call_of(tiling).counts(tiling, rows)

    cost, tilings = Cost(skipping.cost.target, count), _Joined(skipping.tilings, listing.tilings)
    return replace(listing, kernel=skipping.kernel, describe=describe, cost=cost, tilings=tilings)


def _skipping_call(op: Weighted, layer: Layer, target: Target, gemm: Routine) -> Call:
    window, name = op.window(layer.input.shape), gemm.short_name
    # The micro-kernel takes the zero point out itself.
    rescale = rescale_fields(replace(op, input_zero_point=0), window.groups, target)
    call = gemm_call(op, layer, target, gemm, rescale)
    inside = mean_taps(window.y) * mean_taps(window.x) / window.taps  # padding is always skipped

    def count(tiling: Tiling, rows: int) -> Counts:
        counts = call.counts(tiling, rows)
        if not gemm["work_per_depth"]:  # it has no pass of its own over a patch
            del counts[f"{name}.sweep_depth"]
        return as_usual(counts | {f"{name}.input": counts[f"{name}.block_depth"] * inside}, name)

    return replace(call, cost=Cost(target, count))


def _call(op: Weighted, layer: Layer, target: Target, gemms: ThumbGemms) -> Call | None:
    window = op.window(layer.input.shape)
    # A ReLU leaves this zero point, and about half of its results at it.
    if op.input_zero_point == -128 and _sums_fit(op.weights.matrix, 0, 255):
        skipping = _skipping_call(op, layer, target, gemms.skipping)
        if op.channels // window.groups < _LEAST_CHANNELS_TO_LIST:
            return skipping
        return _with_either_gemm(skipping, _skipping_call(op, layer, target, gemms.listing))
    if _sums_fit(op.weights.matrix, -128, 127):
        return gemm_call(op, layer, target, gemms.dense, rescale_fields(op, window.groups, target))
    return None


def thumb_call(op: Weighted, layer: Layer, target: Target, gemms: ThumbGemms) -> Call | None:
    if target.isa != "portable" or not op.widths(layer.input).are_plain:
        return None
    # The mark also keeps it from the `cm::` operators, which do not know its layout.
    call = _call(op, layer, target, gemms)
    return call and replace(call, needs_room=True)


@kernel(Conv2d, Linear)
def thumb_matrix_product(op: Weighted, layer: Layer, target: Target) -> Call | None:
    return thumb_call(op, layer, target, GEMMS)
