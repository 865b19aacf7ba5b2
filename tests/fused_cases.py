"""Cases of the DSP cores' own kernels, whichever the cost model would choose."""

from collections import Counter
from dataclasses import replace
from functools import cache
from math import prod

from cortex_m.ir import Layer, Value
from cortex_m.kernels import catalogue
from cortex_m.kernels.families import enlarging, fused_sequence, normalization
from cortex_m.kernels.families.fused import CLAMP_PIXELS
from cortex_m.kernels.interface import Function
from cortex_m.kernels.registry import candidates
from cortex_m.ops.convolution import Conv2d, DepthwiseConv2d, Linear
from cortex_m.ops.drawing import Draw
from cortex_m.ops.elementwise import Add, Mul
from cortex_m.ops.fine_recurrence import FineGru, FineLstm
from cortex_m.ops.geometry import Sliding
from cortex_m.ops.normalization import Softmax
from cortex_m.ops.pooling import ResizeBilinear
from cortex_m.ops.sequence import Gru, Lstm, Matmul
from cortex_m.targets import TARGETS
from cortex_m.tests.layer_cases import case_of

FUSED_FUNCTIONS = {x.name for x in catalogue.every(Function) if CLAMP_PIXELS in x.uses}
FUSED_FUNCTIONS |= {fused_sequence.LSTM.name, fused_sequence.GRU.name}
_OTHERS = {
    x.name for x in (enlarging.ENLARGE, enlarging.ENLARGE_TIES_AWAY, normalization.TABLED_SOFTMAX)
}
FUSED_FUNCTIONS |= _OTHERS


def _padded(draw, kernel, stride=1, dilation=(1, 1)):
    spans = [(k - 1) * d + 1 for k, d in zip(kernel, dilation, strict=True)]
    same = [span // 2 for span in spans]
    before, after = (draw.pick(same, [draw.between(0, s - 1) for s in spans]) for _ in range(2))
    sliding = Sliding(kernel, (stride, stride), dilation, tuple(before), tuple(after))
    size = [max(1, s - a - b) for s, a, b in zip(spans, before, after, strict=True)]
    return sliding, size


def depthwise(draw):
    """Squares, and lines along either axis."""
    taps, dilation = draw.pick(3, 3, 5, draw.between(2, 20)), draw.pick(1, 1, 2, 3)
    sliding, (height, width) = draw.pick(
        _padded(draw, draw.pick((3, 3), (5, 5)), draw.pick(1, 2)),
        _padded(draw, (taps, 1), dilation=(dilation, 1)),
        _padded(draw, (1, taps), dilation=(1, dilation)),
    )
    size = height + draw.size(20) - 1, width + draw.size(20) - 1
    x = Value((draw.pick(1, 1, 2), *size, draw.between(4, 11)))
    return DepthwiseConv2d.drawn(draw, x, x.shape[-1], prod(sliding.kernel), sliding=sliding)


def dense(draw):
    """What Winograd's method takes, and 1-D convolutions, whose windows are read in place."""
    inputs, is_square = draw.pick(4, 16, 16, 4 * draw.between(1, 10)), draw.sometimes(0.7)
    sliding, (height, width) = _padded(draw, (3, 3) if is_square else (draw.between(2, 5), 1))
    if not is_square:
        sliding = replace(sliding, stride=(draw.between(1, 3), 1))
    size = height + draw.size(6 if is_square else 20) - 1, width + is_square * draw.between(0, 17)
    x, depth = Value((draw.pick(1, 1, 2), *size, inputs)), prod(sliding.kernel) * inputs
    layer = Conv2d.drawn(draw, x, draw.size(9), depth, sliding=sliding)
    if layer.operator.add or not layer.operator.widths(x).are_plain or draw.sometimes(0.7):
        return layer
    return Layer.of(replace(layer.operator, add=Add.drawn(draw)), x, Value(layer.output.shape))


def often_tied(draw):
    """Small weights need a short shift, so many results lie on a tie of the second rounding."""
    layer = draw.pick(dense, dense, depthwise)(draw)
    weights = layer.operator.weights
    shift = (weights.shift + 6).clip(None, max(weights.shift.max(), -2))
    small = replace(weights, matrix=weights.matrix // 64, bias=weights.bias // 64, shift=shift)
    return Layer.of(replace(layer.operator, weights=small), *layer.operands)


def recurrent(draw):
    """With weights from -127, as the quantisers' are, and now and then a long input."""
    layer = draw.pick(Lstm, Gru, FineLstm, FineGru).example(draw)
    op, x = layer.operator, layer.input
    features = draw.pick(x.shape[2], x.shape[2], draw.between(60, 140))
    matrix = draw.values(len(op.from_input.matrix), features).numpy().clip(-127)
    op = replace(
        op,
        from_input=replace(op.from_input, matrix=matrix),
        from_hidden=replace(op.from_hidden, matrix=op.from_hidden.matrix.clip(-127)),
    )
    return Layer.of(op, Value((*x.shape[:2], features), x.dtype), *layer.operands[1:])


def _other_cases(draw, each):
    """Of the kernels with no weights."""
    seen = Counter()
    for layer in (kind.example(draw) for kind in (Mul, Softmax, ResizeBilinear) * 20 * each):
        for call in candidates(layer, TARGETS["cortex-m4"]):
            is_own = call.function.name in _OTHERS or call.kernel.startswith("mul")
            if is_own and seen[call.function, call.kernel] < each and layer.output.nbytes < 20_000:
                seen[call.function, call.kernel] += 1
                yield case_of(call, draw)


def _weighted_cases(draw, kinds, each):
    """So many of each function with each micro-kernel."""
    seen = Counter()
    for _ in range(200 * each):
        layer = draw.pick(*kinds)(draw)
        is_small = layer.macs < 100_000 and layer.input.nbytes < 20_000
        for call in candidates(layer, TARGETS["cortex-m4"]) if is_small else ():
            is_fused = call.function.name in FUSED_FUNCTIONS or call.kernel.endswith("_paired")
            if is_fused and seen[call.function, call.kernel] < each:
                seen[call.function, call.kernel] += 1
                yield case_of(call, draw)


@cache
def fused_cases(seed=0, each=3):
    draw = Draw(seed)
    kinds = depthwise, depthwise, dense, Conv2d.example, DepthwiseConv2d.example, Linear.example
    return [
        *_weighted_cases(draw, [*kinds, recurrent, Matmul.example], each),
        *_other_cases(draw, 4 * each),
        *_weighted_cases(draw, [often_tied], 2),
    ]
