"""The float stand-in for a sum of squares: see float_operators.py."""

import torch
from torch import Tensor

from cortex_m.ops.float_operators import define
from cortex_m.ops.levels import Curve

# `columns` and `weights` are [bands, terms], and `offsets` is [bands]. `curve` is a Curve.
BANDS = "Tensor columns, Tensor weights, Tensor offsets, float[] curve"


def banded(
    squares: Tensor, columns: Tensor, weights: Tensor, offsets: Tensor, curve: list[float]
) -> Tensor:
    return Curve(*curve).apply((squares[..., columns] * weights).sum(-1) + offsets)


def _sum_of_squares(
    inputs: list[Tensor], batched: bool, picks: Tensor, places: Tensor, *bands: Tensor
) -> Tensor:
    samples = len(inputs[0]) if batched else 1
    flat = torch.cat([x.reshape(samples, -1) for x in inputs], 1)
    result = banded(flat[:, picks].square(), *bands).flatten(1)[:, places]  # type: ignore[arg-type]
    return (result if batched else result[0]).contiguous()


# `picks` is [rows, columns], of the inputs laid end to end. `places` has the result's shape, and
# picks from [rows, bands]. If it is `batched`, both are for each sample along the first axis.
float_sum_of_squares = define(
    f"float_sum_of_squares(Tensor[] inputs, bool batched, Tensor picks, Tensor places, {BANDS})"
    " -> Tensor",
    _sum_of_squares,
    lambda xs, batched, picks, places, *_: xs[0].new_empty((*xs[0].shape[:batched], *places.shape)),
)
