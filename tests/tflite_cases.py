"""For each operator of a .tflite, a function that adds a random one to a File.

Each returns its outputs. `CASES` has the types in which TensorFlow Lite Micro runs it.
"""

from functools import partial
from math import prod

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from cortex_m.tests.tflite_files import NONE, RELU, RELU6, RELU_N1_TO_1, SAME, TANH, VALID

CASES = {}
ALL = ("int8", "int16", "float32")
NOT_WIDE, INTEGERS = ("int8", "float32"), ("int8", "int16")


def case(*kinds, types=ALL):
    def register(function):
        for kind in kinds:
            CASES[kind] = partial(function, kind), types
        return function

    return register


def _activation(f):
    return f.pick(NONE, NONE, RELU, RELU6, RELU_N1_TO_1)


def _window(f, dilates=True):
    """Its options, an input's height and width, the kernel's, and the result's."""
    kernel, stride = [f.size(4), f.size(4)], [f.size(3), f.size(3)]
    dilation = [f.pick(1, 1, 2) if dilates else 1 for _ in kernel]
    spans, padding = (
        [(k - 1) * d + 1 for k, d in zip(kernel, dilation, strict=True)],
        f.pick(SAME, VALID),
    )
    size = [f.size(10, span if padding == VALID else 1) for span in spans]
    result = [
        (n - (span if padding == VALID else 1)) // step + 1
        for n, span, step in zip(size, spans, stride, strict=True)
    ]
    options = {
        "padding": padding,
        "strideH": stride[0],
        "strideW": stride[1],
        "fusedActivationFunction": _activation(f),
    }
    if dilates:
        options |= {"dilationHFactor": dilation[0], "dilationWFactor": dilation[1]}
    return options, size, kernel, result


def weights_and_bias(f, x, shape, axis=0, bias_types=("int64",), types=("int8",), zero_point=0):
    """Their results spread about as far as the input does."""
    channels, spread = shape[axis], (prod(shape) / shape[axis]) ** -0.5
    if f.is_float:
        return f.tensor(shape, data=f.noise(shape, "float32") * spread), f.constant([channels])
    dtype = f.pick(*types) if x.dtype == "int8" else "int8"
    count = 1 if zero_point else f.pick(1, channels)
    scale = (
        f.random.uniform(0.3, 1, count).astype(np.float32)
        * spread
        / (6 if dtype == "int4" else 100)
    )
    bias_type = "int32" if x.dtype == "int8" else f.pick(*bias_types)
    reach = 3000 * (1 if x.dtype == "int8" else 256)
    bias = f.random.randint(-reach, reach, channels)
    weights = f.constant(shape, dtype, scale, zero_point, axis=axis)
    return weights, f.tensor([channels], bias_type, scale * x.scale, data=bias)


@case("CONV_2D")
def convolution(kind, f):
    (options, size, kernel, result), groups = _window(f), f.pick(1, 1, 1, 2)
    batch, inputs, outputs = f.pick(1, 1, 2), f.size(9), groups * f.size(9)
    x = f.input([batch, *size, groups * inputs])
    constants = weights_and_bias(
        f, x, [outputs, *kernel, inputs], 0, ("int64", "int32"), ("int8", "int8", "int4")
    )
    return f.op(
        kind,
        [x, *constants][: f.pick(2, 3, 3)],
        f.tensor([batch, *result, outputs]),
        "Conv2D",
        **options,
    )


@case("DEPTHWISE_CONV_2D")
def depthwise(kind, f):
    (options, size, kernel, result), multiplier = _window(f), f.pick(1, 1, 2, 3)
    x = f.input([f.pick(1, 1, 2), *size, f.size(11)])
    outputs = x.shape[3] * multiplier
    constants = weights_and_bias(f, x, [1, *kernel, outputs], 3, types=("int8", "int4"))
    y = f.tensor([x.shape[0], *result, outputs])
    return f.op(kind, [x, *constants], y, "DepthwiseConv2D", depthMultiplier=multiplier, **options)


