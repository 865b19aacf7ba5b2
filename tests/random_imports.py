"""Random .tflite and ONNX files, each held to its format's own runtime."""

import random
import warnings
from math import prod

import numpy as np
import torch

import cortex_m
from cortex_m.bench.tflm import run_tflm
from cortex_m.tests import support
from cortex_m.tests.onnx_files import Net, imported, oracle
from cortex_m.tests.random_graphs import assert_near
from cortex_m.tests.tflite_cases import CASES, sliced
from cortex_m.tests.tflite_files import File, as_tensors, assert_same, compiled_from


class Chain(File):
    """Where a case asks for an input, it gets an earlier result, moved into that shape."""

    def __init__(self, seed, dtype):
        super().__init__(seed, dtype)
        self.results = []

    def _moved(self, kind, x, setting, shape):
        return self.op(kind, [x, self.ints(setting)], self.tensor(shape, like=x))

    def _reshaped(self, x, shape):
        return self._moved("RESHAPE", x, shape, shape)

    def input(self, shape, *given, **named):
        wanted = self.tensor(shape, *given, **named)
        usable = [x for x in self.results if x.dtype == wanted.dtype == self.dtype]
        if not usable:
            return super().input(shape, like=wanted)
        x = self.pick(usable[-1], usable[-1], *usable)
        if given or named:
            x = self.op("QUANTIZE", [x], self.tensor(x.shape, like=wanted))
        # Some of it comes from the earlier result, and the rest is padding.
        inner = [
            self.size(size, max(size - 2, 1)) if self.pick(0, 0, 1) else size for size in shape
        ]
        flat, count = self._reshaped(x, [prod(x.shape)]), prod(inner)
        repeats = -(-count // flat.shape[0])
        flat = self._moved("BROADCAST_TO", flat, [repeats, *flat.shape], [repeats, *flat.shape])
        flat = sliced(self, self._reshaped(flat, [prod(flat.shape)]), [slice(-count, None)])
        order = self.pick(np.arange(len(shape)), self.random.permutation(len(shape)))
        x = self._moved(
            "TRANSPOSE", self._reshaped(flat, np.take(inner, order.argsort())), order, inner
        )
        before = [self.size(size - own, 0) for size, own in zip(shape, inner, strict=True)]
        return self._moved(
            "PAD", x, np.transpose([before, np.subtract(shape, inner) - before]), shape
        )


def check_tflite(seed, folder, on_device=True):
    """Six operators that feed one another have TensorFlow Lite Micro's bits."""
    f, outputs = Chain(seed, ("int8", "int8", "int16")[seed % 3]), []
    # RSQRT needs an input that is not negative, which only its own case is sure to give it.
    kinds = [kind for kind, (_, types) in CASES.items() if f.dtype in types and kind != "RSQRT"]
    for kind in f.random.permutation(kinds)[:6]:
        results = CASES[kind][0](f)
        results = results if isinstance(results, list) else [results]
        f.results += [x for x in results if x.zero_point == 0 or x.dtype == "int8"]
        outputs += results if f.pick(True, False) else []
    data, inputs = f.finish(list(dict.fromkeys([*outputs, *results]))), f.calls(4)
    compiled = compiled_from(data, folder, target=f.pick(*support.ONE_TARGET_PER_ISA))
    expected = run_tflm(data, inputs)
    assert_same(compiled.run_integers(as_tensors(inputs)), expected)
    assert_same(support.run_pte(compiled.pte, as_tensors(inputs)), expected)
    if on_device:
        assert_same(support.run_on_qemu(compiled, as_tensors(inputs)).outputs, expected)


def _onnx_step(n, r, x, shape):
    """Adds a few nodes after an NCHW tensor."""
    (_, channels, height, width), axis = shape, r.randint(1, 3)
    kernel, outputs = [r.randint(1, min(3, size)) for size in shape[2:]], r.randint(2, 9)
    window = {"kernel_shape": kernel, "strides": [r.randint(1, 2), r.randint(1, 2)]}
    window["pads"] = [r.randrange(size) for size in kernel * 2]
    spread = (channels * prod(kernel)) ** -0.5

    def convolution():
        return n.Conv(x, n.weights(outputs, channels, *kernel, spread=spread), **window)

    def ranked():
        best = n.TopK(x, [r.randint(1, shape[axis])], axis=axis, outputs=2)
        return r.choice((best[0], n.GatherElements(n.Tanh(x), best[1], axis=axis)))

    def recurrent():
        operator, gates = r.choice(((n.LSTM, 4), (n.GRU, 3), (n.RNN, 1)))
        weights = n.weights(1, gates * outputs, width), n.weights(1, gates * outputs, outputs)
        steps = n.Reshape(n.Slice(x, [0], [4], [1]), [-1, height, width])
        return n.Transpose(operator(steps, *weights, hidden_size=outputs), perm=[1, 0, 2, 3])

    def largest():
        mean = n.ReduceMean(x, axes=[axis])
        return n.Where(n.Greater(x, mean), x, mean)

    steps = [
        *[convolution, lambda: n.Relu(convolution())] * 2,
        *(ranked, recurrent, largest),
        lambda: n.Conv(x, n.weights(channels, 1, *kernel, spread=0.6), group=channels, **window),
        lambda: n.ConvTranspose(x, n.weights(channels, outputs, 2, 3), strides=[2, 1]),
        lambda: r.choice((n.MaxPool, n.AveragePool))(x, **window),
        lambda: r.choice((n.Tanh, n.HardSwish, n.Elu, n.LeakyRelu, n.Abs))(x),
        lambda: r.choice((n.Add, n.Mul, n.Max, n.PRelu))(x, n.weights(channels, 1, 1, spread=1)),
        lambda: n.Mul(x, n.Sigmoid(n.GlobalAveragePool(x))),
        lambda: n.Div(x, n.Add(n.ReduceL2(x, axes=[axis]), 0.5)),
        lambda: n.InstanceNormalization(x, *n.weights(2, channels, mean=1), epsilon=0.05),
        lambda: n.Concat(x, n.Tanh(x), axis=axis),
        lambda: n.Transpose(x, perm=[0, *r.sample((1, 2, 3), 3)]),
        lambda: n.Pad(x, [0, 0, 1, 0, 0, 0, 0, 2], mode=r.choice(("constant", "edge"))),
        lambda: n.Resize(x, None, [1, 1, 1.5, 2.0], mode=r.choice(("nearest", "linear"))),
        lambda: n.MatMul(x, n.weights(width, outputs, spread=width**-0.5)),
        lambda: n.CumSum(x, axis),
    ]
    return r.choice(steps)()


def check_onnx(seed, folder):
    """As imported it follows onnxruntime, and as compiled it stays near, on the device too."""
    r, net = random.Random(seed), Net()
    x = net.input(1, r.choice((1, 3, 8)), r.randint(4, 10), r.randint(4, 10))
    calls, shape = support.noise_calls(net.shapes, 12, seed), net.shapes[0]
    for _ in range(r.randint(2, 6)):
        path = net.save(folder, x := _onnx_step(net, r, x, shape))
        (expected,) = oracle(path, calls[:3])
        shape = expected.shape[1:]
    torch.testing.assert_close(imported(path)(*calls[0])[0], expected[0], atol=1e-4, rtol=1e-4)
    target, width = support.ONE_TARGET_PER_ISA[seed % 3], r.choice(("int8", "int16"))
    with warnings.catch_warnings(action="ignore"):
        options = {"activations": width, "io": width, **support.NO_SEARCH}
        compiled = cortex_m.compile(path, calls, target, **options)
    assert_near(compiled, [expected], support.assert_all_agree(compiled, calls[:3]))
