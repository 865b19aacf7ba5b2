"""Functions of each element, and casts."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from cortex_m.frontends.onnx.reading import torch_type
from cortex_m.frontends.onnx.registry import converter, number, require_constant
from cortex_m.frontends.recording import is_constant
from cortex_m.frontends.values import NotConvertible

for _name in (
    "Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Erf Exp Floor IsNaN Log Neg Reciprocal "
    "Relu Round Sigmoid Sign Sin Sinh Sqrt Tan Tanh"
).split():
    converter(_name)(getattr(torch, _name.lower()))

_AS_IN_TORCH: dict[str, Callable[..., Tensor]] = {
    "Celu": lambda x, alpha=1.0: F.celu(x, alpha),
    "Elu": lambda x, alpha=1.0: F.elu(x, alpha),
    "Gelu": lambda x, approximate="none": F.gelu(x, approximate=approximate),
    "HardSigmoid": lambda x, alpha=0.2, beta=0.5: (x * alpha + beta).clamp(0, 1),
    "HardSwish": F.hardswish,
    "LeakyRelu": lambda x, alpha=0.01: F.leaky_relu(x, alpha),
    "Mish": F.mish,
    "Selu": lambda x, alpha=1.6732631922, gamma=1.0507010221: F.elu(x, alpha) * gamma,
    "Shrink": lambda x, bias=0.0, lambd=0.5: torch.where(x.abs() > lambd, x - bias * x.sign(), 0),
    "Softplus": F.softplus,
    "Softsign": F.softsign,
    "Swish": lambda x, alpha=1.0: x * (x * alpha).sigmoid(),
    "ThresholdedRelu": lambda x, alpha=1.0: F.threshold(x, alpha, 0.0),
    "Not": torch.logical_not,
    "And": torch.logical_and,
    "Or": torch.logical_or,
    "Xor": torch.logical_xor,
    "Sum": lambda *terms: reduce(torch.add, terms),
    "Mean": lambda *terms: reduce(torch.add, terms) / len(terms),
}
for _name, _function in _AS_IN_TORCH.items():
    converter(_name)(_function)


def _operand(x: Tensor, beside: Tensor) -> Any:
    """A number, if that is all that it is to a float tensor which depends on the input."""
    if not is_constant(x) or is_constant(beside) or not (beside.is_floating_point() and x.numel()):
        return x
    is_uniform = (
        x.min() == x.max() and torch.broadcast_shapes(x.shape, beside.shape) == beside.shape
    )
    return x.max().item() if is_uniform else x


def _binary(name: str, function: Callable[..., Tensor]) -> None:
    converter(name)(lambda a, b: function(a, _operand(b, a)))


_binary("Add", torch.add)
_binary("Sub", torch.sub)
_binary("Mul", torch.mul)
_binary("Equal", torch.eq)
_binary("Greater", torch.gt)
_binary("GreaterOrEqual", torch.ge)
_binary("Less", torch.lt)
_binary("LessOrEqual", torch.le)
_binary("Div", lambda a, b: a / b if a.is_floating_point() else a.div(b, rounding_mode="trunc"))


def _of_one_tensor(a: Tensor, b: Tensor) -> None:
    """Said now, so that it is listed with whatever else the file cannot do."""
    varying = [x for x in (a, b) if not is_constant(x) or x.unique().numel() > 1]
    if len(varying) > 1 and not all(map(is_constant, varying)):
        raise NotConvertible("one of its operands must be a single constant number")


@converter("Pow")
def _power(a: Tensor, b: Tensor) -> Tensor:
    _of_one_tensor(a, b)
    return torch.pow(a, _operand(b, a)).to(a.dtype)


@converter("Mod")
def _remainder(a: Tensor, b: Tensor, fmod: int = 0) -> Tensor:
    _of_one_tensor(a, b)
    return (torch.fmod if fmod else torch.remainder)(a, _operand(b, a))


def _extreme(name: str, function: Callable[..., Tensor], limit: str) -> None:
    def of_two(a: Tensor, b: Tensor) -> Tensor:
        a, b = (b, a) if is_constant(a) else (a, b)
        bound = _operand(b, a)
        return function(a, b) if bound is b else a.clamp(**{limit: bound})

    converter(name)(lambda *operands: reduce(of_two, operands))


_extreme("Max", torch.maximum, "min")
_extreme("Min", torch.minimum, "max")


@converter("Clip")
def _clip(x: Tensor, min: Any = None, max: Any = None) -> Tensor:  # noqa: A002 - ONNX's names
    if min is None and max is None:
        return x
    if is_constant(min) and is_constant(max):
        return x.clamp(number(min), number(max))
    return x.clamp(min, max)


@converter("Where")
def _where(condition: Tensor, a: Tensor, b: Tensor) -> Tensor:
    if is_constant(condition) and (condition.all() or not condition.any()):
        shape = torch.broadcast_shapes(condition.shape, a.shape, b.shape)
        return (a if condition.all() else b).expand(shape)
    return torch.where(condition, a, b)


@converter("PRelu")
def _prelu(x: Tensor, slope: Tensor) -> Tensor:
    require_constant("slope", slope)
    slope = slope.reshape((1,) * (x.dim() - slope.dim()) + tuple(slope.shape))
    varying = [axis for axis, size in enumerate(slope.shape) if size > 1]
    if not varying:
        return F.leaky_relu(x, slope.item())
    if varying == [1]:
        return F.prelu(x, slope.flatten())
    last = list(range(-len(varying), 0))
    moved = x.movedim(varying, last)
    rows = F.prelu(moved.reshape(-1, slope.numel()), slope.flatten())
    return rows.reshape(moved.shape).movedim(last, varying)


def _as_type(x: Tensor, dtype: torch.dtype) -> Tensor:
    are_indices = {x.dtype, dtype} <= {torch.int32, torch.int64}
    return x if are_indices and not is_constant(x) else x.to(dtype)


@converter("Cast")
def _cast(x: Tensor, to: int, saturate: int = 1, round_mode: str = "up") -> Tensor:
    return _as_type(x, torch_type(to))


@converter("CastLike")
def _cast_like(x: Tensor, like: Tensor, saturate: int = 1, round_mode: str = "up") -> Tensor:
    return _as_type(x, like.dtype)


@converter("Dropout")
def _dropout(
    x: Tensor, ratio: Any = None, training: Tensor | None = None, seed: int = 0
) -> tuple[Tensor, Tensor]:
    if training is not None and training.item():
        raise NotConvertible("it is in training mode; export the model for inference")
    return x, torch.ones((), dtype=torch.bool).expand(x.shape)
