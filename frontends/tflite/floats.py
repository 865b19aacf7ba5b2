"""Each operator in float, as calls of torch. They also fold a file's constants."""

import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from cortex_m.frontends.recording import is_constant
from cortex_m.frontends.tflite import geometry, movement
from cortex_m.frontends.tflite.reading import Operand, Operation, bounded, expect
from cortex_m.frontends.values import NotConvertible
from cortex_m.ops.geometry import Sliding

# Each takes the operation, and its operands in order.
CONVERTERS: dict[str, Callable[..., Any]] = {}
POSITION_TYPES = (torch.int32, torch.int64)
# The attribute by which an NHWC tensor knows the same tensor in NCHW. A chain of layers and
# functions then has no permutation within it, and the quantiser's rewrites see through it.
_TWIN = "cm_channels_first"


def converts(*kinds: str) -> Callable[[Any], Any]:
    def register(converter: Any) -> Any:
        CONVERTERS.update(dict.fromkeys(kinds, converter))
        return converter

    return register


def real(operand: Operand, data: Tensor) -> Tensor:
    """A constant's values. Plain integers stay as they are."""
    if not operand.is_quantised:
        return data.float() if data.is_floating_point() else data
    scales, zero_points = torch.from_numpy(operand.scales), torch.from_numpy(operand.zero_points)
    if len(scales) == 1:
        return (data.float() - zero_points[0]) * scales[0]
    axis = operand.scale_axis if data.dim() > 1 else 0
    along = [-1 if i == axis else 1 for i in range(data.dim())]
    expect(data.shape[axis] == len(scales), f"tensor {operand.name!r} has too few or many scales")
    return (data.float() - zero_points.reshape(along)) * scales.reshape(along)


def _channels_first(x: Tensor) -> Tensor:
    if hasattr(x, _TWIN):
        return getattr(x, _TWIN)
    return x.reshape((1,) * (4 - x.dim()) + tuple(x.shape)).permute(0, 3, 1, 2)


def _channels_last(planes: Tensor) -> Tensor:
    x = planes.permute(0, 2, 3, 1)
    setattr(x, _TWIN, planes)
    return x


def pointwise(function: Callable[..., Tensor], *operands: Tensor) -> Tensor:
    geometry.broadcast_shape(*(tuple(x.shape) for x in operands))
    if any(hasattr(x, _TWIN) for x in operands) and all(x.dim() <= 4 for x in operands):
        return _channels_last(function(*(_channels_first(x) if x.dim() else x for x in operands)))
    return function(*operands)


def activated(op: Operation, x: Tensor) -> Tensor:
    low, high = geometry.fused_limits(op)
    if low is None:
        return x
    return pointwise(torch.relu if high is None else lambda y: F.hardtanh(y, low, high), x)


_OF_ONE: dict[str, Callable[[Tensor], Tensor]] = {
    "ABS": torch.abs,
    "CEIL": torch.ceil,
    "COS": torch.cos,
    "ELU": F.elu,
    "EXP": torch.exp,
    "FLOOR": torch.floor,
    "HARD_SWISH": F.hardswish,
    "LOG": torch.log,
    "LOGISTIC": torch.sigmoid,
    "NEG": torch.neg,
    "RELU": torch.relu,
    "RELU6": F.relu6,
    "RELU_0_TO_1": lambda x: F.hardtanh(x, 0.0, 1.0),
    "RELU_N1_TO_1": F.hardtanh,
    "ROUND": torch.round,
    "RSQRT": torch.rsqrt,
    "SIGN": torch.sign,
    "SIN": torch.sin,
    "SQRT": torch.sqrt,
    "SQUARE": torch.square,
    "TANH": torch.tanh,
}
# Of the operation and one tensor.
FUNCTIONS: dict[str, Callable[..., Tensor]] = {
    **{kind: lambda op, x: _OF_ONE[op.kind](x) for kind in _OF_ONE},
    "GELU": lambda op, x: F.gelu(x, approximate="tanh" if op.option("approximate", 0) else "none"),
    "LEAKY_RELU": lambda op, x: F.leaky_relu(x, op.option("alpha", 0.0)),
}


@converts(*FUNCTIONS)
def _function(op: Operation, x: Tensor) -> Tensor:
    return pointwise(lambda y: FUNCTIONS[op.kind](op, y), x)


