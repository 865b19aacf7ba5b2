"""The Fourier transform in 32-bit integers. kernels/common/fourier.c is the same in C.

Complex numbers are pairs along the last axis, and twiddles are in Q31. No stage scales its results:
whoever calls leaves room for them to grow. Stages are Stockham's, which need no reordering.
"""

import math
from functools import cache

import torch
from torch import Tensor

from cortex_m.ops.arithmetic import INT32_MAX, multiply

LONGEST = 1 << 14


def growth_bits(length: int) -> int:
    return (length - 1).bit_length()


def points_of(length: int) -> int:
    """An even number of real samples is transformed as half as many complex ones."""
    return length if length % 2 else length // 2


def radices(points: int) -> list[int]:
    """Even ones first, so that later stages have columns in pairs. A first 4 needs even rows."""
    found = []
    for radix in (2 if points % 8 else 4, 2, *range(3, points + 1, 2)):
        while points % radix == 0:
            found.append(radix)
            points //= radix
    return found


def _turned(turns: Tensor) -> Tensor:
    """exp(-2 pi i turns)"""
    angle = -2 * math.pi * turns
    return (torch.stack([angle.cos(), angle.sin()], -1) * INT32_MAX).round().long()


def _roots(radix: int) -> Tensor:
    return _turned(torch.arange(radix).double() / radix)


def _twiddles(radix: int, rows: int) -> Tensor:
    return _turned(torch.arange(1, radix).outer(torch.arange(rows)).double() / (radix * rows))


@cache
def stage_tables(points: int) -> Tensor:
    """For each stage, an odd radix's roots; then [radix - 1, rows] twiddles, if rows is over 1."""
    tables, rows = [torch.zeros(0, dtype=torch.int64)], points
    for radix in radices(points):
        rows //= radix
        tables += [_roots(radix)] * (radix % 2) + [_twiddles(radix, rows)] * (rows > 1)
    return torch.cat([table.flatten() for table in tables]).int()


@cache
def split_table(points: int) -> Tensor:
    return _turned(torch.arange(points // 2 + 1).double() / (2 * points) + 0.25).int()


def _product(x: Tensor, w: Tensor) -> Tensor:
    (a, b), (c, d) = x.unbind(-1), w.unbind(-1)
    return (torch.stack([a * c - b * d, a * d + b * c], -1) + (1 << 30)) >> 31


def conjugate(x: Tensor) -> Tensor:
    return x * torch.tensor([1, -1])


def _times_i(x: Tensor) -> Tensor:
    return conjugate(x).flip(-1)


def _butterflies(x: Tensor) -> Tensor:
    """The transform along the first axis."""
    radix = len(x)
    if radix == 2:
        return torch.stack([x[0] + x[1], x[0] - x[1]])
    if radix == 4:
        even, odd, near, far = x[0] + x[2], x[1] + x[3], x[0] - x[2], _times_i(x[1] - x[3])
        return torch.stack([even + odd, near - far, even - odd, near + far])
    half = torch.arange(1, radix // 2 + 1)
    sums, differences, roots, y = x[half] + x[-half], x[half] - x[-half], _roots(radix), x.clone()
    y[0] = x.sum(0)
    for k in half.tolist():
        cosines, sines = roots[half * k % radix].T.reshape(2, -1, *[1] * (x.dim() - 1))
        near = x[0] + multiply(sums, cosines).sum(0)
        far = _times_i(multiply(differences, sines).sum(0))
        y[k], y[-k] = near + far, near - far
    return y


def transform(x: Tensor) -> Tensor:
    """Of [..., points, 2]."""
    shape, rows = x.shape, x.shape[-2]
    for radix in radices(rows):
        columns, rows = shape[-2] // rows, rows // radix
        y = _butterflies(x.reshape(-1, radix, rows, columns, 2).movedim(1, 0))
        if rows > 1:
            y[1:] = _product(y[1:], _twiddles(radix, rows)[:, None, :, None])
        x = y.movedim(0, 2)
    return x.reshape(shape)


def split(x: Tensor) -> Tensor:
    """Of [..., points + 1, 2]: between the transforms of real samples, and of the same in pairs."""
    points = x.shape[-2] - 1
    low = torch.arange(points // 2 + 1)
    near, far = x[..., low, :], conjugate(x[..., points - low, :])
    turned, y = _product(near - far, split_table(points).long()), torch.empty_like(x)
    y[..., low, :] = near + far + turned
    y[..., points - low, :] = conjugate(near + far - turned)
    return y


def real_transform(x: Tensor) -> Tensor:
    """From [..., length] to [..., length // 2 + 1, 2]. An even length's result is doubled."""
    if x.shape[-1] % 2:
        return transform(torch.stack([x, 0 * x], -1))[..., : x.shape[-1] // 2 + 1, :]
    paired = transform(x.unflatten(-1, (-1, 2)))
    return split(torch.cat([paired, paired[..., :1, :]], -2))


def inverse_real_transform(x: Tensor, length: int) -> Tensor:
    """From [..., length // 2 + 1, 2] to [..., length], not divided by the length."""
    x = conjugate(x)
    x[..., 0, 1] = 0
    if length % 2:
        return transform(torch.cat([x, conjugate(x[..., 1:, :]).flip(-2)], -2))[..., 0]
    x[..., -1, 1] = 0
    return conjugate(transform(split(x)[..., :-1, :])).flatten(-2)
