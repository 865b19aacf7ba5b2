"""Each family of ONNX operators against onnxruntime: as imported in float, and as compiled."""

import itertools
import random

import numpy as np
import pytest
import torch
from onnx import TensorProto, numpy_helper

import cortex_m
from cortex_m.tests import support
from cortex_m.tests.onnx_files import Net, imported, oracle

END = np.iinfo(np.int64).max


def functions(n):
    x = n.input(1, 12)
    plain = "Abs Erf Exp HardSigmoid HardSwish Neg Relu Sigmoid Sin Softplus Softsign Tanh Selu"
    yield from (getattr(n, name)(x) for name in plain.split())
    yield from (n.Elu(x, alpha=0.7), n.Celu(x, alpha=2.0), n.LeakyRelu(x, alpha=0.2))
    yield from (n.Clip(x, -0.5, 1.0), n.Clip(x, None, 0.3), n.Max(x, 0.1), n.Min([-0.2], x))
    yield n.Log(n.Add(n.Pow(x, 2.0), 1.0))
    yield n.Where(n.Greater(x, 0.0), x, n.Div(x, 4.0))
    yield n.Div(x, n.Add(n.Abs(x), 1.0))


def arithmetic(n):
    x, y = n.input(1, 4, 6), n.input(4, 1)
    yield from (n.Add(x, y), n.Sub(y, x), n.Mul(x, y), n.Max(x, y), n.Min(x, y, n.weights(6)))
    yield from (n.Sum(x, y, x), n.Mean(x, y), n.Sub(n.weights(4, 1), x))
    yield from (n.Div(x, n.Add(n.Abs(y), 0.5)), n.Div(n.weights(6), n.Add(n.Abs(x), 0.5)))
    yield from (n.PRelu(x, n.weights(*shape)) for shape in [(1,), (4, 1), (6,), (4, 6)])


def convolutions(n):
    x, line = n.input(1, 4, 7, 6), n.input(1, 4, 11)
    yield n.Conv(x, n.weights(6, 2, 3, 2), n.weights(6), group=2, pads=[0, 1, 2, 0])
    yield n.Relu(n.Conv(x, n.weights(4, 1, 3, 3), group=4, strides=[2, 2], auto_pad="SAME_UPPER"))
    yield n.Conv(line, n.weights(3, 4, 3), dilations=[2], pads=[4, 0])
    yield n.ConvTranspose(x, n.weights(4, 3, 3, 3), strides=[2, 2], pads=[0, 1, 1, 1])
    up = n.ConvTranspose(line, n.weights(4, 2, 4), n.weights(2), strides=[3], output_padding=[1])
    yield n.BatchNormalization(up, *n.weights(3, 2), [0.5, 2.0], epsilon=0.1)


def products(n):
    x, y = n.input(3, 8), n.input(2, 8, 5)
    yield n.Gemm(x, n.weights(4, 8), n.weights(4), transB=1)
    yield n.Gemm(x, n.weights(3, 2), n.weights(8, 1), transA=1, alpha=0.5, beta=2.0)
    yield from (n.MatMul(x, y), n.MatMul(n.weights(4, 8), y), n.MatMul(x, n.weights(8)))
    yield n.Add(n.weights(7), n.MatMul(y, n.weights(5, 7)))
    yield n.Einsum(x, y, equation="ij,bjk->bki")


def pooling(n):
    x, line = n.input(1, 3, 7, 8), n.input(1, 2, 9)
    window = {"kernel_shape": [3, 3], "strides": [2, 2]}
    yield from (n.MaxPool(x, **window, auto_pad=pad) for pad in ("SAME_UPPER", "SAME_LOWER"))
    yield from (n.AveragePool(x, **window, auto_pad=pad) for pad in ("SAME_UPPER", "SAME_LOWER"))
    yield n.AveragePool(x, **window, pads=[0, 1, 2, 0], count_include_pad=1)
    yield n.MaxPool(n.Pad(x, [0, 0, 0, 1, 0, 0, 1, 1], -np.inf), **window)
    yield n.MaxPool(line, kernel_shape=[2], strides=[2], ceil_mode=1)
    yield from (n.GlobalAveragePool(x), n.GlobalMaxPool(line), n.LpPool(x, **window))