_OF_TWO: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "ADD": torch.add,
    "DIV": lambda a, b: a / b if a.is_floating_point() else a.div(b, rounding_mode="trunc"),
    "FLOOR_DIV": lambda a, b: a.div(b, rounding_mode="floor"),
    "FLOOR_MOD": torch.remainder,
    "MAXIMUM": torch.maximum,
    "MINIMUM": torch.minimum,
    "MUL": torch.mul,
    "POW": torch.pow,
    "SQUARED_DIFFERENCE": lambda a, b: (a - b).square(),
    "SUB": torch.sub,
}


@converts(*_OF_TWO)
def _binary(op: Operation, a: Tensor, b: Tensor) -> Tensor:
    result = pointwise(_OF_TWO[op.kind], a, b)
    return activated(op, result) if op.kind in ("ADD", "SUB", "MUL", "DIV") else result


@converts("ADD_N")
def _add_n(op: Operation, *operands: Tensor) -> Tensor:
    return pointwise(lambda *parts: reduce(operator.add, parts), *operands)


@converts("PRELU")
def _prelu(op: Operation, x: Tensor, slopes: Tensor) -> Tensor:
    if x.dim() == 4 and slopes.numel() == (slopes.shape or [1])[-1]:
        return _channels_last(F.prelu(_channels_first(x), slopes.flatten()))
    return pointwise(lambda y, by: y.relu() - by * (-y).relu(), x, slopes)


@converts("QUANTIZE", "DEQUANTIZE")
def _unchanged(op: Operation, x: Tensor) -> Tensor:
    return x


@converts("CAST")
def _cast(op: Operation, x: Tensor) -> Tensor:
    assert op.output.dtype is not None
    if is_constant(x) or op.output.dtype in POSITION_TYPES:
        return x.to(op.output.dtype)
    if not op.output.dtype.is_floating_point:
        raise NotConvertible("an activation can be cast only to float, int32 or int64")
    return x.float()


@converts(*movement.MOVES)
def _move(op: Operation, *operands: Tensor) -> Any:
    settings = list(operands)
    return movement.MOVES[op.kind](op, settings.pop(movement.moved_position(op)), *settings)


@converts(*movement.PADS)
def _pad(op: Operation, x: Tensor, *settings: Tensor) -> Tensor:
    fill = float(settings[1]) if op.kind != "SPACE_TO_BATCH_ND" and op.optional(2) else 0
    return movement.PADS[op.kind](op, x, fill, *settings)


@converts(*movement.JOINS)
def _join(op: Operation, *parts: Tensor) -> Tensor:
    if op.kind == "PACK":
        return movement.joined(op, *parts)
    if all(hasattr(x, _TWIN) for x in parts):
        axis = (0, 2, 3, 1)[movement.join_axis(op, 4)]
        return activated(op, _channels_last(torch.cat(list(map(_channels_first, parts)), axis)))
    return activated(op, movement.joined(op, *parts))


def _padded(planes: Tensor, sliding: Sliding, fill: float = 0) -> Tensor:
    (top, left), (bottom, right) = sliding.before, sliding.after
    return F.pad(planes, (left, right, top, bottom), value=fill) if bottom or right else planes


@converts("CONV_2D", "DEPTHWISE_CONV_2D")
def _convolution(op: Operation, x: Tensor, weights: Tensor, bias: Tensor | None = None) -> Tensor:
    filters = weights.permute((0, 3, 1, 2) if op.kind == "CONV_2D" else (3, 0, 1, 2))
    sliding = geometry.sliding_of(op, tuple(x.shape), (filters.shape[2], filters.shape[3]))
    planes, padding = _channels_first(x), sliding.before
    if sliding.before != sliding.after:
        planes, padding = _padded(planes, sliding), (0, 0)
    groups = x.shape[3] // filters.shape[1]
    result = F.conv2d(planes, filters, bias, sliding.stride, padding, sliding.dilation, groups)
    return activated(op, _channels_last(result))


@converts("TRANSPOSE_CONV")
def _transposed(op: Operation, size: Any, weights: Tensor, x: Tensor, bias: Any = None) -> Tensor:
    shape, back = geometry.transposed_geometry(op, size, tuple(weights.shape), tuple(x.shape))
    ends = [back.before[i] + shape[1 + i] for i in (0, 1)]
    reached = [(x.shape[1 + i] - 1) * back.stride[i] + back.kernel[i] for i in (0, 1)]
    beyond = [max(end - last, 0) for end, last in zip(ends, reached, strict=True)]
    filters = weights.permute(3, 0, 1, 2)
    whole = F.conv_transpose2d(_channels_first(x), filters, bias, back.stride, 0, beyond)
    cropped = whole[:, :, back.before[0] : ends[0], back.before[1] : ends[1]]
    return activated(op, _channels_last(cropped))


