"""Convolutions and linear layers with 4-bit weights: micro-kernels for the other families' drivers.

Those drivers step through weights by bytes, so a tile here takes all of a group's channels. A
linear layer on one row, which would then need far more scratch than it has input, has its own.
"""

from dataclasses import replace
from typing import Literal

import torch

from cortex_m.ir import Layer
from cortex_m.kernels.calls import Call
from cortex_m.kernels.families import convolution_thumb, wide
from cortex_m.kernels.families.convolution import GEMM_FN, gemm_call, gemms_for_shape
from cortex_m.kernels.families.convolution_pipelined import TRIPLES_FN, pipelined_calls
from cortex_m.kernels.families.convolution_wide import WIDE_GEMM_FN, wide_call
from cortex_m.kernels.families.linear_units import LINEAR_SOURCES, LINEAR_UNITS_FN, units_call
from cortex_m.kernels.families.rescale import rescale_fields
from cortex_m.kernels.interface import Routine
from cortex_m.kernels.packing import NibbleLayout
from cortex_m.kernels.registry import kernel
from cortex_m.ops.convolution import NIBBLE_STEP, Conv2d, Linear, Weighted
from cortex_m.targets import Target

# ---- The interface ----

_Isa = Literal["portable", "dsp", "helium"]
_TWINS = "portable/host_twins_w4.c"
_NARROW, _WIDE = NIBBLE_STEP[torch.int8], NIBBLE_STEP[torch.int16]


def _packing(isa: _Isa, channels: int, is_wide: bool) -> NibbleLayout:
    step = _WIDE if is_wide else _NARROW
    if isa == "helium":
        lanes = 8 if is_wide else 16
        return NibbleLayout(channels, lanes, lanes, step=step)
    if isa == "dsp":
        order: Literal["plain", "paired"] = "paired" if is_wide else "plain"
        return NibbleLayout(channels, 4, 8, order, "unsigned", step)
    return NibbleLayout(channels, 1, 4, encoding="unsigned", step=step)


def _gemm(isa: _Isa, shape: str, pixels: int, channels: int, is_wide: bool) -> Routine:
    packing = _packing(isa, channels, is_wide)
    properties = {
        "pixels": pixels,
        "channels": channels,
        "depth_multiple": packing.depth_multiple,
        "work_per_depth": 2 * pixels if isa == "dsp" and pixels > 1 else 0,
        "nibbles": 1,
    }
    sources = [f"{isa}/gemm_w4_{isa}.S", _TWINS]
    return Routine(
        f"cm_{isa}_{shape}_{'x16' * is_wide}w4",
        WIDE_GEMM_FN if is_wide else GEMM_FN,
        properties | ({"weight_bytes": 1, "sum_words": 1} if is_wide else {}),
        sources=["portable/gemm_w4_portable.c"] if isa == "portable" else sources,
        isa=isa,
        packing=packing,
        is_in_table=False,
    )


_TILES: list[tuple[_Isa, str, int, int]] = [
    ("portable", "gemm", 1, 4),
    ("dsp", "gemm", 3, 2),
    ("dsp", "gemv", 1, 4),
    ("helium", "gemm", 3, 2),
    ("helium", "gemv", 1, 4),
]
_FOR_DUAL_ISSUE = _gemm("dsp", "gemm_dual", 3, 2, is_wide=False)
GEMMS = [*(_gemm(*tile, is_wide=False) for tile in _TILES), _FOR_DUAL_ISSUE]
WIDE_GEMMS = [_gemm(*tile, is_wide=True) for tile in _TILES]

THUMB_GEMMS = convolution_thumb.ThumbGemms(
    *(
        replace(
            gemm,
            name=gemm.name.replace("_gemm", "_gemm_w4"),
            properties={**gemm.properties, "nibbles": 1},
            sources=[*gemm.sources, _TWINS],
            packing=_packing("portable", gemm["channels"], is_wide=False),
            is_in_table=False,
        )
        for gemm in convolution_thumb.GEMMS
    )
)

TRIPLES = Routine(
    "cm_helium_triples_w4",
    TRIPLES_FN,
    {"nibbles": 1},
    sources=["helium/gemm_w4_helium.S", _TWINS],
    isa="helium",
    packing=_packing("helium", 2, is_wide=False),
    is_in_table=False,
)

LINEAR = Routine(
    "cm_helium_linear_w4",
    LINEAR_UNITS_FN,
    {"nibbles": 1},
    sources=LINEAR_SOURCES,
    isa="helium",
    packing=_packing("helium", 4, is_wide=False),
)


# ---- From layers to calls ----


def _with_int16(op: Weighted, layer: Layer, target: Target) -> list[Call]:
    window, widths = op.window(layer.input.shape), op.widths(layer.input)
    gemms = [
        x for x in (GEMMS if wide.multiplies_int8(widths) else WIDE_GEMMS) if x.isa == target.isa
    ]
    rescale = wide.rescale_fields(op, widths, window.groups)
    return [wide_call(op, layer, target, x, rescale) for x in gemms_for_shape(gemms, window)]


@kernel(Conv2d, Linear, nibbles=True)
def nibble_product(op: Weighted, layer: Layer, target: Target) -> list[Call]:
    if not op.widths(layer.input).are_plain:
        return _with_int16(op, layer, target)
    window = op.window(layer.input.shape)
    rescale = rescale_fields(op, window.groups, target)
    gemms = gemms_for_shape([x for x in GEMMS if x.isa == target.isa], window)
    # The drivers that int8 layers usually take come first, so that a tie shares their code.
    calls = [
        units_call(op, layer, target, LINEAR),
        *pipelined_calls(op, layer, target, TRIPLES),
        convolution_thumb.thumb_call(op, layer, target, THUMB_GEMMS),
        *(gemm_call(op, layer, target, gemm, rescale) for gemm in gemms),
    ]
    return [call for call in calls if call]