@case("TRANSPOSE_CONV")
def transposed(kind, f):
    options, result, kernel, size = _window(f, dilates=False)
    x, outputs = f.input([f.pick(1, 2), *size, f.size(7)]), f.size(7)
    weights, bias = weights_and_bias(f, x, [outputs, *kernel, x.shape[3]])
    y = f.tensor([x.shape[0], *result, outputs])
    return f.op(
        kind, [f.ints(y.shape), weights, x, bias][: f.pick(3, 4, 4)], y, "TransposeConv", **options
    )


def dense(f, x, outputs, keeps=False, zero_point=0, has_bias=True, **options):
    weights, bias = weights_and_bias(
        f, x, [outputs, x.shape[-1]], 0, ("int64", "int32"), zero_point=zero_point
    )
    y = f.tensor([*(x.shape[:-1] if keeps else [prod(x.shape[:-1])]), outputs])
    inputs = [x, weights, bias if has_bias else None]
    return f.op("FULLY_CONNECTED", inputs, y, "FullyConnected", keepNumDims=keeps, **options)


@case("FULLY_CONNECTED")
def fully_connected(kind, f):
    return dense(
        f,
        f.input(f.shape(2)),
        f.size(20),
        keeps=f.pick(False, True),
        zero_point=f.pick(0, 0, 0, 9),
        has_bias=f.pick(True, True, False),
        fusedActivationFunction=_activation(f),
        quantizedBiasType=f.pick(schema.TensorType.FLOAT32, schema.TensorType.INT32),
    )


@case("BATCH_MATMUL")
def batch_matmul(kind, f):
    rows, depth, columns, flips = (
        f.size(6),
        f.size(20),
        f.size(9),
        [f.pick(False, True) for _ in "ab"],
    )
    left, right = f.pick(([], []), ([3], [3]), ([2, 3], []), ([2, 1], [1, 3]), ([1], [2]))
    a = f.input(left + [rows, depth][:: -1 if flips[0] else 1])
    b = f.pick(f.input, f.constant)(
        right + [depth, columns][:: -1 if flips[1] else 1], zero_point=f.pick(0, None)
    )
    scale = (
        None
        if f.is_float
        else a.scale * b.scale * depth**0.5 * (200 if f.dtype == "int8" else 30000)
    )
    y = f.tensor([*np.broadcast_shapes(left, right), rows, columns], scale=scale)
    return f.op(kind, [a, b], y, "BatchMatMul", adjX=flips[0], adjY=flips[1])


@case("AVERAGE_POOL_2D", "MAX_POOL_2D")
@case("L2_POOL_2D", types=["float32"])
def pool(kind, f):
    options, size, kernel, result = _window(f, dilates=False)
    x = f.input([f.pick(1, 2), *size, f.size(20)])
    y = f.tensor([x.shape[0], *result, x.shape[3]], like=x)
    return f.op(kind, [x], y, "Pool2D", filterHeight=kernel[0], filterWidth=kernel[1], **options)


@case("MEAN", "SUM")
@case("REDUCE_MAX", "REDUCE_MIN", types=NOT_WIDE)
def reduction(kind, f):
    x, keeps = f.input(f.shape(2)), f.pick(False, True)
    rank = len(x.shape)
    axes = f.random.permutation(rank)[: f.size(rank - 1)] - f.pick(0, rank)
    shape = np.zeros(x.shape).sum(tuple(axes), keepdims=keeps).shape
    y = f.tensor(shape, like=x if kind.startswith("REDUCE") else f.pick(x, None))
    return f.op(kind, [x, f.ints(axes)], y, "Reducer", keepDims=keeps)


@case("ARG_MAX", "ARG_MIN", types=["int8"])
def position(kind, f):
    x = f.input(f.shape(2))
    axis = f.size(len(x.shape) - 1, 0)
    y = f.tensor(x.shape[:axis] + x.shape[axis + 1 :], "int32")
    options = kind.title().replace("_", "")
    return f.op(kind, [x, f.ints([axis])], y, options, outputType=schema.TensorType.INT32)


