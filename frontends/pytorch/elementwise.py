"""Element-wise operators."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from types import SimpleNamespace
from typing import Any

import torch
from torch.fx import Node, map_arg

from cortex_m.frontends.broadcasting import broadcast_in_order
from cortex_m.frontends.builder import Builder, is_wide
from cortex_m.frontends.pytorch.registry import converter
from cortex_m.frontends.tables import every_value
from cortex_m.frontends.values import Constant, Mapped, NotConvertible, Pending, Stored
from cortex_m.frontends.weights import constant
from cortex_m.ir import Operator, Quantization
from cortex_m.kernels.short_add import find_short_form
from cortex_m.ops import aten
from cortex_m.ops.affine import WideAdd, WidePRelu, raised_scale
from cortex_m.ops.arithmetic import Clamp, Scaling
from cortex_m.ops.elementwise import Add, Maximum, Minimum, Mul, PRelu

_NUDGES = (1.00001, 1.00002, 1.00003)


def as_function(node: Node, known: dict[Node, Any]) -> Mapped | Stored | None:
    """A pointwise node as a function of one tensor, if that and scalars are all it reads."""
    name, inputs = aten.name_of(node), [known[arg] for arg in node.all_input_nodes]
    same_type = node.meta["val"].dtype == node.all_input_nodes[0].meta["val"].dtype
    if name in ("_to_copy", "_to_dim_order_copy") and same_type:
        return inputs[0]
    tensors = [x.of if isinstance(x, Mapped) else x for x in inputs if not isinstance(x, Constant)]
    source = tensors[0]
    if not isinstance(source, Stored) or any(x is not source for x in tensors):
        return None
    if source.shape != aten.shape_of(node):
        return None
    if any(x.value.unique().numel() > 1 for x in inputs if isinstance(x, Constant)):
        return None

    def values(arg: Node) -> torch.Tensor:
        x = known[arg]
        if isinstance(x, Constant):
            found = x.value.flatten()[0]
        else:
            found = x.values if isinstance(x, Mapped) else every_value(x.quantization)
            found = found.to(arg.meta["val"].dtype) if x is source and x.is_index else found
        in_doubles = is_wide(source.quantization) and found.is_floating_point()
        return found.double() if in_doubles else found

    args, kwargs = map_arg((node.args, node.kwargs), values)
    if name in ("_to_copy", "_to_dim_order_copy"):
        return Mapped(source, args[0].to(node.meta["val"].dtype))
    return Mapped(source, aten.aten_operator(node)(*args, **kwargs))  # type: ignore[misc]


@converter("pointwise")
def _pointwise(builder: Builder, node: Node, a: SimpleNamespace) -> None:
    raise NotConvertible("it must be a function of one quantised tensor and of scalars")


@converter("relu", "hardtanh", "clamp")
def _clamp(builder: Builder, node: Node, a: SimpleNamespace) -> Pending:
    given = vars(a)
    low = given.get("min_val", given.get("min", 0.0))
    high = given.get("max_val", given.get("max"))
    if not isinstance(a.self, Pending) or not all(
        isinstance(x, int | float | None) for x in (low, high)
    ):
        raise NotConvertible("its limits must be scalars; use torch.minimum and torch.maximum")
    low, high = -math.inf if low is None else low, math.inf if high is None else high
    earlier = (min(max(limit, low), high) for limit in (a.self.low, a.self.high))
    return Pending(a.self.build, *earlier)


def broadcast(builder: Builder, op: Operator, a: Stored, b: Stored, to: Quantization) -> Stored:
    """Lays out two operands alike for `op`. Only `b` can stay smaller than the result."""
    emit = partial(builder.emit, op, to=to)
    shape = torch.broadcast_shapes(a.shape, b.shape)
    a = a.with_index(a.index.expand(shape))
    b = b.with_index(b.index.reshape((1,) * (len(shape) - len(b.shape)) + b.shape))
    if a.source.shape == b.source.shape and a.source.count == a.index.numel():
        if b.shape == a.shape and torch.equal(a.index, b.index) and a.index.min() >= 0:
            return Stored(emit(builder.source_of(a), builder.source_of(b)), a.index, to)

    order = (b if a.source.data is not None and b.shape == a.shape else a).natural_order()
    return broadcast_in_order(builder, op, a, b, to, order)


def _as_constant(x: Any) -> Any:
    return Constant(torch.tensor(float(x))) if isinstance(x, int | float) else x


def _larger_first(x: Stored, y: Stored) -> tuple[Stored, Stored]:
    return (y, x) if y.index.numel() > x.index.numel() else (x, y)


def _of_operands(
    builder: Builder, a: SimpleNamespace, combine: Callable[[Stored, Stored], Pending]
) -> Pending:
    """A constant operand is int16 if the other one is, or the result."""
    given, module = [_as_constant(operand) for operand in (a.self, a.other)], builder.module
    narrow = [builder.operand(x) for x in given]

    def build(to: Quantization, clamp: Clamp) -> Stored:
        builder.module, operands = module, narrow
        if is_wide(to, *(x.quantization for x in narrow)):
            operands = [builder.operand(x, torch.int16) for x in given]
        return combine(*operands).build(to, clamp)

    return Pending(build)


@converter("add", "sub", to=Add)
def _add(builder: Builder, node: Node, a: SimpleNamespace) -> Pending:
    gain = -a.alpha if aten.name_of(node) == "sub" else a.alpha
    return _of_operands(builder, a, partial(added, builder, gain=gain))


def _fastest_add(
    builder: Builder, a: Quantization, b: Quantization, to: Quantization, clamp: Clamp
) -> Quantization:
    """The output's scale. About one add in 200 rounds a near tie in a way that the short form
    cannot, and so takes several times as long. A slightly larger scale has other ties."""
    is_free = builder.nudge_scales and to not in builder.nudged.values()
    if not is_free or clamp != to.limits or find_short_form(Add.between(a, b, to, clamp)):
        return to
    for factor in _NUDGES:
        nudged = replace(to, scale=float(torch.tensor(to.scale * factor)))
        if find_short_form(Add.between(a, b, nudged, clamp)):
            builder.nudged[to] = nudged
            return nudged
    return to


def added(builder: Builder, x: Stored, y: Stored, gain: float = 1) -> Pending:
    """x + gain * y"""
    scales = x.quantization, replace(y.quantization, scale=y.quantization.scale * gain)
    (first, second), module = _larger_first(x, y), builder.module
    a, b = scales if first is x else scales[::-1]

    def build_wide(to: Quantization, clamp: Clamp) -> Stored:
        return broadcast(builder, WideAdd.between(a, b, to, clamp), first, second, to)

    def build(to: Quantization, clamp: Clamp) -> Stored:
        builder.module = module
        if is_wide(a, b, to):
            largest_step = max(abs(raised_scale(a)), abs(raised_scale(b)))
            return builder.within_reach(build_wide, largest_step, to, clamp)
        to = _fastest_add(builder, a, b, to, clamp)
        return broadcast(builder, Add.between(a, b, to, clamp), first, second, to)

    return Pending(build)


@converter("mul", to=Mul)
def _mul(builder: Builder, node: Node, a: SimpleNamespace) -> Pending:
    return _of_operands(builder, a, partial(_multiplied, builder))


def _multiplied(builder: Builder, x: Stored, y: Stored) -> Pending:
    x, y = _larger_first(x, y)

    def build(to: Quantization, clamp: Clamp) -> Stored:
        given = x.quantization, y.quantization
        output = Scaling.to(to, given[0].scale * given[1].scale, clamp)
        mul = Mul(given[0].zero_point, given[1].zero_point, output, to.dtype)
        return broadcast(builder, mul, x, y, to)

    return Pending(build)


@converter("minimum", "maximum", to=Minimum)
def _extreme(builder: Builder, node: Node, a: SimpleNamespace) -> Pending:
    op = Minimum() if aten.name_of(node) == "minimum" else Maximum()
    operands = [x if isinstance(x, Constant) else builder.operand(x) for x in (a.self, a.other)]

    def build(to: Quantization, clamp: Clamp) -> Stored:
        x, y = _larger_first(*(builder.requantize(operand, to) for operand in operands))
        return builder.clamp(broadcast(builder, op, x, y, to), clamp)

    return Pending(build)


@converter("float_prelu", to=PRelu)
def _prelu(builder: Builder, node: Node, a: SimpleNamespace) -> Pending:
    x, slopes = builder.operand(a.input), constant(a.weight, "slope").value.double()
    channels = min(1, len(x.shape) - 1)
    order = (*(axis for axis in x.natural_order() if axis != channels), channels)
    slopes = slopes.expand(x.shape[channels])

    def build_wide(to: Quantization, clamp: Clamp) -> Stored:
        prelu = WidePRelu.between(x.quantization, slopes, to, clamp)
        return Stored.of(builder.emit(prelu, builder.place(x, order), to=to), order)

    def build(to: Quantization, clamp: Clamp) -> Stored:
        if is_wide(x.quantization, to):
            largest_step = WidePRelu.largest_step(x.quantization, slopes)
            return builder.within_reach(build_wide, largest_step, to, clamp)
        # A slope above 256 saturates every output but zero's, and must leave room for the input.
        gain = x.quantization.scale / to.scale
        gains = torch.cat([slopes * gain, torch.tensor([gain])]).clamp(-256, 256)
        shift = min(30, 22 - math.frexp(float(gains.abs().max()))[1])
        fixed = (gains * 2**shift).round().to(torch.int32)
        zero_points = x.quantization.zero_point, to.zero_point
        prelu = PRelu(fixed[:-1].clone(), int(fixed[-1]), shift, *zero_points)
        result = builder.emit(prelu, builder.place(x, order), to=to)
        return builder.clamp(Stored.of(result, order), clamp)

    return Pending(build)
