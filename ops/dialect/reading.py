"""From a `cm::` operator's arguments to a layer."""

from dataclasses import fields
from math import prod
from typing import Any

from cortex_m.ir import OPERATORS, Layer, Operator, Quantization, Value
from cortex_m.ops.arithmetic import Scaling
from cortex_m.ops.convolution import Weights
from cortex_m.ops.dialect.schemas import SCHEMAS, Arguments
from cortex_m.ops.dialect.unpacking import unpack_weights
from cortex_m.ops.elementwise import Add, Addend
from cortex_m.ops.energy import Bands
from cortex_m.ops.geometry import Sliding
from cortex_m.ops.levels import Level
from cortex_m.ops.quantization import INTEGER_TYPES


def sliding_of(a: Arguments) -> Sliding:
    kernel, stride, dilation = (tuple(a[name]) for name in ("kernel_size", "stride", "dilation"))
    top, left, *after = a["padding"]
    bottom, right = after or [max(amount, 0) for amount in a.get("counted_padding", (0, 0))]
    return Sliding(kernel, stride, dilation, (top, left), (bottom, right))


def _fused_add(numbers: list[int]) -> Add:
    """The arguments of `cm::add`, end to end."""
    _short_form, a, b, output = (numbers[start:end] for start, end in _ADD_PARTS)
    return Add(Addend(*a), Addend(*b), Scaling(*output))


_ADD_PARTS = ((0, 4), (4, 8), (8, 12), (12, 17))


def _weighted(name: str, a: Arguments) -> dict[str, Any]:
    inputs, taps = a["input"].shape[-1], prod(a.get("kernel_size", ()))
    groups = a.get("groups", 1)
    depth = taps if name == "depthwise_conv2d" else taps * inputs // groups
    add = _fused_add(a["add"]) if a.get("add") else None
    return {"weights": unpack_weights(a, groups, depth), "add": add}


def _projection(side: str, a: Arguments) -> Weights:
    parts = ("weight", "bias", "multiplier", "shift")
    return Weights(*(a[f"{side}_{part}"].numpy() for part in parts))


def _respelled(name: str, a: Arguments) -> dict[str, Any]:
    """The attributes that are not simply the argument of the same name."""
    found: dict[str, Any] = {}
    if "output" in a:
        found["output"] = Scaling(*a["output"])
    if "kernel_size" in a:
        found["sliding"] = sliding_of(a)
    match name:
        case "conv2d" | "depthwise_conv2d" | "linear":
            found |= _weighted(name, a)
        case "add":
            found |= {"a": Addend(*a["a_addend"]), "b": Addend(*a["b_addend"])}
        case "avg_pool2d":
            found["counts_padding"] = min(a["counted_padding"]) >= 0
        case "lstm" | "gru":
            found |= {f"from_{side}": _projection(side, a) for side in ("input", "hidden")}
            found["reverse"] = bool(a["reverse"])
        case "sum_of_squares":
            found["bands"] = Bands(*(a[field.name] for field in fields(Bands)))
            numbers: list[Any] = [*a["level"], INTEGER_TYPES[a["bits"]]]
            found["level"] = Level(a["offsets"], *numbers)
        case "requantize":
            found["dtype"] = INTEGER_TYPES[a["bits"]]
        case "quantize":
            found["to"] = Quantization(a["scale"], a["zero_point"], INTEGER_TYPES[a["bits"]])
        case "dequantize":
            found["given"] = Quantization(a["scale"], a["zero_point"], a["input"].dtype)
    return found


def _operator(name: str, a: Arguments) -> Operator:
    kind: Any = OPERATORS[name]
    given = {key: tuple(item) if isinstance(item, list) else item for key, item in a.items()}
    given |= _respelled(name, a)
    return kind(**{field.name: given[field.name] for field in fields(kind) if field.name in given})


def activations_of(name: str, a: Arguments) -> list[Any]:
    """In the order of a layer's operands."""
    return list(a["inputs"]) if name == "cat" else [a[key] for key in SCHEMAS[name].activations]


def read_layer(name: str, a: Arguments) -> Layer:
    """Activations in `a` are Values, and weights and tables are tensors."""
    operands: list[Value | None] = activations_of(name, a)
    return Layer.of(_operator(name, a), *operands)
