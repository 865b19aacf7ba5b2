"""Element-wise operators.

`b` has `a`'s shape; or both are [rows, width, channels], and `b` has 1 for its rows or its width.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from cortex_m.kernels.short_add import find_short_form
from cortex_m.ops import arithmetic
from cortex_m.ops.arithmetic import Quantization, Scaling, fixed_point
from cortex_m.ops.dialect import Arguments, like, operator

ADD_LEFT_SHIFT = 20
_PAIR = ("a", "b")


def add_pairs(
    a: Tensor, b: Tensor, a_addend: Sequence[int], b_addend: Sequence[int], output: Sequence[int]
) -> Tensor:
    """An addend is (zero point, sign, multiplier, shift)."""

    def scaled(x: Tensor, zero_point: int, sign: int, multiplier: int, shift: int) -> Tensor:
        return arithmetic.scale((x.long() - zero_point) * sign << ADD_LEFT_SHIFT, multiplier, shift)

    return arithmetic.to_output(scaled(a, *a_addend) + scaled(b, *b_addend), output)


def add_parameters(
    a: Quantization, b: Quantization, output: Quantization, clamp: tuple[int, int]
) -> dict[str, list[int]]:
    """The arguments of `add`. A negative scale subtracts its operand."""
    common = 2 * max(abs(a.scale), abs(b.scale))
    a_addend, b_addend = (
        [x.zero_point, 1 if x.scale > 0 else -1, *fixed_point(abs(x.scale) / common)]
        for x in (a, b)
    )
    gain = common / (output.scale * (1 << ADD_LEFT_SHIFT))
    scaling = Scaling(*fixed_point(gain), output.zero_point, *clamp)
    every = torch.arange(-128, 128)
    answers = add_pairs(every[:, None], every[None, :], a_addend, b_addend, scaling).long()
    short = find_short_form(answers.numpy(), a.scale / output.scale, b.scale / output.scale)
    return {
        "short_form": list(short),
        "a_addend": a_addend,
        "b_addend": b_addend,
        "output": list(scaling),
    }


@operator(
    "Tensor a, Tensor b, int[] short_form, int[] a_addend, int[] b_addend, int[] output",
    like("a"),
    _PAIR,
)
def add(a: Arguments) -> Tensor:
    return add_pairs(a.a, a.b, a.a_addend, a.b_addend, a.output)


@operator("Tensor a, Tensor b, int a_zero_point, int b_zero_point, int[] output", like("a"), _PAIR)
def mul(a: Arguments) -> Tensor:
    product = (a.a.long() - a.a_zero_point) * (a.b.long() - a.b_zero_point)
    return arithmetic.to_output(product, a.output)


@operator("Tensor a, Tensor b", like("a"), _PAIR)
def minimum(a: Arguments) -> Tensor:
    return torch.minimum(a.a, a.b)


@operator("Tensor a, Tensor b", like("a"), _PAIR)
def maximum(a: Arguments) -> Tensor:
    return torch.maximum(a.a, a.b)


@operator("Tensor input, Tensor table", like("input"))
def lookup(a: Arguments) -> Tensor:
    """The table is indexed by the input's byte, read as unsigned."""
    return a.table[a.input.long() & 0xFF]


@operator(
    "Tensor input, Tensor slopes, int positive_slope, int shift, int input_zero_point, "
    "int output_zero_point",
    like("input"),
)
def prelu(a: Arguments) -> Tensor:
    x = a.input.long() - a.input_zero_point
    y = arithmetic.round_right(x * torch.where(x < 0, a.slopes, a.positive_slope), a.shift)
    return (y + a.output_zero_point).clamp(-128, 127).to(torch.int8)