def reductions(n):
    x = n.input(2, 5, 6)
    kinds = "Mean Max Min L1 L2 SumSquare LogSumExp".split()
    yield from (getattr(n, f"Reduce{k}")(x, axes=[-1], keepdims=i % 2) for i, k in enumerate(kinds))
    yield from (n.ReduceSum(x, [0, 2]), n.ReduceMean(x), n.CumSum(x, 1, reverse=1))
    best = n.TopK(x, [2], outputs=2)
    yield from (
        best[0],
        n.Gather(n.weights(6, 3), best[1]),
        n.GatherElements(n.Abs(x), best[1], axis=2),
    )
    yield from (n.ArgMax(x, axis=1), n.Cast(n.ArgMin(x, keepdims=0), to=TensorProto.INT64))


def normalisation(n):
    x = n.input(1, 4, 3, 8)
    yield from (n.Softmax(x, axis=1), n.LogSoftmax(x), n.LpNormalization(x, axis=1))
    yield n.LayerNormalization(x, n.weights(3, 8, mean=1), n.weights(3, 8), axis=-2)
    yield n.InstanceNormalization(x, n.weights(4, mean=1), n.weights(4))
    yield from (n.MeanVarianceNormalization(x), n.LRN(x, size=3, alpha=0.5))


def movement(n):
    x = n.input(1, 8, 4, 6)
    yield n.Reshape(n.Transpose(x, perm=[0, 2, 3, 1]), [0, -1, 8])
    yield n.Slice(x, [-1, 1], [-END, END], [3, 1], [-2, 3])
    yield n.Concat(*n.Split(x, [3, 5], axis=1, outputs=2)[::-1], axis=-3)
    yield from (n.Gather(x, [[0, -1], [2, 2]], axis=2), n.Flatten(n.Gather(x, 3, axis=1), axis=2))
    yield from (
        n.Pad(x, [0, 0, 1, 2, 0, 1, -1, 0], mode=m) for m in ("constant", "reflect", "edge")
    )
    yield from (n.DepthToSpace(x, blocksize=2, mode=mode) for mode in ("DCR", "CRD"))
    yield from (n.SpaceToDepth(x, blocksize=2), n.Tile(n.Squeeze(x, [0]), [1, 2, 1]))
    yield n.Expand(n.Unsqueeze(x, [-1]), [2])
    yield from (n.GatherND(x, [[0, 1], [0, 5]]), n.GatherElements(x, [[[[1, 0, 5]]]], axis=3))


def assignments(n):
    x, y = n.input(3, 4, 5), n.input(1, 4, 5)
    once = n.ScatterND(x, [[1]], y)
    yield n.ScatterND(once, [[-1]], n.Tanh(n.Gather(once, [0])))
    yield n.ScatterND(x, [[2]], y, reduction="add")
    yield n.ScatterElements(x, np.arange(20).reshape(1, 4, 5) % 3, y)


def resizing(n):
    x = n.input(1, 2, 4, 5)
    for mode, where in [
        ("nearest", "asymmetric"),
        ("linear", "half_pixel"),
        ("linear", "align_corners"),
        ("linear", "asymmetric"),
        ("cubic", "pytorch_half_pixel"),
    ]:
        yield n.Resize(x, None, None, [1, 2, 8, 7], mode=mode, coordinate_transformation_mode=where)
    yield n.Resize(n.input(1, 2, 6), None, [1.0, 1.0, 2.0], mode="linear")


def _recurrent_weights(n, gates, directions=1):
    rows = 4 * gates
    return [n.weights(directions, *shape) for shape in [(rows, 3), (rows, 4), (2 * rows,)]]