@converts("FULLY_CONNECTED")
def _fully_connected(op: Operation, x: Tensor, weights: Tensor, bias: Any = None) -> Tensor:
    keeps_axes = op.option("keepNumDims", False) or len(op.output.shape) == x.dim()
    if not (keeps_axes and x.shape[-1] == weights.shape[1]):
        x = x.reshape(-1, weights.shape[1])
    return activated(op, F.linear(x, weights, bias))


@converts("BATCH_MATMUL")
def _batch_matmul(op: Operation, a: Tensor, b: Tensor) -> Tensor:
    a = a.transpose(-1, -2) if op.option("adjX", False) else a
    b = b.transpose(-1, -2) if op.option("adjY", False) else b
    bounded([*geometry.broadcast_shape(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1]])
    return torch.matmul(a, b)


@converts("MAX_POOL_2D", "AVERAGE_POOL_2D", "L2_POOL_2D")
def _pool(op: Operation, x: Tensor) -> Tensor:
    """Padding counts for nothing. Any that only the far side has is what `ceil_mode` adds."""
    sliding, planes = geometry.pool_sliding(op, tuple(x.shape)), _channels_first(x)
    tall, wide = (sliding.axis(i, x.shape[1 + i]).output for i in (0, 1))
    # With a stride of 1, `ceil_mode` adds nothing. So pad more, and drop the first result.
    extra = [int(sliding.stride[i] == 1 and sliding.before[i] < sliding.after[i]) for i in (0, 1)]
    padding = [sliding.before[i] + extra[i] for i in (0, 1)]
    window = sliding.kernel, sliding.stride, padding
    overhangs = sliding.before != sliding.after
    if op.kind == "MAX_POOL_2D":
        pooled = F.max_pool2d(planes, *window, ceil_mode=overhangs)
    else:
        given = planes.square() if op.kind == "L2_POOL_2D" else planes
        pooled = F.avg_pool2d(given, *window, ceil_mode=overhangs, count_include_pad=False)
        pooled = pooled.sqrt() if op.kind == "L2_POOL_2D" else pooled
    if pooled.shape[2:] != (tall, wide):
        pooled = pooled[:, :, extra[0] : extra[0] + tall, extra[1] : extra[1] + wide]
    return activated(op, _channels_last(pooled))


_REDUCTIONS: dict[str, Callable[..., Tensor]] = {
    "MEAN": torch.mean,
    "SUM": torch.sum,
    "REDUCE_MAX": torch.amax,
    "REDUCE_MIN": torch.amin,
    "REDUCE_PROD": lambda x, axes, keep: reduce(lambda y, a: y.prod(a, keep), axes[::-1], x),
    "ARG_MAX": lambda x, axes, keep: x.argmax(axes[0]),
    "ARG_MIN": lambda x, axes, keep: x.argmin(axes[0]),
}


@converts(*_REDUCTIONS)
def _reduction(op: Operation, x: Tensor, given: Tensor) -> Tensor:
    axes, keeps = geometry.reduced_axes(given, x.dim()), getattr(op.options, "keepDims", False)
    if axes == [1, 2] and hasattr(x, _TWIN):
        result = _REDUCTIONS[op.kind](_channels_first(x), [2, 3], keeps)
        return _channels_last(result) if keeps else result
    return _REDUCTIONS[op.kind](x, axes, keeps) if axes else x


@converts("SOFTMAX")
def _softmax(op: Operation, x: Tensor) -> Tensor:
    return (x if op.option("beta") == 1 else x * op.option("beta")).softmax(-1)


@converts("LOG_SOFTMAX")
def _log_softmax(op: Operation, x: Tensor) -> Tensor:
    return x.log_softmax(-1)


@converts("L2_NORMALIZATION")
def _l2_normalization(op: Operation, x: Tensor) -> Tensor:
    return activated(op, F.normalize(x, dim=-1, eps=1e-6))


@converts("RESIZE_BILINEAR")
def _resize_bilinear(op: Operation, x: Tensor, size: Tensor) -> Tensor:
    shape, planes = geometry.resized_shape(tuple(x.shape), size), _channels_first(x)
    corners = bool(op.option("alignCorners", False))
    if corners or op.option("halfPixelCenters", False):
        return _channels_last(F.interpolate(planes, shape[1:3], None, "bilinear", corners))
    # Output i lies at i * input / output, as it does between the corners of an image one larger.
    larger = F.pad(planes, (0, 1, 0, 1), "replicate")
    resized = F.interpolate(larger, (shape[1] + 1, shape[2] + 1), None, "bilinear", True)
    return _channels_last(resized[:, :, :-1, :-1])
