"""Matrix products, normalisation, softmax and reductions."""

import math
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from cortex_m.frontends.onnx.registry import (
    Integers,
    axis_of,
    converter,
    listed,
    number,
    per_channel,
    require_constant,
)
from cortex_m.frontends.recording import is_constant
from cortex_m.frontends.values import NotConvertible


@converter("MatMul")
def product(a: Tensor, b: Tensor) -> Tensor:
    if is_constant(b) and b.dim() == 2:
        return F.linear(a, b.t())
    if is_constant(a) and a.dim() == 2 and b.dim() > 1:
        return F.linear(b.transpose(-1, -2), a).transpose(-1, -2)
    return torch.matmul(a, b)


@converter("Gemm")
def _gemm(
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    y = product(a.t() if transA else a, b.t() if transB else b)
    y = y if alpha == 1 else y * alpha
    return y if c is None else y + (c if beta == 1 else c * beta)


converter("Einsum")(lambda *operands, equation: torch.einsum(equation, *operands))


@converter("Attention")
def _attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None = None,
    *cache: Tensor | None,
    is_causal: int = 0,
    q_num_heads: int = 0,
    kv_num_heads: int = 0,
    scale: float | None = None,
    softcap: float = 0.0,
    softmax_precision: int = 0,
    qk_matmul_output_mode: int = 0,
    output_count: int,
) -> Tensor:
    if softcap or output_count > 1 or any(x is not None for x in cache):
        raise NotConvertible("it cannot take a cache or softcap, or return more than its result")
    require_constant("mask", mask)
    is_packed = query.dim() == 3
    if is_packed:
        query = query.unflatten(2, (q_num_heads, -1)).transpose(1, 2)
        key, value = (x.unflatten(2, (kv_num_heads, -1)).transpose(1, 2) for x in (key, value))
    if mask is not None and is_causal:
        visible = torch.ones(query.shape[2], key.shape[2], dtype=torch.bool).tril()
        mask = mask & visible if mask.dtype == torch.bool else mask.where(visible, -math.inf)
    is_causal, is_grouped = mask is None and bool(is_causal), query.shape[1] != key.shape[1]
    y = F.scaled_dot_product_attention(
        query, key, value, mask, is_causal=is_causal, scale=scale, enable_gqa=is_grouped
    )
    return y.transpose(1, 2).flatten(2) if is_packed else y


@converter("BatchNormalization")
def _batch_norm(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    spatial: int = 1,
    training_mode: int = 0,
) -> Tensor:
    if training_mode:
        raise NotConvertible("it is in training mode; export the model for inference")
    require_constant("statistics", scale, bias, mean, variance)
    if spatial:
        return F.batch_norm(x, mean, variance, scale, bias, eps=epsilon)
    return (x - mean) * (scale / (variance + epsilon).sqrt()) + bias


