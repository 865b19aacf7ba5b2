"""The many ways to write a layer, each rewritten in the few operators that have a role.

A rule looks at a node, and returns the function to trace in its place, or None to leave it.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.fx import Node
from torch.utils._pytree import tree_map

from cortex_m.ops import aten, float_operators
from cortex_m.quantizer.editing import is_constant
from cortex_m.quantizer.roles import first_result_only

Replacement = Callable[..., Any]
Rule = Callable[[Node], Replacement | None]

RULES: dict[str, Rule] = {}
ATEN = torch.ops.aten


def rule(*names: str) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(names, function))
        return function

    return register


def _always(replacement: Replacement, *names: str) -> None:
    rule(*names)(lambda node: replacement)


_always(lambda x, *_: x, "clone", "contiguous", "detach", "alias", "lift_fresh_copy")
_always(float_operators.float_prelu, "prelu")
_always(lambda x, dim, _: ATEN.softmax.int(x, dim), "_softmax")
_always(lambda x, dim, _: ATEN.log_softmax.int(x, dim), "_log_softmax")
_always(lambda x, dim, keep: -ATEN.amax(-x, dim, keep), "amin")
_always(lambda x, dim, keep: ATEN.argmax(-x, dim, keep), "argmin")
_always(ATEN.adaptive_avg_pool2d.default, "_adaptive_avg_pool2d")
_always(lambda x, other, alpha: other - (x if alpha == 1 else x * alpha), "rsub")
_always(lambda x, end, weight: x + (end - x) * weight, "lerp")
_always(lambda x, a, b, value: x + (a * b if value == 1 else a * b * value), "addcmul")
_always(lambda x, a, b, value: x + (a / b if value == 1 else a / b * value), "addcdiv")
_always(torch.maximum, "fmax")
_always(torch.minimum, "fmin")
_always(lambda a, b: torch.maximum(a, b) + F.softplus(-(a - b).abs()), "logaddexp")
_always(lambda a, b, power: torch.linalg.vector_norm(a - b, power), "dist")


@rule("view", "_unsafe_view", "view_as", "reshape_as", "ravel")
def _view(node: Node) -> Replacement | None:
    """A view can depend on strides, which the rewrites do not keep."""
    if node.target is ATEN.view.dtype:
        return None
    return lambda x, *_: x.reshape(aten.shape_of(node))


@rule("softmax", "log_softmax")
def _softmax_of_a_scalar(node: Node) -> Replacement | None:
    softmax = getattr(torch, aten.name_of(node))
    return None if aten.shape_of(node) else lambda x, *_: softmax(x[None], 0)[0]


@rule("to", "_to_copy", "type_as")
def _cast(node: Node) -> Replacement | None:
    dtype = node.meta["val"].dtype
    if dtype == node.all_input_nodes[0].meta["val"].dtype:
        return lambda x, *_: x
    return None if aten.name_of(node) == "_to_copy" else lambda x, *_: ATEN._to_copy(x, dtype=dtype)


@rule("zeros_like", "ones_like", "full_like", "new_zeros", "new_ones", "new_full")
def _filled(node: Node) -> Replacement:
    name = aten.name_of(node)
    value = aten.arguments_of(node).get("fill_value", int("ones" in name))
    return lambda *_: torch.full(aten.shape_of(node), value, dtype=node.meta["val"].dtype)


@rule("native_layer_norm", "max_pool2d_with_indices", "_native_batch_norm_legit_no_training")
def _with_extra_results(node: Node) -> Replacement | None:
    def batch_norm(x: Tensor, *rest: Any) -> Tensor:
        return ATEN.batch_norm(x, *rest[:4], False, *rest[4:], False)

    plain: dict[str, Replacement] = {
        "native_layer_norm": ATEN.layer_norm,
        "max_pool2d_with_indices": ATEN.max_pool2d,
    }
    compute = plain.get(aten.name_of(node), batch_norm)
    return (lambda *args: [compute(*args)] * 3) if first_result_only(node) else None


@rule("convolution")
def _convolution(node: Node) -> Replacement | None:
    def spelled_out(x: Tensor, weight: Tensor, bias: Tensor, *geometry: Any) -> Tensor:
        stride, padding, dilation, transposed, extra, groups = geometry
        if transposed:
            convolve = getattr(F, f"conv_transpose{weight.dim() - 2}d")
            return convolve(x, weight, bias, stride, padding, extra, groups, dilation)
        convolve = getattr(F, f"conv{weight.dim() - 2}d")
        return convolve(x, weight, bias, stride, padding, dilation, groups)

    return spelled_out


@rule("conv1d", "conv2d")
def _named_padding(node: Node) -> Replacement | None:
    if not isinstance(aten.arguments_of(node)["padding"], str):
        return None

    def padded(x: Tensor, weight: Tensor, bias: Tensor, *geometry: Any) -> Tensor:
        stride, padding, dilation, groups = geometry
        sizes = zip(weight.shape[2:], list(dilation) * 2, strict=False)
        totals = [(size - 1) * step * (padding == "same") for size, step in sizes]
        if any(total % 2 for total in totals):
            x = F.pad(x, [amount for total in reversed(totals) for amount in (0, total % 2)])
        convolve = getattr(F, aten.name_of(node))
        return convolve(x, weight, bias, stride, [total // 2 for total in totals], dilation, groups)

    return padded


@rule("matmul", "mm")
def _product_with_weights(node: Node) -> Replacement | None:
    weight = node.args[1]
    if is_constant(weight) and len(aten.shape_of(weight)) == 2:
        return lambda x, weight: F.linear(x, weight.t())
    return None


@rule("linear")
def _unusual_linear(node: Node) -> Replacement | None:
    a = aten.arguments_of(node)
    if len(aten.shape_of(a["weight"])) == 1:
        return lambda x, weight, bias: F.linear(x, weight[None], bias).squeeze(-1)
    if a["bias"] and (len(aten.shape_of(a["bias"])) > 1 or not is_constant(a["bias"])):
        return lambda x, weight, bias: F.linear(x, weight) + bias
    return None


@rule("addmm", "addmv", "baddbmm")
def _product_plus(node: Node) -> Replacement:
    def compute(bias: Tensor, x: Tensor, y: Tensor, beta: float, alpha: float) -> Tensor:
        return (x @ y if alpha == 1 else x @ y * alpha) + (bias if beta == 1 else bias * beta)

    return compute


@rule("bilinear")
def _bilinear(node: Node) -> Replacement:
    def compute(a: Tensor, b: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        rows = F.linear(b, weight.flatten(0, 1)).unflatten(-1, weight.shape[:2])
        y = (rows @ a.unsqueeze(-1)).squeeze(-1)
        return y if bias is None else y + bias

    return compute


@rule("max_pool1d", "avg_pool1d", "adaptive_avg_pool1d", "adaptive_max_pool1d")
def _one_dimensional_pool(node: Node) -> Replacement:
    pool, names = (
        getattr(ATEN, aten.name_of(node).replace("1d", "2d")),
        list(aten.arguments_of(node)),
    )

    def on_one_row(x: Tensor, *settings: Any) -> Any:
        pairs = [
            [int(name != "padding"), *value] if isinstance(value, list) and value else value
            for name, value in zip(names[1:], settings, strict=True)
        ]
        return tree_map(lambda result: result.squeeze(-2), pool(x.unsqueeze(-2), *pairs))

    return on_one_row


@rule("adaptive_avg_pool2d")
def _global_average(node: Node) -> Replacement | None:
    """A mean has an output scale of its own, where pooling would keep its input's."""
    return (lambda x, _: x.mean((-2, -1), True)) if aten.shape_of(node)[-2:] == (1, 1) else None


