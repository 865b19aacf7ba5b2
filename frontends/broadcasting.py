"""Lays out the two operands of an element-wise layer."""

import math
from functools import partial
from itertools import groupby

from cortex_m.frontends.builder import Builder
from cortex_m.frontends.values import Stored
from cortex_m.ir import Operator, Quantization


def broadcast_in_order(
    builder: Builder, op: Operator, a: Stored, b: Stored, to: Quantization, order: tuple[int, ...]
) -> Stored:
    """`a` has the result's shape, and `b` its rank. `b` stays small if the kernels' walk allows."""
    emit, shape = partial(builder.emit, op, to=to), a.shape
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
        return Stored.of(builder.reshape(result, [shape[axis] for axis in order]), order)
    b = b.with_index(b.index.expand(shape))
    return Stored.of(emit(builder.place(a, order), builder.place(b, order)), order)