def _broadcast(f, shape):
    return f.pick(
        shape, shape, [1], [f.pick(1, size) for size in shape][f.size(len(shape) - 1, 0) :]
    )


@case("ADD", "SUB", "MUL", "SQUARED_DIFFERENCE", "MINIMUM", "MAXIMUM")
def binary(kind, f):
    shape = f.shape()
    a = f.input(f.pick(shape, shape, _broadcast(f, shape)))
    like = a if kind.endswith("IMUM") else None
    b = f.pick(f.input, f.constant)(_broadcast(f, shape), like=like)
    y = f.tensor(np.broadcast_shapes(a.shape, b.shape), like=like)
    if len(kind) > 3:
        return f.op(kind, f.pick([a, b], [b, a]), y)
    return f.op(
        kind, f.pick([a, b], [b, a]), y, kind.title(), fusedActivationFunction=_activation(f)
    )


@case("DIV", types=NOT_WIDE)
def division(kind, f):
    """TensorFlow Lite Micro's result is undefined for a divisor of zero, and for a tiny gain."""
    shape = f.shape()
    a = f.input(f.pick(shape, shape, _broadcast(f, shape)))
    b = f.pick(f.input, f.constant)(_broadcast(f, shape), zero_point=f.size(20, -20))
    if not f.is_float:
        side = f.pick(1, -1)
        limit = f.tensor([1], like=b, data=[b.zero_point + side])
        b = f.op("MAXIMUM" if side > 0 else "MINIMUM", [b, limit], f.tensor(b.shape, like=b))
    scale = None if f.is_float else a.scale / b.scale / f.random.uniform(64, 200)
    y = f.tensor(np.broadcast_shapes(a.shape, b.shape), scale=scale)
    return f.op(kind, [a, b], y, "Div", fusedActivationFunction=_activation(f))


@case("ADD_N", types=NOT_WIDE)
def sum_of_several(kind, f):
    x = f.input(f.shape())
    others = [f.pick(f.input, f.constant)(x.shape, like=x) for _ in range(f.size(3))]
    return f.op(
        kind, [x, *others], f.tensor(x.shape, scale=x.scale and x.scale * f.size(40, 5) / 7)
    )


@case("PRELU")
def prelu(kind, f):
    x = f.input(f.shape())
    shape = f.pick(x.shape[-1:], _broadcast(f, x.shape))
    slopes = f.constant(shape) if f.is_float else f.constant(shape, "int8", 0.005)
    return f.op(kind, [x, slopes], f.tensor(x.shape))


def _all_values(f, scale=None, zero_point=None):
    """Its calls hold nearly every int8."""
    return f.input([2, 300], None, scale, zero_point)


@case("RELU", "RELU6", "ABS", "LEAKY_RELU")
@case("HARD_SWISH", "ELU", types=NOT_WIDE)
@case("EXP", "SIN", "COS", "NEG", "SQUARE", "FLOOR", "CEIL", "ROUND", types=["float32"])
def function(kind, f):
    x = _all_values(f)
    y = f.tensor(x.shape, like=f.pick(x, None, None))
    if kind == "LEAKY_RELU":
        return f.op(kind, [x], y, "LeakyRelu", alpha=f.pick(0.2, 0.01, -0.5, 1.5))
    return f.op(kind, [x], y)


@case("RSQRT", types=["int8"])
def rsqrt(kind, f):
    x = _all_values(f, zero_point=-128)
    return f.op(kind, [x], f.tensor(x.shape, zero_point=-128))


@case("LOGISTIC", "TANH")
def sigmoid(kind, f):
    if f.dtype == "int16":
        x = _all_values(f, f.pick(2**-12, 2**-11, 2**-13, *2 ** f.random.uniform(-15, -9, 3)))
        return f.op(kind, [x], f.tensor(x.shape, None, 2**-15))
    x = _all_values(f, 2 ** f.random.uniform(-8, 0))
    return f.op(
        kind, [x], f.tensor(x.shape, None, *((2**-7, 0) if kind == "TANH" else (2**-8, -128)))
    )


