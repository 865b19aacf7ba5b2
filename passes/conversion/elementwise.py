"""Element-wise operators."""

import math
from collections.abc import Callable
from dataclasses import replace
from itertools import groupby
from types import SimpleNamespace
from typing import Any

import torch
from torch.fx import Node, map_arg

from cortex_m.ops import aten, elementwise
from cortex_m.ops.arithmetic import Quantization
from cortex_m.ops.program import Value
from cortex_m.passes.conversion.builder import EVERY_INT8, Builder, scaling
from cortex_m.passes.conversion.registry import converter
from cortex_m.passes.conversion.values import Constant, Mapped, NotConvertible, Pending, Stored
from cortex_m.passes.conversion.weights import constant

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
    if source.quantization.dtype != torch.int8 or source.shape != aten.shape_of(node):
        return None
    if any(x.value.unique().numel() > 1 for x in inputs if isinstance(x, Constant)):
        return None

    def values(arg: Node) -> torch.Tensor:
        x = known[arg]
        if isinstance(x, Constant):
            return x.value.flatten()[0]
        return x.values if isinstance(x, Mapped) else x.quantization.dequantize(EVERY_INT8)

    args, kwargs = map_arg((node.args, node.kwargs), values)
    if name in ("_to_copy", "_to_dim_order_copy"):
        return Mapped(source, args[0].to(node.meta["val"].dtype))
    return Mapped(source, aten.aten_operator(node)(*args, **kwargs))  # type: ignore[misc]


@converter(
    "pointwise",
    written_as="`Sigmoid`, `Tanh`, `SiLU`, `GELU`, `Hardswish`, `LeakyReLU`, `ELU`, `exp`, "
    "arithmetic with scalars, and any other function of one tensor",
    runs_as="`lookup`",
    notes="A whole chain becomes one table of 256 bytes.",
)
def _pointwise(builder: Builder, node: Node, a: SimpleNamespace) -> None:
    raise NotConvertible("it must be a function of one int8 tensor and of scalars")


@converter(
    "relu",
    "hardtanh",
    "clamp",
    written_as="`ReLU`, `ReLU6`, `Hardtanh`, `clamp`",
    runs_as="nothing, or `lookup`",
    notes="Folds into the layer before it, if that has no other reader.",
)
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


def _broadcast(
    builder: Builder, a: Stored, b: Stored, emit: Callable[[Value, Value], Value], to: Quantization
) -> Stored:
    """Lays out two operands alike for `emit`. Only `b` can stay smaller than the result."""
    shape = torch.broadcast_shapes(a.shape, b.shape)
    a = a.with_index(a.index.expand(shape))
    b = b.with_index(b.index.reshape((1,) * (len(shape) - len(b.shape)) + b.shape))
    if a.source.shape == b.source.shape and a.source.count == a.index.numel():
        if b.shape == a.shape and torch.equal(a.index, b.index) and a.index.min() >= 0:
            return Stored(emit(a.source, b.source), a.index, to)

    order = (b if a.source.data is not None and b.shape == a.shape else a).natural_order()
    repeated = [(axis, b.shape[axis] == 1) for axis in order if shape[axis] > 1]
    runs = [
        (repeats, math.prod(shape[axis] for axis, _ in axes))
        for repeats, axes in groupby(repeated, key=lambda pair: pair[1])
    ]
    if 1 < len(runs) <= 3 and not runs[-1][0]:
        runs = [(False, 1)] * (3 - len(runs)) + runs
        result = emit(
            builder.place(a, order, [size for _, size in runs]),
            builder.place(b, order, [1 if repeats else size for repeats, size in runs]),
        )
        return Stored.of(builder.reshape(result, [shape[axis] for axis in order]), to, order)
    b = b.with_index(b.index.expand(shape))
    return Stored.of(emit(builder.place(a, order), builder.place(b, order)), to, order)


def _as_constant(x: Any) -> Any:
    return Constant(torch.tensor(float(x))) if isinstance(x, int | float) else x


def _larger_first(x: Stored, y: Stored) -> tuple[Stored, Stored]:
    return (y, x) if y.index.numel() > x.index.numel() else (x, y)


@converter(
    "add",
    "sub",
    written_as="`+`, `-`",
    runs_as="`add`",
    notes="Broadcasts. Fuses into the convolution or linear layer before it.",
)
def _add(builder: Builder, node: Node, a: SimpleNamespace) -> Pending:
    x, y = (builder.operand(_as_constant(operand)) for operand in (a.self, a.other))
    gain = -a.alpha if aten.name_of(node) == "sub" else a.alpha
    y = replace(y, quantization=replace(y.quantization, scale=y.quantization.scale * gain))
    return added(builder, x, y)


