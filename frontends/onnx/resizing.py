"""Resize and Upsample."""

import math
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from cortex_m.frontends.onnx.movement import picked
from cortex_m.frontends.onnx.registry import axis_of, converter, listed
from cortex_m.frontends.values import NotConvertible

_NEAREST: dict[str, Callable[[Tensor], Tensor]] = {
    "round_prefer_floor": lambda at: (at - 0.5).ceil(),
    "round_prefer_ceil": lambda at: (at + 0.5).floor(),
    "floor": torch.floor,
    "ceil": torch.ceil,
}


def _sources(size: int, outputs: int, scale: float, mode: str) -> Tensor:
    """Where in the input each output lies. It is float32, so that ties fall as in runtimes."""
    at = torch.arange(outputs, dtype=torch.float32)
    if mode == "asymmetric":
        return at / scale
    if mode == "tf_half_pixel_for_nn":
        return (at + 0.5) / scale
    if mode == "align_corners" or (mode == "pytorch_half_pixel" and outputs == 1):
        return at * (size - 1) / max(outputs - 1, 1)
    if mode in ("half_pixel", "pytorch_half_pixel"):
        return (at + 0.5) / scale - 0.5
    if mode == "half_pixel_symmetric":
        return size / 2 * (1 - outputs / (scale * size)) + (at + 0.5) / scale - 0.5
    raise NotConvertible(f"the coordinate_transformation_mode {mode!r} is not supported")


def _cubic(distance: Tensor, a: float) -> Tensor:
    near = ((a + 2) * distance - (a + 3)) * distance**2 + 1
    return torch.where(distance <= 1, near, (((distance - 5) * distance + 8) * distance - 4) * a)


def _blended(x: Tensor, axis: int, taps: Tensor, weights: Tensor) -> Tensor:
    """`taps` and `weights` are [terms, outputs]."""
    shape, last = (-1, *[1] * (x.dim() - 1 - axis)), x.shape[axis] - 1
    terms = [
        picked(x, axis, tap.clamp(0, last).long()) * weight.reshape(shape)
        for tap, weight in zip(taps, weights, strict=True)
        if weight.any()
    ]
    return sum(terms[1:], terms[0])


def _bilinear(x: Tensor, sources: dict[int, Tensor]) -> Tensor | None:
    """By our own operator, if that reads from the same places."""
    if len(sources) > 2:
        return None
    for align_corners in (False, True):
        ramps = (
            F.interpolate(
                torch.arange(float(x.shape[axis]))[None, None],
                len(at),
                mode="linear",
                align_corners=align_corners,
            )
            - at.clamp(0, x.shape[axis] - 1)
            for axis, at in sources.items()
        )
        if all(ramp.abs().max() < 1e-3 for ramp in ramps):
            break
    else:
        return None
    sizes = [len(sources[axis]) if axis in sources else size for axis, size in enumerate(x.shape)]
    if x.dim() == 4 and min(sources) >= 2:
        return F.interpolate(x, sizes[2:], mode="bilinear", align_corners=align_corners)
    axes, last = sorted(sources), list(range(-len(sources), 0))
    moved, new = x.movedim(axes, last), [sizes[axis] for axis in axes]
    images = moved.reshape(1, -1, *(x.shape[axis] for axis in axes))
    mode = "bilinear" if len(axes) == 2 else "linear"
    resized = F.interpolate(images, new, mode=mode, align_corners=align_corners)
    return resized.reshape(*moved.shape[: -len(axes)], *new).movedim(last, axes)


@converter("Resize", since=11)
def _resize(
    x: Tensor,
    roi: Tensor | None = None,
    scales: Any = None,
    sizes: Tensor | None = None,
    mode: str = "nearest",
    coordinate_transformation_mode: str = "half_pixel",
    nearest_mode: str = "round_prefer_floor",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    antialias: int = 0,
    axes: list[int] | None = None,
    keep_aspect_ratio_policy: str = "stretch",
) -> Tensor:
    axes = [axis_of(axis, x.dim()) for axis in axes or range(x.dim())]
    given, factors, wanted = [x.shape[axis] for axis in axes], listed(scales), listed(sizes)
    if wanted:
        factors = [new / old for new, old in zip(wanted, given, strict=True)]
        if keep_aspect_ratio_policy != "stretch":
            factor = {"not_larger": min, "not_smaller": max}[keep_aspect_ratio_policy](factors)
            factors, wanted = [factor] * len(axes), [math.floor(factor * n + 0.5) for n in given]
    else:
        wanted = (torch.tensor(factors) * torch.tensor(given)).floor().long().tolist()
    if antialias and min(factors) < 1:
        raise NotConvertible("antialiasing is not supported; shrink with AveragePool")
    sources = {
        axis: _sources(size, outputs, factor, coordinate_transformation_mode)
        for axis, size, outputs, factor in zip(axes, given, wanted, factors, strict=True)
        if factor != 1
    }
    if sources and mode == "linear" and (resized := _bilinear(x, sources)) is not None:
        return resized
    for axis, at in sources.items():
        size = x.shape[axis]
        if mode == "nearest":
            x = picked(x, axis, _NEAREST[nearest_mode](at).clamp(0, size - 1).long())
            continue
        taps = at.floor() + torch.tensor({"linear": [0, 1], "cubic": [-1, 0, 1, 2]}[mode])[:, None]
        distance = (at - taps).abs()
        weights = 1 - distance if mode == "linear" else _cubic(distance, cubic_coeff_a)
        if exclude_outside:
            weights = weights * ((taps >= 0) & (taps < size))
        x = _blended(x, axis, taps, weights / weights.sum(0))
    return x


@converter("Resize", "Upsample")
def _upsample(x: Tensor, scales: Any, mode: str = "nearest") -> Tensor:
    if mode != "nearest":
        return _resize(x, None, scales, None, mode, "asymmetric")
    growing, shrinking = ([limit(s, 1.0) for s in listed(scales)] for limit in (max, min))
    x = _resize(x, None, growing, None, mode, "asymmetric", "floor")
    return _resize(x, None, shrinking, None, mode, "asymmetric", "ceil")