@case("SOFTMAX")
def softmax(kind, f):
    wide = f.dtype == "int16"
    x = f.input(f.shape(), None, 2 ** f.random.uniform(-7, 0) / (256 if wide else 1))
    to = ("int16", 2**-15, 0) if wide else f.pick(("int8", 2**-8, -128), ("int16", 2**-16, -32768))
    y = f.tensor(x.shape) if f.is_float else f.tensor(x.shape, *to)
    return f.op(kind, [x], y, "Softmax", beta=f.pick(1.0, 1.0, 0.7))


@case("LOG_SOFTMAX", "L2_NORMALIZATION", types=NOT_WIDE)
def along_rows(kind, f):
    x = f.input([f.size(40), f.size(30)], None, 2 ** f.random.uniform(-7, 1))
    if kind == "LOG_SOFTMAX":
        return f.op(kind, [x], f.tensor(x.shape, None, 2**-4, 127))
    return f.op(kind, [x], f.tensor(x.shape, None, 2**-7, 0), "L2Norm")


@case("QUANTIZE", types=INTEGERS)
def quantize(kind, f):
    other = f.pick("int8", "int16", "int32", "uint8" if f.dtype == "int8" else "int8")
    given, to = f.pick((f.dtype, other), (other, f.dtype))
    scales = {"int32": 2 ** f.random.uniform(-30, -28)}
    x = f.input([2, 300], given, scales.get(given))
    return f.op(kind, [x], f.tensor(x.shape, to, 1e-5 if to == "int32" else None))


@case("RESIZE_NEAREST_NEIGHBOR")
@case("RESIZE_BILINEAR", types=NOT_WIDE)
def resize(kind, f):
    x = f.input([f.pick(1, 2), f.size(7), f.size(7), f.size(9)])
    size = [f.pick(2 * n, 4 * n, f.size(12)) for n in x.shape[1:3]]
    mode = f.pick({}, {"alignCorners": True}, {"halfPixelCenters": True})
    y = f.tensor([x.shape[0], *size, x.shape[3]], like=x)
    return f.op(kind, [x, f.ints(size)], y, kind.title().replace("_", ""), **mode)


@case("PAD", "PADV2")
@case("MIRROR_PAD", types=NOT_WIDE)
def pad(kind, f):
    x = f.input(f.shape())
    amounts = [[f.size(min(size - 1, 3), 0) for _ in range(2)] for size in x.shape]
    y = f.tensor(np.sum(amounts, 1) + x.shape, like=x)
    if kind == "MIRROR_PAD":
        return f.op(kind, [x, f.ints(amounts)], y, "MirrorPad", mode=f.pick(0, 1))
    return f.op(kind, [x, f.ints(amounts), *([f.constant([1], like=x)] * (kind == "PADV2"))], y)


@case("CONCATENATION", "PACK")
def join(kind, f):
    x = f.input(f.shape(most_rank=3 if kind == "PACK" else 4))
    axis = f.size(len(x.shape) - (kind != "PACK"), 0)

    def another():
        resized = [f.size(4) if i == axis and kind != "PACK" else n for i, n in enumerate(x.shape)]
        return f.pick(f.input, f.input, f.constant)(resized, like=x)

    parts = [x, *(another() if f.pick(1, 1, 0) else x for _ in range(f.size(3)))]
    shape = (np.stack if kind == "PACK" else np.concatenate)(
        [np.zeros(p.shape) for p in parts], axis
    ).shape
    count = {"valuesCount": len(parts)} if kind == "PACK" else {}
    axis -= f.pick(0, len(shape))
    return f.op(kind, parts, f.tensor(shape, like=x), kind.title(), axis=axis, **count)


