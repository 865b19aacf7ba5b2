"""Kernels that Helium has whole in assembly, with the structures and bits of those in C."""

from dataclasses import replace

from cortex_m.ir import Layer
from cortex_m.kernels.calls import Call, Cost, fixed_cost, is_narrow, whole_call
from cortex_m.kernels.costs import Counts
from cortex_m.kernels.families import normalization, pooling
from cortex_m.kernels.interface import Function
from cortex_m.kernels.registry import kernel
from cortex_m.kernels.tiles import parts_of
from cortex_m.ops.normalization import LayerNorm, Softmax
from cortex_m.ops.pooling import ResizeBilinear
from cortex_m.targets import Target

# ---- The interface ----


def _rewritten(function: Function, file: str) -> Function:
    sources = [*function.sources, f"helium/{file}_helium.S", f"portable/{file}_twin.c"]
    return replace(function, name=f"cm_helium_{function.short_name}", sources=sources)


HELIUM_SOFTMAX = _rewritten(normalization.SOFTMAX, "softmax")
HELIUM_LAYER_NORM = _rewritten(normalization.LAYER_NORM, "layer_norm")
HELIUM_RESIZE = _rewritten(pooling.RESIZE_BILINEAR, "resize")
HELIUM_RESIZE_TIES_AWAY = _rewritten(pooling.RESIZE_TIES_AWAY, "resize")


# ---- From layers to calls ----


def _row_cost(layer: Layer, target: Target, name: str, *lanes: int) -> Cost:
    """It passes along each row so many elements at a time."""
    length = layer.input.shape[-1]
    rows = layer.input.count // length
    counts: Counts = {f"{name}.step_of_{n}": rows * parts_of(length, n) for n in lanes}
    return fixed_cost(target, counts | {f"{name}.call": 1, f"{name}.row": rows})


@kernel(Softmax)
def _softmax(op: Softmax, layer: Layer, target: Target) -> Call | None:
    if target.isa != "helium":
        return None
    table = op.exponentials.numpy()
    fields = {"exponentials": table, "exponential_count": len(table)}
    cost = _row_cost(layer, target, HELIUM_SOFTMAX.short_name, 16)
    return whole_call(layer, HELIUM_SOFTMAX, fields | normalization.row_fields(layer), cost)


@kernel(LayerNorm)
def _layer_norm(op: LayerNorm, layer: Layer, target: Target) -> Call | None:
    if target.isa != "helium":
        return None
    fields = normalization.layer_norm_fields(op) | normalization.row_fields(layer)
    cost = _row_cost(layer, target, HELIUM_LAYER_NORM.short_name, 16, 4)
    return whole_call(layer, HELIUM_LAYER_NORM, fields, cost)


@kernel(ResizeBilinear)
def _resize(op: ResizeBilinear, layer: Layer, target: Target) -> Call | None:
    if target.isa != "helium" or not is_narrow(layer):
        return None
    function = HELIUM_RESIZE_TIES_AWAY if op.ties_away else HELIUM_RESIZE
    cost = pooling.resize_cost(layer, target, function)
    return whole_call(layer, function, pooling.resize_fields(op, layer), cost)