def _fastest_add(
    builder: Builder, a: Quantization, b: Quantization, to: Quantization, clamp: tuple[int, int]
) -> tuple[Quantization, dict[str, list[int]]]:
    """About one add in 200 rounds a near tie in a way that the short form cannot, and so takes
    several times as long. A slightly larger output scale has other ties."""
    parameters = elementwise.add_parameters(a, b, to, clamp)
    is_free = builder.nudge_scales and to not in builder.nudged.values()
    if any(parameters["short_form"]) or not is_free or clamp != to.limits:
        return to, parameters
    for factor in _NUDGES:
        nudged = replace(to, scale=float(torch.tensor(to.scale * factor)))
        if any((faster := elementwise.add_parameters(a, b, nudged, clamp))["short_form"]):
            builder.nudged[to] = nudged
            return nudged, faster
    return to, parameters


def added(builder: Builder, x: Stored, y: Stored) -> Pending:
    (x, y), module = _larger_first(x, y), builder.module

    def build(to: Quantization, clamp: tuple[int, int]) -> Stored:
        builder.module = module
        to, parameters = _fastest_add(builder, x.quantization, y.quantization, to, clamp)
        return _broadcast(
            builder, x, y, lambda a, b: builder.emit(elementwise.add, a=a, b=b, **parameters), to
        )

    return Pending(build)


@converter("mul", written_as="`*`, `/` by a constant, `GLU`", runs_as="`mul`", notes="Broadcasts.")
def _mul(builder: Builder, node: Node, a: SimpleNamespace) -> Pending:
    x, y = _larger_first(*(builder.operand(_as_constant(operand)) for operand in (a.self, a.other)))
    module = builder.module

    def build(to: Quantization, clamp: tuple[int, int]) -> Stored:
        builder.module = module
        parameters = {
            "a_zero_point": x.quantization.zero_point,
            "b_zero_point": y.quantization.zero_point,
            "output": scaling(x.quantization.scale * y.quantization.scale, to, clamp),
        }
        return _broadcast(
            builder, x, y, lambda a, b: builder.emit(elementwise.mul, a=a, b=b, **parameters), to
        )

    return Pending(build)


@converter(
    "minimum",
    "maximum",
    written_as="`torch.minimum`, `torch.maximum`",
    runs_as="`minimum`, `maximum`",
    notes="Broadcasts.",
)
def _extreme(builder: Builder, node: Node, a: SimpleNamespace) -> Pending:
    op = getattr(elementwise, aten.name_of(node))
    operands = [x if isinstance(x, Constant) else builder.operand(x) for x in (a.self, a.other)]

    def build(to: Quantization, clamp: tuple[int, int]) -> Stored:
        x, y = _larger_first(*(builder.requantize(operand, to) for operand in operands))
        return builder.clamp(
            _broadcast(builder, x, y, lambda a, b: builder.emit(op, a=a, b=b), to), clamp
        )

    return Pending(build)


@converter("float_prelu", written_as="`PReLU`", runs_as="`prelu`")
def _prelu(builder: Builder, node: Node, a: SimpleNamespace) -> Pending:
    x, slopes = builder.operand(a.input), constant(a.weight, "slope").value.double()
    channels = min(1, len(x.shape) - 1)
    order = (*(axis for axis in x.natural_order() if axis != channels), channels)
    slopes = slopes.expand(x.shape[channels])

    def build(to: Quantization, clamp: tuple[int, int]) -> Stored:
        # A slope above 256 saturates every output but zero's, and must leave room for the input.
        gain = x.quantization.scale / to.scale
        gains = torch.cat([slopes * gain, torch.tensor([gain])]).clamp(-256, 256)
        shift = min(30, 22 - math.frexp(float(gains.abs().max()))[1])
        fixed = (gains * 2**shift).round().to(torch.int32)
        result = builder.emit(
            elementwise.prelu,
            input=builder.place(x, order),
            slopes=fixed[:-1].clone(),
            positive_slope=int(fixed[-1]),
            shift=shift,
            input_zero_point=x.quantization.zero_point,
            output_zero_point=to.zero_point,
        )
        return builder.clamp(Stored.of(result, to, order), clamp)

    return Pending(build)