@case("SPLIT", "SPLIT_V", "UNPACK")
def split(kind, f):
    shape, count = f.shape(2), f.size(3)
    axis = f.size(len(shape) - 1, 0)
    sizes = {"SPLIT": [shape[axis]] * count, "UNPACK": [1] * count}.get(
        kind, [f.size(4) for _ in range(count)]
    )
    x = f.input([*shape[:axis], sum(sizes), *shape[axis + 1 :]])
    parts = [
        f.tensor([*shape[:axis], *[n] * (kind != "UNPACK"), *shape[axis + 1 :]], like=x)
        for n in sizes
    ]
    if kind == "UNPACK":
        return f.op(kind, [x], parts, "Unpack", num=count, axis=axis)
    if kind == "SPLIT":
        return f.op(kind, [f.ints(axis), x], parts, "Split", numSplits=count)
    return f.op(kind, [x, f.ints([-1, *sizes[1:]]), f.ints(axis)], parts, "SplitV", numSplits=count)


def sliced(f, x, slices):
    """By Python's own slices and indices."""
    masks, ends = {"beginMask": 0, "endMask": 0, "shrinkAxisMask": 0}, []
    for axis, part in enumerate(slices):
        if isinstance(part, int):
            masks["shrinkAxisMask"] |= 1 << axis
            part = slice(part, part + 1)
        masks["beginMask"] |= (part.start is None) << axis
        masks["endMask"] |= (part.stop is None) << axis
        ends.append([part.start or 0, part.stop or 0, part.step or 1])
    y = f.tensor(np.zeros(x.shape)[tuple(slices)].shape, like=x)
    return f.op("STRIDED_SLICE", [x, *map(f.ints, np.transpose(ends))], y, "StridedSlice", **masks)


@case("STRIDED_SLICE")
def strided_slice(kind, f):
    x = f.input(f.shape(2))

    def part(size, may_shrink):
        first = f.size(size - 1, 0)
        slices = [
            slice(first, None, f.size(3)),
            slice(None, None, -f.size(2)),
            slice(first - size, size + 2),
        ]
        return f.pick(
            *slices, slice(first, None, -1), slice(None, first + 1), *[first] * may_shrink
        )

    return sliced(f, x, [part(size, axis > 0) for axis, size in enumerate(x.shape)])


@case("SLICE")
def plain_slice(kind, f):
    x = f.input(f.shape())
    begin = [f.size(size - 1, 0) for size in x.shape]
    shape = [f.size(size - first) for size, first in zip(x.shape, begin, strict=True)]
    sizes = [
        -1 if first + n == size else n for first, n, size in zip(begin, shape, x.shape, strict=True)
    ]
    return f.op(kind, [x, f.ints(begin), f.ints(sizes)], f.tensor(shape, like=x))


@case("RESHAPE", "SQUEEZE", "TRANSPOSE", "REVERSE_V2", "BROADCAST_TO", "EXPAND_DIMS")
@case("GATHER", "GATHER_ND", types=NOT_WIDE)
def move(kind, f):
    x = f.input([f.size(4, 2), 1, f.size(5, 2), f.size(9, 2)])
    (rows, _, width, channels), order = x.shape, f.random.permutation(4)
    settings, shape, options = {
        "RESHAPE": ([[-1, channels]], [rows * width, channels], {}),
        "SQUEEZE": ([], [rows, width, channels], {"options": "Squeeze", "squeezeDims": [-3]}),
        "EXPAND_DIMS": ([[-2]], [rows, 1, width, 1, channels], {}),
        "TRANSPOSE": ([order], np.take(x.shape, order), {}),
        "REVERSE_V2": ([order[:1]], x.shape, {}),
        "BROADCAST_TO": ([[rows, 3, width, channels]], [rows, 3, width, channels], {}),
        "GATHER": ([[[1, 0, 1]]], [rows, 1, 1, 3, channels], {"options": "Gather", "axis": 2}),
        "GATHER_ND": ([[[1, 0], [0, 0], [1, 0]]], [3, width, channels], {}),
    }[kind]
    return f.op(kind, [x, *map(f.ints, settings)], f.tensor(shape, like=x), **options)


