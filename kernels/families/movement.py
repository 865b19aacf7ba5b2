"""The copies that remain where a view cannot stand in for data movement."""

from dataclasses import asdict, dataclass
from math import prod

from cortex_m.ir import Layer, Value
from cortex_m.kernels.calls import Call, Fields, Record, Strides, Tiling, whole_call
from cortex_m.kernels.costs import cycles, whole_cycles
from cortex_m.kernels.registry import kernel
from cortex_m.ops.movement import Cat, Gather, Rearrange, Reshape
from cortex_m.targets import Target

_PARTS = ["common/movement.c", "copy"]


@dataclass(frozen=True, order=True)
class _Loop:
    """A `cm_loop`. Strides are in bytes."""

    count: int = 1
    input_stride: int = 0
    output_stride: int = 0


def _copy_fields(loops: list[_Loop], run: int, offset: int = 0) -> Fields:
    """Of a copy of `run` bytes within `loops`. The two longest go to the micro-kernel."""
    loops = [loop for loop in loops if loop.count > 1]
    while loops and loops[-1].input_stride == loops[-1].output_stride == run:
        run *= loops.pop().count
    *outer, planes, rows = [_Loop(), _Loop(), *sorted(loops)]
    block = {
        "planes": planes.count,
        "rows": rows.count,
        "bytes": run,
        "from_plane": planes.input_stride,
        "from_row": rows.input_stride,
        "to_plane": planes.output_stride,
        "to_row": rows.output_stride,
    }
    fields: Fields = {"input_offset": offset, "block": block}
    if listed := [asdict(loop) for loop in outer if loop.count > 1]:
        fields |= {"loops": Record("cm_loop", listed), "loop_count": len(listed)}
    return fields


@kernel(Reshape, Rearrange)
def _copy(op: Reshape | Rearrange, layer: Layer, target: Target) -> Call:
    if isinstance(op, Reshape):
        op = Rearrange(op.shape, 0, (layer.input.count,), (1,))
    width = layer.input.dtype.itemsize
    loops = [
        _Loop(count, stride * width, prod(op.sizes[i + 1 :]) * width)
        for i, (count, stride) in enumerate(zip(op.sizes, op.strides, strict=True))
    ]
    structure = Record("cm_copy_layer", _copy_fields(loops, width, op.offset * width))
    return whole_call(layer, "cm_copy", structure, _PARTS, whole_cycles(target, layer))


@kernel(Gather)
def _gather(op: Gather, layer: Layer, target: Target) -> Call:
    fields = {
        "runs": op.runs.numpy(),
        "run_count": len(op.runs),
        "element_bytes": layer.input.dtype.itemsize,
        "fill": op.fill,
        "repeats": op.repeats,
        "repeat_stride": op.repeat_stride,
    }
    structure = Record("cm_gather_layer", fields)
    return whole_call(layer, "cm_gather", structure, _PARTS, whole_cycles(target, layer))


def part_call(op: Cat, layer: Layer, part: Value, piece: Value, target: Target) -> Call:
    """Copies an input of a `cat` to `piece`: the view of the result that is that input's."""
    runs = prod(part.shape[: op.dim])
    run = part.nbytes // runs

    def describe(strides: Strides, _: Tiling) -> Fields:
        return _copy_fields([_Loop(runs, strides.get(part, run), strides.get(piece, run))], run)

    return Call(
        layer=layer,
        function="cm_copy",
        c_type="cm_copy_layer",
        arguments=[part, piece],
        describe=describe,
        parts=_PARTS,
        cycles=cycles(target, {"copy.byte": part.nbytes}),
        inputs=[part],
        outputs=[piece],
    )