@converter("LayerNormalization")
def _layer_norm(
    x: Tensor,
    scale: Tensor,
    bias: Tensor | None = None,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Tensor:
    y = F.layer_norm(x, x.shape[axis_of(axis, x.dim()) :], eps=epsilon) * scale
    return y if bias is None else y + bias


@converter("RMSNormalization")
def _rms_norm(
    x: Tensor, scale: Tensor, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> Tensor:
    return F.rms_norm(x, x.shape[axis_of(axis, x.dim()) :], eps=epsilon) * scale


@converter("GroupNormalization")
def _group_norm(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    num_groups: int,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Tensor:
    # Before opset 21 there was a scale for each group, not for each channel.
    scale, bias = (v.repeat_interleave(x.shape[1] // len(v)) for v in (scale, bias))
    return F.group_norm(x, num_groups, eps=epsilon) * per_channel(scale, x) + per_channel(bias, x)


@converter("InstanceNormalization")
def _instance_norm(x: Tensor, scale: Tensor, bias: Tensor, epsilon: float = 1e-5) -> Tensor:
    return _group_norm(x, scale, bias, x.shape[1], epsilon)


@converter("LpNormalization")
def _unit_length(x: Tensor, axis: int = -1, p: int = 2) -> Tensor:
    return F.normalize(x, p, axis)


@converter("MeanVarianceNormalization")
def _standardized(x: Tensor, axes: Integers = (0, 2, 3)) -> Tensor:
    centred = x - x.mean(listed(axes), True)
    return centred / centred.square().mean(listed(axes), True).sqrt()


@converter("LRN")
def _local_response(
    x: Tensor, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> Tensor:
    offsets = torch.arange(x.shape[1]) - torch.arange(x.shape[1])[:, None]
    band = (offsets >= -((size - 1) // 2)) & (offsets <= size // 2)
    energy = F.linear(x.square().movedim(1, -1), band * (alpha / size)).movedim(-1, 1)
    return x * (energy + bias).pow(-beta)


def _softmax(name: str, function: Callable[[Tensor, int], Tensor]) -> None:
    def over_all_from(x: Tensor, axis: int = 1) -> Tensor:
        axis = axis_of(axis, x.dim())
        if math.prod(x.shape[axis + 1 :]) == 1:
            return function(x, axis)
        return function(x.flatten(axis), axis).reshape(x.shape)

    converter(name)(over_all_from)
    converter(name, since=13)(lambda x, axis=-1: function(x, axis))


_softmax("Softmax", torch.softmax)
_softmax("LogSoftmax", torch.log_softmax)


def _product_over(x: Tensor, axes: list[int], keep: bool) -> Tensor:
    require_constant("input", x)
    for axis in sorted(axes, reverse=True):
        x = x.prod(axis, keep, dtype=x.dtype)
    return x


def _log_sum_exp(x: Tensor, axes: list[int], keep: bool) -> Tensor:
    largest = x.amax(axes, True)
    y = (x - largest).exp().sum(axes, True).log() + largest
    return y if keep else y.squeeze(axes)


def _reduction(name: str, function: Callable[[Tensor, list[int], bool], Tensor]) -> None:
    def convert(
        x: Tensor, axes: Integers | None = None, keepdims: int = 1, noop_with_empty_axes: int = 0
    ) -> Tensor:
        if x.dim() == 0 or (noop_with_empty_axes and not listed(axes)):
            return function(x.unsqueeze(0), [0], False).to(x.dtype)
        chosen = [axis_of(axis, x.dim()) for axis in listed(axes) or range(x.dim())]
        return function(x, chosen, bool(keepdims)).to(x.dtype)

    converter(name)(convert)


_reduction("ReduceSum", torch.sum)
_reduction("ReduceMean", lambda x, *over: x.float().mean(*over))
_reduction("ReduceMax", torch.amax)
_reduction("ReduceMin", torch.amin)
_reduction("ReduceProd", _product_over)
_reduction("ReduceL1", lambda x, *over: x.abs().sum(*over))
_reduction("ReduceL2", lambda x, *over: x.square().sum(*over).sqrt())
_reduction("ReduceSumSquare", lambda x, *over: x.square().sum(*over))
_reduction("ReduceLogSum", lambda x, *over: x.sum(*over).log())
_reduction("ReduceLogSumExp", _log_sum_exp)


def _position_of_extreme(name: str, function: Callable[[Tensor, int, bool], Tensor]) -> None:
    def convert(x: Tensor, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Tensor:
        if select_last_index:
            raise NotConvertible("of equal values the first must win: select_last_index=0")
        return function(x, axis, bool(keepdims))

    converter(name)(convert)


_position_of_extreme("ArgMax", torch.argmax)
_position_of_extreme("ArgMin", torch.argmin)


@converter("TopK")
def _top(
    x: Tensor,
    k: Any,
    axis: int = -1,
    largest: int = 1,
    sorted: int = 1,  # noqa: A002 - ONNX's name
) -> tuple[Tensor, Tensor]:
    values, positions = torch.topk(x, number(k), axis, bool(largest))
    return values, positions


@converter("CumSum")
def _running_sum(x: Tensor, axis: Any, exclusive: int = 0, reverse: int = 0) -> Tensor:
    axis = number(axis)
    y = x.flip(axis).cumsum(axis).flip(axis) if reverse else x.cumsum(axis)
    return (y - x if exclusive else y).to(x.dtype)