def recurrent_kernels(n):
    x, state = n.input(5, 2, 3), [n.Tanh(n.input(2, 2, 4)) for _ in range(2)]
    both = {"hidden_size": 4, "direction": "bidirectional"}
    yield from n.LSTM(x, *_recurrent_weights(n, 4, 2), None, *state, outputs=3, **both)
    backward = {"hidden_size": 4, "direction": "reverse", "linear_before_reset": 1}
    yield from n.GRU(x, *_recurrent_weights(n, 3), np.int32([5, 5]), outputs=2, **backward)


def recurrent_steps(n):
    x = n.input(2, 1, 3)
    yield n.GRU(x, *_recurrent_weights(n, 3), hidden_size=4)
    yield n.RNN(x, *_recurrent_weights(n, 1), hidden_size=4, direction="reverse")
    keras = {"activations": ["HardSigmoid", "Tanh", "Tanh"], "hidden_size": 4, "clip": 1.0}
    yield n.LSTM(x, *_recurrent_weights(n, 4), None, None, None, n.weights(1, 12), **keras)


def spectra(n):
    x = n.input(1, 96, 1)
    spectrum = n.STFT(x, 16, n.HannWindow(32), 32)
    mel = n.MelWeightMatrix(4, 32, 8000, 200.0, 3800.0)
    yield n.MatMul(n.ReduceSumSquare(spectrum, axes=[-1], keepdims=0), mel)
    yield n.DFT(x, onesided=1)


def shapes_and_branches(n):
    x = n.input(1, 6, 4)
    rows = n.Gather(n.Shape(x), [1])
    yield n.Reshape(x, n.Concat(n.Div(rows, [2]), [-1], axis=0))
    yield n.Add(x, n.Cast(n.Range(0, n.Gather(n.Shape(x), -1), 1), to=TensorProto.FLOAT))
    two = numpy_helper.from_array(np.float32([2]))
    yield n.Concat(x, n.ConstantOfShape(n.Shape(x), value=two), axis=1)
    for size in (6, 7):
        then, otherwise = n.inner(), n.inner()
        branches = then.graph(then.Tanh(x)), otherwise.graph(otherwise.Mul(x, n.weights(4)))
        yield n.If(n.Equal(rows, [size]), then_branch=branches[0], else_branch=branches[1])
    body = n.inner()
    turn, goes_on = body.input(dtype=TensorProto.INT64), body.input(dtype=TensorProto.BOOL)
    total = body.Add(body.input(1, 4), body.Gather(x, turn, axis=1))
    results = body.graph(body.Identity(goes_on), total, body.Neg(total))
    yield from n.Loop(3, True, n.weights(1, 4), body=results, outputs=2)
    yield n.SequenceAt(n.SplitToSequence(x, 2, axis=1), -1)


def opset_8(n):
    n.opset, x = 8, n.input(1, 2, 4, 4)
    yield from (n.Softmax(x), n.Clip(x, min=-1.0, max=0.5), n.Upsample(x, scales=[1.0, 1, 2, 3]))
    yield n.Upsample(x, scales=[1.0, 1, 2, 2], mode="linear")
    yield n.Slice(n.Pad(x, pads=[0, 0, 1, 1] * 2, value=0.5), starts=[1], ends=[9], axes=[2])
    yield n.Unsqueeze(n.Squeeze(n.Split(x, axis=1, outputs=2)[1], axes=[0, 1]), axes=[2])
    yield n.ReduceSum(n.Dropout(x), axes=[1])


def opset_23(n):
    n.opset, x = 23, n.input(1, 6, 8)
    yield from (n.Gelu(x, approximate="tanh"), n.Mish(x), n.ReduceMean(x, [1]))
    yield n.RMSNormalization(x, n.weights(8, mean=1))
    yield n.GroupNormalization(x, n.weights(6, mean=1), n.weights(6), num_groups=2)
    yield n.Attention(x, n.Tanh(x), x, q_num_heads=2, kv_num_heads=2, is_causal=1)
    yield n.Pad(n.Split(x, axis=2, num_outputs=3, outputs=3)[2], [2, 1], None, [1], mode="wrap")


