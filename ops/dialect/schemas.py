"""Each `cm::` operator's parameters and results."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from cortex_m.ops.geometry import round_up

Arguments = Mapping[str, Any]

# A weighted layer's `plan` is this, its rescaling routine, its bytes of scratch, then its tiling.
PLAN_VERSION = 1


@dataclass(frozen=True)
class Schema:
    """Scratch, where an operator has any, is one more result, so that ExecuTorch plans it."""

    parameters: str
    activations: tuple[str, ...] = ("input",)
    results: tuple[str, ...] = ("out",)
    scratch_bytes: Callable[[Arguments], int] | None = None

    @property
    def names(self) -> list[str]:
        return [parameter.split()[-1] for parameter in self.parameters.split(",")]


def _planned_scratch(a: Arguments) -> int:
    _version, _rescale, scratch_bytes, *_tiling = a["plan"]
    return scratch_bytes


def _matmul_scratch(a: Arguments) -> int:
    _, columns, depth = a["b"].shape
    return 8 * round_up(columns, 8) + 2 * depth


def _recurrent_scratch(a: Arguments) -> int:
    gates, features = a["input_weight"].shape
    return 8 * gates + 2 * features


_PAIR = ("a", "b")
_WEIGHTS = (
    "Tensor input, Tensor weight, Tensor bias, Tensor multiplier, Tensor shift, int out_channels, "
    "int input_zero_point, int output_zero_point, int[] clamp, str kernel, int[] plan"
)
_RESIDUAL = "Tensor? residual, int[] add"
# A convolution's `padding` is (top, left, bottom, right), and a pooling's (top, left).
_WINDOW = "int[] kernel_size, int[] stride, int[] padding, int[] dilation"
_POOL = f"Tensor input, int[] output_size, {_WINDOW}"
_RECURRENT = (
    "Tensor input_weight, Tensor input_bias, Tensor input_multiplier, Tensor input_shift, "
    "Tensor hidden_weight, Tensor hidden_bias, Tensor hidden_multiplier, Tensor hidden_shift, "
    "Tensor sigmoid, int input_zero_point, int[] output, int reverse"
)

SCHEMAS = {
    "conv2d": Schema(
        f"{_WEIGHTS}, {_RESIDUAL}, {_WINDOW}, int groups",
        ("input", "residual"),
        scratch_bytes=_planned_scratch,
    ),
    "depthwise_conv2d": Schema(f"{_WEIGHTS}, {_WINDOW}", scratch_bytes=_planned_scratch),
    "linear": Schema(
        f"{_WEIGHTS}, {_RESIDUAL}", ("input", "residual"), scratch_bytes=_planned_scratch
    ),
    "add": Schema(
        "Tensor a, Tensor b, int[] short_form, int[] a_addend, int[] b_addend, int[] output", _PAIR
    ),
    "mul": Schema("Tensor a, Tensor b, int a_zero_point, int b_zero_point, int[] output", _PAIR),
    "minimum": Schema("Tensor a, Tensor b", _PAIR),
    "maximum": Schema("Tensor a, Tensor b", _PAIR),
    "lookup": Schema("Tensor input, Tensor table"),
    "prelu": Schema(
        "Tensor input, Tensor slopes, int positive_slope, int shift, int input_zero_point, "
        "int output_zero_point"
    ),
    "reshape": Schema("Tensor input, int[] shape"),
    "rearrange": Schema("Tensor input, int[] shape, int offset, int[] sizes, int[] strides"),
    "gather": Schema(
        "Tensor input, int[] shape, Tensor runs, int fill, int repeats, int repeat_stride"
    ),
    "cat": Schema("Tensor[] inputs, int dim", ("inputs",)),
    "softmax": Schema("Tensor input, Tensor exponentials, float input_scale"),
    "log_softmax": Schema(
        "Tensor input, Tensor exponentials, int input_step, int octave_step, int output_zero_point"
    ),
    "layer_norm": Schema(
        "Tensor input, Tensor gain, Tensor offset, int epsilon, int shift, int output_zero_point, "
        "int[] clamp"
    ),
    "max_pool2d": Schema(_POOL),
    # `counted_padding` is (bottom, right), or (-1, -1) if padding does not count.
    "avg_pool2d": Schema(f"{_POOL}, int zero_point, int[] counted_padding, int divisor"),
    "sum": Schema("Tensor input, int input_zero_point, int[] output"),
    # `level` has the whole numbers of a Level, from `floor` to `max`.
    "sum_of_squares": Schema(
        "Tensor input, Tensor run_counts, Tensor runs, Tensor exponents, Tensor? weights, "
        "Tensor to_logarithm, Tensor from_logarithm, Tensor offsets, int[] level, int inner, "
        "int input_zero_point, int bits"
    ),
    "argmax": Schema("Tensor input"),
    "resize_bilinear": Schema("Tensor input, Tensor row_taps, Tensor column_taps"),
    "quantize": Schema("Tensor input, float scale, int zero_point, int bits, int[] dim_order"),
    "dequantize": Schema("Tensor input, float scale, int zero_point"),
    "requantize": Schema("Tensor input, int input_zero_point, int[] output, int bits"),
    "matmul": Schema(
        "Tensor a, Tensor b, int a_zero_point, int b_zero_point, int[] output, int rescale",
        _PAIR,
        scratch_bytes=_matmul_scratch,
    ),
    "lstm": Schema(
        f"Tensor input, Tensor? hidden, Tensor? cell, {_RECURRENT}",
        ("input", "hidden", "cell"),
        ("out", "last_hidden", "last_cell"),
        _recurrent_scratch,
    ),
    "gru": Schema(
        f"Tensor input, Tensor? hidden, {_RECURRENT}",
        ("input", "hidden"),
        ("out", "last_hidden"),
        _recurrent_scratch,
    ),
}