@rule("max", "min")
def _extremes(node: Node) -> Replacement:
    largest = aten.name_of(node) == "max"
    values, indices = (torch.amax, torch.argmax) if largest else (torch.amin, torch.argmin)
    if "other" in aten.arguments_of(node):
        return torch.maximum if largest else torch.minimum
    if "dim" in aten.arguments_of(node):
        return lambda x, dim, keep: (values(x, dim, keep), indices(x, dim, keep))
    return lambda x: values(x, list(range(x.dim())))


@rule("clamp", "clip", "clamp_min", "clamp_max")
def _clamp(node: Node) -> Replacement | None:
    a = aten.arguments_of(node)
    if len(node.all_input_nodes) == 1:
        return (lambda x, low, high: x.clamp(low, high)) if aten.name_of(node) == "clip" else None

    def limit(x: Tensor, *limits: Tensor | None) -> Tensor:
        for name, bound in zip(list(a)[1:], limits, strict=True):
            if bound is not None:
                x = torch.maximum(x, bound) if name == "min" else torch.minimum(x, bound)
        return x

    return limit


@rule("add", "sub", "mul")
def _changes_nothing(node: Node) -> Replacement | None:
    """Exporters leave such operators behind, and each would cost a rounding."""
    x, other = node.args[:2]
    is_neutral = isinstance(other, int | float) and other == (aten.name_of(node) == "mul")
    if is_neutral and x.meta["val"].dtype == node.meta["val"].dtype:
        return lambda x, *_: x
    return None