def _positions(f, shape, count):
    """From the data, and below `count`."""
    if f.pick(True, False):
        return f.op(
            "ARG_MAX",
            [f.input([*shape, count], "int8"), f.ints([len(shape)])],
            f.tensor(shape, "int32"),
            "ArgMax",
            outputType=schema.TensorType.INT32,
        )
    x = f.input(shape, "int8", (count - 0.1) / 255, -128)
    real = f.op("DEQUANTIZE", [x], f.tensor(shape, "float32"))
    return f.op("CAST", [real], f.tensor(shape, "int32"))


@case("GATHER at computed positions", types=["int8"])
def gather(_, f):
    x = f.pick(f.input, f.constant)(f.shape(2))
    axis = f.size(len(x.shape) - 1, 0)
    batch, picks = f.pick(0, f.size(axis, 0)), f.shape(1, 2)
    positions = _positions(f, x.shape[:batch] + picks, x.shape[axis])
    y = f.tensor(x.shape[:axis] + picks + x.shape[axis + 1 :], like=x)
    return f.op("GATHER", [x, positions], y, "Gather", axis=axis, batchDims=batch)


@case("EMBEDDING_LOOKUP", types=["int8"])
def embedding(kind, f):
    table, picks = f.constant([f.size(100), *f.shape(1, 2)]), f.size(9)
    y = f.tensor([picks, *table.shape[1:]], like=table)
    return f.op(kind, [_positions(f, [picks], table.shape[0]), table], y)


@case("CAST", types=INTEGERS)
def cast(kind, f):
    x = f.input(f.shape())
    if f.dtype == "int8" and f.pick(True, False):
        real = f.op(kind, [x], f.tensor(x.shape, "float32"))
        return f.op("QUANTIZE", [real], f.tensor(x.shape, scale=f.random.uniform(0.5, 2)))
    return f.op(kind, [x], f.tensor(x.shape, f.pick("int16", "int32"), 1.0, 0))


@case("SPACE_TO_DEPTH", "DEPTH_TO_SPACE", types=NOT_WIDE)
def blocks_in_depth(kind, f):
    block, (height, width, channels) = f.size(3, 2), (f.size(4) for _ in range(3))
    shapes = [[2, height * block, width * block, channels], [2, height, width, channels * block**2]]
    given, to = shapes if kind == "SPACE_TO_DEPTH" else shapes[::-1]
    x = f.input(given)
    return f.op(kind, [x], f.tensor(to, like=x), kind.title().replace("_", ""), blockSize=block)


@case("SPACE_TO_BATCH_ND", "BATCH_TO_SPACE_ND", types=NOT_WIDE)
def blocks_in_batch(kind, f):
    blocks, batch, channels = [f.size(3) for _ in range(f.size(2))], f.size(2), f.size(5)
    coarse, amounts = [f.size(5, 3) for _ in blocks], [[f.size(1, 0), f.size(1, 0)] for _ in blocks]
    if kind == "SPACE_TO_BATCH_ND":  # TensorFlow Lite Micro would pad with what its arena held
        amounts = np.zeros_like(amounts)
    fine = np.multiply(coarse, blocks) - np.sum(amounts, 1)
    shapes = [[batch, *fine, channels], [batch * prod(blocks), *coarse, channels]]
    given, to = shapes if kind == "SPACE_TO_BATCH_ND" else shapes[::-1]
    x = f.input(given)
    return f.op(kind, [x, f.ints(blocks), f.ints(amounts)], f.tensor(to, like=x))