FAMILIES = [
    *(functions, arithmetic, convolutions, products, pooling, reductions, normalisation, movement),
    *(assignments, resizing, recurrent_kernels, recurrent_steps, spectra, shapes_and_branches),
    *(opset_8, opset_23),
]


def assert_imported_exactly(path, names, call):
    results = zip(names, oracle(path, [call]), imported(path)(*call), strict=True)
    for name, (expected,), result in results:
        torch.testing.assert_close(
            result, expected, atol=1e-4, rtol=1e-4, msg=lambda text, name=name: f"{name}: {text}"
        )


@pytest.mark.parametrize("family", FAMILIES)
def test_a_family_follows_onnxruntime(family, tmp_path):
    names = list(family(net := Net()))
    path, calls = net.save(tmp_path, *names), support.noise_calls(net.shapes, 4, seed=2)
    assert_imported_exactly(path, names, calls[0])

    samples = support.noise_calls(net.shapes, 12, seed=1) + calls
    compiled = cortex_m.compile(path, samples, activations="int16", io="int16", **support.NO_SEARCH)
    results = compiled.decode(
        compiled.run_integers(compiled.encode(*map(torch.stack, zip(*calls, strict=True))))
    )
    for name, expected, result in zip(names, oracle(path, calls), results, strict=True):
        assert result.shape == expected.shape, name
        assert torch.equal(expected, result) or support.decibels(expected, result) > 33, name


def test_random_windows_are_imported_exactly(tmp_path):
    draw, net = random.Random(0), Net(19)
    x, names = net.input(1, 2, 9, 8), []
    for _ in range(40):
        kernel, strides = ([draw.randint(1, most) for _ in range(2)] for most in (4, 3))
        sliding = {"kernel_shape": kernel, "strides": strides}
        is_automatic = draw.random() < 0.3 and all(map(int.__ge__, kernel, strides))
        if is_automatic:
            sliding["auto_pad"] = draw.choice(["SAME_UPPER", "SAME_LOWER", "VALID"])
        else:
            sliding["pads"] = [draw.randrange(size) for size in kernel * 2]
            sliding["dilations"] = [draw.choice([1, 1, 2]) for _ in range(2)]
        rounding = {"ceil_mode": 0 if is_automatic else draw.randint(0, 1)}
        extra = [draw.randrange(stride) for stride in strides]
        names += [
            net.Conv(x, net.weights(2, 2, *kernel), **sliding),
            net.ConvTranspose(x, net.weights(2, 2, *kernel), [1.0, 2.0], **sliding),
            net.MaxPool(x, **sliding, **rounding),
            net.AveragePool(x, **sliding, **rounding, count_include_pad=draw.randint(0, 1)),
        ]
        if not is_automatic:
            weights = net.weights(2, 1, *kernel)
            names.append(net.ConvTranspose(x, weights, **sliding, output_padding=extra))
    assert_imported_exactly(net.save(tmp_path, *names), names, (torch.randn(1, 2, 9, 8),))


def test_every_way_to_resize_is_imported_exactly(tmp_path):
    net = Net(19)
    x, names = net.input(1, 2, 5, 6), []
    places = "half_pixel half_pixel_symmetric pytorch_half_pixel align_corners asymmetric".split()
    modes = [{"mode": "linear"}, {"mode": "cubic", "exclude_outside": 1, "cubic_coeff_a": -0.5}]
    modes += [
        {"nearest_mode": m} for m in "floor ceil round_prefer_floor round_prefer_ceil".split()
    ]
    targets = [([1, 1, 2.0, 3.0],), ([1, 1, 0.7, 1.6],), (None, [1, 2, 1, 9])]
    for place, mode, target in itertools.product(places, modes, targets):
        names.append(net.Resize(x, None, *target, coordinate_transformation_mode=place, **mode))
    assert_imported_exactly(net.save(tmp_path, *names), names, (torch.randn(1, 2, 5, 6),))