@rule("mean", "sum")
def _reduces_nothing(node: Node) -> Replacement | None:
    given, result = node.args[0].meta["val"], node.meta["val"]
    if not all(isinstance(size, int) for size in given.shape) or given.dtype != result.dtype:
        return None
    return (lambda x, *_: x.reshape(result.shape)) if given.numel() == result.numel() else None


@rule("div", "true_divide")
def _division(node: Node) -> Replacement | None:
    divisor = node.args[1]
    if isinstance(divisor, Node) and is_constant(divisor) and not node.kwargs.get("rounding_mode"):
        return lambda x, divisor, *_: x * (1 / divisor)
    return None


def _picking(node: Node, along_one_axis: Callable[[Tensor, int], Tensor], axes: int) -> Replacement:
    """Replaces an operator that picks elements of each of the last `axes` axes independently."""
    shape = aten.shape_of(node.all_input_nodes[0])
    picks = {
        axis: along_one_axis(torch.arange(float(shape[axis]))[None, None], axis)[0, 0].long()
        for axis in range(-axes, 0)
    }

    def pick(x: Tensor, *_: Any) -> Tensor:
        for axis, indices in picks.items():
            x = x.index_select(x.dim() + axis, indices)
        return x

    return pick


@rule(*(f"{kind}{n}d" for kind in ("upsample_nearest", "_upsample_nearest_exact") for n in (1, 2)))
def _nearest(node: Node) -> Replacement:
    name, shape, a = aten.name_of(node), aten.shape_of(node), aten.arguments_of(node)
    factors = a.get("scale_factors") or [a.get("scales_h"), a.get("scales_w", a.get("scales"))]
    resize = getattr(ATEN, f"{name[:-2]}1d").default
    return _picking(node, lambda x, axis: resize(x, [shape[axis]], factors[axis]), int(name[-2]))


@rule("upsample_linear1d")
def _linear_resize(node: Node) -> Replacement:
    a = aten.arguments_of(node)
    factor = (a.get("scale_factors") or [a.get("scales")])[0]
    size, factors = (
        ([1, aten.shape_of(node)[-1]], None) if factor is None else (None, [1.0, factor])
    )
    resize = ATEN.upsample_bilinear2d.vec
    return lambda x, *_: resize(x.unsqueeze(2), size, a["align_corners"], factors).squeeze(2)


def _is_lost_in_pooling(pad: Node, amounts: list[int], value: float | None) -> bool:
    """Whether it pads with minus infinity, for windows that each hold an edge element as well."""

    def hides_it(user: Node) -> bool:
        if aten.name_of(user) not in ("max_pool1d", "max_pool2d"):
            return False
        a = aten.arguments_of(user)
        reach = (
            max(amounts) + max(a["padding"]) + a["ceil_mode"] * max(a["stride"] or a["kernel_size"])
        )
        is_spatial = len(amounts) <= 2 * int(aten.name_of(user)[-2])
        return is_spatial and max(a["dilation"]) == 1 and reach < min(a["kernel_size"])

    return (value or 0) < -1e30 and all(map(hides_it, pad.users))


@rule("pad", *(f"{kind}_pad{n}d" for kind in ("reflection", "replication") for n in (1, 2)))
def _pad(node: Node) -> Replacement:
    a, name = aten.arguments_of(node), aten.name_of(node)
    mode = a.get("mode") or ("reflect" if name.startswith("reflection") else "replicate")
    amounts = a.get("pad") or a["padding"]
    if mode == "constant" and _is_lost_in_pooling(node, amounts, a["value"]):
        mode = "replicate"
    if mode == "constant":
        return lambda x, *_: ATEN.constant_pad_nd(x, amounts, a["value"] or 0.0)
    return _picking(
        node, lambda x, axis: F.pad(x, amounts[-2 * axis - 2 : -2 * axis], mode), len(amounts) // 2
    )