@case("UNIDIRECTIONAL_SEQUENCE_LSTM")
def lstm(kind, f):
    batch, steps, features, units = f.size(2), f.size(5), f.size(20), f.size(20)
    time_major, wide = f.pick(False, True), f.dtype == "int16"
    x = f.input([*[batch, steps][:: -1 if time_major else 1], features])
    hidden = f.tensor(
        [batch, units],
        None,
        f.random.uniform(0.9, 1.2) / (32768 if wide else 128),
        0 if wide else f.size(9, -9),
        variable=True,
    )
    cell = f.tensor(
        [batch, units], "float32" if f.is_float else "int16", 2.0 ** -f.size(15, 9), variable=True
    )

    def weights(depth):
        if f.is_float:
            return f.tensor([units, depth], data=f.noise([units, depth], "float32") / depth**0.5)
        return f.constant([units, depth], "int8", f.random.uniform(0.005, 0.02) / depth**0.5, 0)

    def bias():
        values = f.random.randint(-9000, 9000, units) * (256 if wide else 1)
        return (
            f.constant([units])
            if f.is_float
            else f.tensor([units], "int64" if wide else "int32", 1e-4, data=values)
        )

    matrices = [weights(depth) for depth in [features] * 4 + [units] * 4]
    inputs = [
        x,
        *matrices,
        *[None] * 3,
        *(bias() for _ in range(4)),
        None,
        None,
        hidden,
        cell,
        *[None] * 4,
    ]
    options = {
        "fusedActivationFunction": TANH,
        "cellClip": f.pick(0.0, 10.0, 0.6),
        "timeMajor": time_major,
    }
    return f.op(
        kind,
        inputs,
        f.tensor([*x.shape[:2], units], like=hidden),
        "UnidirectionalSequenceLSTM",
        **options,
    )


@case("SVDF", types=NOT_WIDE)
def svdf(kind, f):
    batch, features, units, rank, memory = f.size(2), f.size(20), f.size(9), f.size(3), f.size(6)
    x, held = f.input([batch, features]), "float32" if f.is_float else f.pick("int8", "int16")
    state = f.tensor([batch, memory * units * rank], held, variable=True)
    by_feature = f.constant([units * rank, features], None, 0.01 / features**0.5, 0)
    by_time = f.constant([units * rank, memory], held, 0.003 / (256 if held == "int16" else 1), 0)
    if f.is_float:
        bias = f.constant([units])
    else:
        bias = f.tensor(
            [units], "int32", state.scale * by_time.scale, data=f.random.randint(-999, 999, units)
        )
    options = {"rank": rank, "fusedActivationFunction": f.pick(NONE, RELU)}
    return f.op(
        kind, [x, by_feature, by_time, bias, state], f.tensor([batch, units]), "SVDF", **options
    )


@case("ASSIGN_VARIABLE")
def history(kind, f):
    """The last few rows of the input, kept in a variable. An integer one may be held in float."""
    rows, new, channels = f.size(5), f.size(3), f.size(9)
    x, in_float = f.input([1, new, channels]), f.dtype != "float32" and f.pick(False, True)

    def handle():
        return f.op(
            "VAR_HANDLE",
            [],
            f.tensor([], "resource"),
            "VarHandle",
            container="",
            sharedName="history",
        )

    if f.pick(True, True, False):
        f.op("CALL_ONCE", [], [], "CallOnce", initSubgraphIndex=1)
        f.start_subgraph()
        shape = [1, rows, channels]
        first = (
            f.tensor(shape, "float32", data=np.zeros(shape))
            if in_float
            else f.constant(shape, like=x)
        )
        f.op(kind, [handle(), first], [])
        f.graph = f.main
    variable = handle()
    old = f.op(
        "READ_VARIABLE",
        [variable],
        f.tensor([1, rows, channels], **({"dtype": "float32"} if in_float else {"like": x})),
    )
    old = f.op("QUANTIZE", [old], f.tensor(old.shape, like=x)) if in_float else old
    window = f.op(
        "CONCATENATION",
        [old, x],
        f.tensor([1, rows + new, channels], like=x),
        "Concatenation",
        axis=1,
    )
    kept = sliced(f, window, [slice(None), slice(-rows, None), slice(None)])
    kept = f.op("DEQUANTIZE", [kept], f.tensor(kept.shape, "float32")) if in_float else kept
    f.op(kind, [variable, kept], [])
    return window
