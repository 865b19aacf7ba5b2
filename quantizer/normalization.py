"""Normalisation by a tensor's own statistics, as `layer_norm` wherever it is one."""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.fx import GraphModule, Node, map_arg

from cortex_m.ops import aten
from cortex_m.quantizer import roles
from cortex_m.quantizer.editing import activations_of, evaluate, is_constant, replace
from cortex_m.quantizer.spellings import Replacement, rule
from cortex_m.quantizer.sums import power_of, scalar


def _in_groups(
    x: Tensor, groups: int, weight: Tensor | None, bias: Tensor | None, eps: float
) -> Tensor:
    grouped = x.unflatten(1, (groups, -1))
    y = F.layer_norm(grouped, grouped.shape[2:], eps=eps).flatten(1, 2)
    along_channels = (-1, *[1] * (x.dim() - 2))
    y = y if weight is None else y * weight.reshape(along_channels)
    return y if bias is None else y + bias.reshape(along_channels)


@rule("group_norm")
def _group_norm(node: Node) -> Replacement:
    return lambda *arguments: _in_groups(*arguments[:5])


@rule("native_group_norm")
def _decomposed_group_norm(node: Node) -> Replacement | None:
    a = aten.arguments_of(node)
    if not roles.first_result_only(node):
        return None
    return lambda x, weight, bias, *_: [_in_groups(x, a["group"], weight, bias, a["eps"])] * 3


@rule("instance_norm")
def _instance_norm(node: Node) -> Replacement:
    a = aten.arguments_of(node)
    if a["use_input_stats"]:
        return lambda x, weight, bias, *_: _in_groups(x, x.shape[1], weight, bias, a["eps"])
    return lambda *given: torch.ops.aten.batch_norm(*given[:5], False, 0.0, a["eps"], False)


@rule("rms_norm")
def _rms_norm(node: Node) -> Replacement:
    def normalise(x: Tensor, shape: list[int], weight: Tensor | None, eps: float | None) -> Tensor:
        mean_square = x.square().mean(list(range(-len(shape), 0)), True)
        y = x * (mean_square + (torch.finfo(x.dtype).eps if eps is None else eps)).rsqrt()
        return y if weight is None else y * weight

    return normalise


@rule("cosine_similarity")
def _cosine_similarity(node: Node) -> Replacement:
    def similarity(a: Tensor, b: Tensor, dim: int, eps: float) -> Tensor:
        shape = torch.broadcast_shapes(a.shape, b.shape)

        def unit(x: Tensor) -> Tensor:
            """Before it is repeated, if it is compared with several."""
            x = x[(None,) * (len(shape) - x.dim())] if x.dim() < len(shape) else x
            return F.normalize(x if x.shape[dim] == shape[dim] else x.expand(shape), 2, dim, eps)

        return (unit(a) * unit(b)).sum(dim)

    return similarity


def _reduced_axes(node: Any, *names: str) -> list[int] | None:
    """Of a reduction with one of these names that keeps its axes."""
    if not isinstance(node, Node) or aten.name_of(node) not in names:
        return None
    a, rank = aten.arguments_of(node), len(aten.shape_of(node))
    return sorted(axis % rank for axis in a.get("dim") or range(rank)) if a.get("keepdim") else None


def _centring(node: Node) -> tuple[Node, list[int]] | None:
    """The tensor and the axes, if `node` is that tensor less its mean."""
    if aten.name_of(node) != "sub" or aten.arguments_of(node)["alpha"] != 1:
        return None
    x, mean = node.args[:2]
    axes = _reduced_axes(mean, "mean")
    return (x, axes) if axes and mean.args[0] is x else None


def _steps_from_reduction(node: Node) -> tuple[Node, list[Node]]:
    """What `node` is a function of, with scalars alone, and the steps of that function."""
    steps: list[Node] = []
    while aten.is_pointwise(node) and len(sources := activations_of(node)) == 1:
        if any(scalar(x) is None for x in node.all_input_nodes if is_constant(x)):
            break
        steps.insert(0, node)
        node = sources[0]
    return node, steps


def _gain_and_epsilon(steps: list[Node], count: int, divides: bool) -> tuple[float, float] | None:
    """If the steps multiply by `gain / sqrt(variance + epsilon)`, however they are spelled.

    They start from `count` times the variance.
    """
    variances = torch.tensor([0, 1, 1e-9, 1e-6, 1e-3, 1e3, 1e6], dtype=torch.float64)
    y = variances * count
    for step in steps:
        values = {
            x: evaluate(x).flatten()[0] if is_constant(x) else y for x in step.all_input_nodes
        }
        args, kwargs = map_arg((step.args, step.kwargs), values.__getitem__)
        y = step.target(*args, **kwargs).double()
    factors = 1 / y if divides else y
    at_zero, at_one = (factors[:2] ** -2).tolist()
    if not (at_one > at_zero and math.isfinite(at_one)):
        return None
    gain, epsilon = (at_one - at_zero) ** -0.5, at_zero / (at_one - at_zero)
    fits = torch.allclose(factors, gain * (variances + epsilon).rsqrt(), rtol=1e-6, atol=0)
    return (gain, epsilon) if fits else None


def _fuse(node: Node, centred: Any, spread: Any) -> bool:
    if is_constant(centred) or is_constant(spread) or not (found := _centring(centred)):
        return False
    (source, axes), (total, steps) = found, _steps_from_reduction(spread)
    if _reduced_axes(total, "mean", "sum") != axes or aten.shape_of(node) != aten.shape_of(source):
        return False
    squares, sizes = total.args[0], [aten.shape_of(source)[axis] for axis in axes]
    if power_of(squares) != 2 or _centring(squares.args[0]) != found:
        return False
    count = math.prod(sizes) if aten.name_of(total) == "sum" else 1
    if not (fitted := _gain_and_epsilon(steps, count, aten.name_of(node) == "div")):
        return False
    gain, epsilon = fitted

    def normalise(x: Tensor) -> Tensor:
        order = [*(axis for axis in range(x.dim()) if axis not in axes), *axes]
        back, is_last = [order.index(axis) for axis in range(x.dim())], order == sorted(order)
        y = F.layer_norm(x if is_last else x.permute(order), sizes, eps=max(epsilon, 1e-30)) * gain
        return y if is_last else y.permute(back)

    replace(node, normalise, [source])
    return True


def fuse_layer_norms(model: GraphModule) -> None:
    """Those that are written out, as ONNX before opset 17 has them."""
    for node in roles.computed_nodes(model.graph):
        name = aten.name_of(node)
        if name in ("div", "mul") and not node.kwargs.get("rounding_mode"):
            first, second = node.args[:2]
            if not _fuse(node, first, second) and name == "mul":
                _fuse(node, second, first)