@rule("scaled_dot_product_attention")
def _attention(node: Node) -> Replacement:
    def attend(
        query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, *rest: Any
    ) -> Tensor:
        dropout, causal, scale, grouped = rest
        if grouped:
            key, value = (
                t.repeat_interleave(query.size(-3) // t.size(-3), -3) for t in (key, value)
            )
        scale = 1 / math.sqrt(query.size(-1)) if scale is None else scale
        logits = query @ key.transpose(-2, -1) * scale
        if causal:
            mask = torch.ones(logits.shape[-2:], dtype=torch.bool).tril()
        if mask is not None and mask.dtype == torch.bool:
            logits = logits.masked_fill(~mask, -math.inf)
        elif mask is not None:
            logits = logits + mask
        weights = logits.softmax(-1)
        return (F.dropout(weights, dropout) if dropout else weights) @ value

    return attend


def _simple_rnn(
    squash: Callable[[Tensor], Tensor], x: Tensor, hidden: Tensor, *rest: Any
) -> tuple[Tensor, Tensor]:
    """It has no kernel, and is written out step by step."""
    input_weight, hidden_weight, input_bias, hidden_bias, reverse = rest
    inputs, order = F.linear(x, input_weight, input_bias + hidden_bias), -1 if reverse else 1
    sequence = []
    for time in range(x.shape[1])[::order]:
        hidden = squash(inputs.select(1, time) + F.linear(hidden, hidden_weight))
        sequence.append(hidden.unsqueeze(1))
    return torch.cat(sequence[::order], 1), hidden


_DIRECTIONS: dict[str, Replacement] = {
    "lstm": float_operators.float_lstm,
    "gru": float_operators.float_gru,
    "rnn_tanh": partial(_simple_rnn, torch.tanh),
    "rnn_relu": partial(_simple_rnn, torch.relu),
}


def _run_direction(
    node: Node, x: Tensor, state: list[Tensor], weights: list[Tensor], reverse: bool
) -> Any:
    run = _DIRECTIONS[aten.name_of(node).removesuffix("_cell")]
    biases = [torch.zeros(len(weights[0])) if b is None else b for b in [*weights, None, None][2:4]]
    return run(x, *state, *weights[:2], *biases, reverse)


@rule(*_DIRECTIONS)
def _recurrent(node: Node) -> Replacement | None:
    a = aten.arguments_of(node)
    directions, per_direction = 1 + a["bidirectional"], 4 if a["has_biases"] else 2
    if "batch_first" not in a or len(a["params"]) != a["num_layers"] * directions * per_direction:
        return None

    def unstack(x: Tensor, initial: Any, weights: list[Tensor], *_: Any) -> list[Tensor]:
        initial = [initial] if isinstance(initial, Tensor) else initial
        x, last = x if a["batch_first"] else x.transpose(0, 1), []
        for layer in range(a["num_layers"]):
            if layer and a["dropout"] and a["train"]:
                x = F.dropout(x, a["dropout"])
            sequences = []
            for i in range(layer * directions, (layer + 1) * directions):
                own = weights[i * per_direction : (i + 1) * per_direction]
                sequence, *state = _run_direction(
                    node, x, [s[i] for s in initial], own, i % directions > 0
                )
                sequences.append(sequence)
                last.append(state)
            x = torch.cat(sequences, 2) if directions == 2 else sequences[0]
        states = [torch.stack(parts) for parts in zip(*last, strict=True)]
        return [x if a["batch_first"] else x.transpose(0, 1), *states]

    return unstack


@rule(*(f"{kind}_cell" for kind in _DIRECTIONS))
def _recurrent_cell(node: Node) -> Replacement:
    def one_step(x: Tensor, state: Any, *weights: Tensor) -> Any:
        state = [state] if isinstance(state, Tensor) else list(state)
        return _run_direction(node, x.unsqueeze(1), state, list(weights), False)[1:]

    return one_step


@rule("avg_pool3d")
def _pool_along_depth(node: Node) -> Replacement | None:
    """As local response normalisation has it."""
    a = aten.arguments_of(node)
    kernel, stride, padding = a["kernel_size"], a["stride"] or a["kernel_size"], a["padding"]
    if [*kernel[1:], *stride[1:]] != [1] * 4 or any(padding):
        return None
    window, shape = ((kernel[0], 1), (stride[0], 1)), aten.shape_of(node)
    return lambda x, *given: F.avg_pool2d(x.flatten(-2), *window, 0, *given[3:]).reshape(shape)


@rule("stack")
def _stack(node: Node) -> Replacement:
    return lambda tensors, dim: torch.cat([tensor.unsqueeze(dim) for tensor in tensors], dim)
