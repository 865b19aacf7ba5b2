"""The copies that remain where a view cannot stand in for data movement."""

from math import prod

from cortex_m.codegen.calls import Call, Fields, Record, Strides, plain_call
from cortex_m.kernels.tiling import Tiling
from cortex_m.ops import movement
from cortex_m.ops.program import Layer, Value

_PARTS = ["common/movement.c", "copy"]

Loop = tuple[int, int, int]  # count, input stride, output stride


def _copy_fields(loops: list[Loop], run: int, offset: int = 0) -> Fields:
    """The two longest loops go to the micro-kernel."""
    loops = [loop for loop in loops if loop[0] > 1]
    while loops and loops[-1][1:] == (run, run):
        run *= loops.pop()[0]
    *outer, planes, rows = [(1, 0, 0), (1, 0, 0), *sorted(loops)]
    names = ("count", "input_stride", "output_stride")
    listed = [dict(zip(names, loop, strict=True)) for loop in outer if loop[0] > 1]
    block = {
        "planes": planes[0],
        "rows": rows[0],
        "bytes": run,
        "from_plane": planes[1],
        "from_row": rows[1],
        "to_plane": planes[2],
        "to_row": rows[2],
    }
    fields = {"input_offset": offset, "block": block}
    return fields | (
        {"loops": Record("cm_loop", listed), "loop_count": len(listed)} if listed else {}
    )


def copy_call(layer: Layer) -> Call:
    """For a reshape, rearrange or gather."""
    a, size = layer.arguments, layer.inputs[0].dtype.itemsize
    if layer.operator is movement.gather:
        fields = {
            "runs": a.runs,
            "run_count": len(a.runs),
            "element_bytes": size,
            "fill": a.fill,
            "repeats": a.repeats,
            "repeat_stride": a.repeat_stride,
        }
        return plain_call(layer, "cm_gather", "cm_gather_layer", fields, _PARTS)
    sizes, strides = getattr(a, "sizes", [a.input.count]), getattr(a, "strides", [1])
    loops = [
        (count, stride * size, prod(sizes[i + 1 :]) * size)
        for i, (count, stride) in enumerate(zip(sizes, strides, strict=True))
    ]
    fields = _copy_fields(loops, size, getattr(a, "offset", 0) * size)
    return plain_call(layer, "cm_copy", "cm_copy_layer", fields, _PARTS)


def cat_call(layer: Layer, part: Value, whole: Value) -> Call:
    """Copies an input of a `cat` to `whole`: the view of the result that is that input's."""
    outer = prod(part.shape[: layer.arguments.dim])
    run = part.nbytes // outer

    def describe(strides: Strides, _: Tiling) -> Fields:
        loop = (outer, strides.get(part, run), strides.get(whole, run))
        return _copy_fields([loop], run)

    piece = Layer(movement.reshape, type(layer.arguments)(input=part), [whole], layer.module)
    return Call(
        piece, "cm_copy", "cm_copy_layer", [part, whole], describe, _PARTS, work=part.nbytes
    )
