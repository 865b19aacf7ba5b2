"""Files that onnxruntime's own quantiser has made keep their scales."""

import numpy as np
import onnx
import pytest
import torch
from onnx import TensorProto
from onnxruntime.quantization import CalibrationDataReader, QuantFormat, QuantType, quantize_static

import cortex_m
from cortex_m.tests import support
from cortex_m.tests.onnx_files import Net, imported, oracle

SHAPE = (1, 3, 8, 8)
CALLS = support.noise_calls([SHAPE], 16, seed=0)
# Seven-bit weights: with eight, onnxruntime's own sums saturate on an x86 that has no VNNI.
INTEGER_OPERATORS = {
    "quant_format": QuantFormat.QOperator,
    "activation_type": QuantType.QUInt8,
    "reduce_range": True,
}


class Reader(CalibrationDataReader):
    def __init__(self):
        self._feeds = iter([{"x": x.numpy()} for (x,) in CALLS])

    def get_next(self):
        return next(self._feeds, None)


def residual(n, x):
    x = n.Relu(n.Conv(x, n.weights(8, 3, 3, 3), n.weights(8), pads=[0, 0, 1, 1], strides=[2, 2]))
    y = n.Clip(n.Conv(x, n.weights(8, 1, 3, 3), n.weights(8), pads=[1] * 4, group=8), 0.0, 6.0)
    x = n.Concat(n.Add(x, y), n.Mul(x, n.Sigmoid(y)), axis=1)
    x = n.Flatten(n.MaxPool(x, kernel_shape=[2, 2], strides=[2, 2]))
    x = n.Add(n.MatMul(x, n.weights(64, 12, spread=0.1)), n.weights(12))
    return n.Gemm(x, n.weights(6, 12), n.weights(6), transB=1)


def plain(n, x):
    x = n.MaxPool(n.Conv(x, n.weights(4, 3, 3, 3), n.weights(4)), kernel_shape=[3, 3])
    return n.MatMul(n.Reshape(x, [1, 64]), n.weights(64, 5))


def partly_float(n, x):
    x = n.Conv(x, n.weights(4, 3, 3, 3), n.weights(4))
    x = n.Div(n.Sub(x, n.ReduceMean(x, axes=[1])), n.Add(n.Abs(x), 1.0))
    return n.Conv(n.Erf(x), n.weights(2, 4, 3, 3))


def quantised(build, folder, **options):
    net = Net()
    model = net.model(build(net, net.input(*SHAPE, name="x")))
    quantize_static(
        onnx.shape_inference.infer_shapes(model), folder / "q.onnx", Reader(), **options
    )
    return folder / "q.onnx"


def scale_of_output(path):
    graph = onnx.load(path).graph
    (last,) = (node for node in graph.node if node.output[0] == graph.output[0].name)
    return next(onnx.numpy_helper.to_array(x) for x in graph.initializer if x.name == last.input[1])


@pytest.mark.parametrize(
    ("build", "options"),
    [
        (residual, {"per_channel": True}),
        (residual, {"activation_type": QuantType.QUInt8}),
        (plain, {"activation_type": QuantType.QUInt8, "weight_type": QuantType.QUInt8}),
        (plain, INTEGER_OPERATORS),
        (plain, {"extra_options": {"AddQDQPairToWeight": True, "DedicatedQDQPair": True}}),
    ],
)
def test_a_quantised_file_needs_no_data_and_keeps_its_scales(build, options, tmp_path):
    path = quantised(build, tmp_path, **options)
    compiled, step = cortex_m.compile(path), float(scale_of_output(path))
    assert compiled.report["outputs"][0]["scale"] == step
    assert compiled.report["weights"] == "as given"
    (result,), (expected,) = support.assert_all_agree(compiled, CALLS), oracle(path, CALLS)
    # Runtimes round a sum that lies near a tie in different ways. Nothing else may differ.
    errors = ((result - expected) / step).round().abs()
    assert errors.max() <= 2 and (errors == 0).float().mean() > 0.6


def test_what_a_file_leaves_in_float_is_calibrated(tmp_path):
    path = quantised(partly_float, tmp_path)
    with pytest.raises(cortex_m.CompileError, match=r"quantised only in part.*calibration data"):
        cortex_m.compile(path)
    compiled = cortex_m.compile(path, CALLS)
    assert compiled.report["outputs"][0]["scale"] == float(scale_of_output(path))
    result = compiled(torch.cat([x for (x,) in CALLS]))
    assert support.decibels(oracle(path, CALLS)[0][:, 0], result) > 38


def test_integer_inputs_and_outputs_keep_their_integers(tmp_path):
    net = Net()
    x = net.DequantizeLinear(net.input(1, 8, dtype=TensorProto.INT8), 0.05, np.int8(-7))
    weights = net.DequantizeLinear(np.int8(net.weights(8, 4, spread=30)), 0.01)
    path = net.save(tmp_path, net.QuantizeLinear(net.MatMul(x, weights), 0.11, np.int8(3)))
    integers = torch.randint(-128, 128, (32, 1, 8), generator=torch.manual_seed(0)).char()
    compiled = cortex_m.compile(path)
    (result,), (expected,) = compiled.run_integers([integers]), oracle(path, integers[:, None])
    assert (result.int() - expected).abs().max() <= 1 and (result == expected).float().mean() > 0.9
    assert support.operators(compiled) == ["linear"]


def test_four_bit_weights_saturate_and_four_bit_activations_are_refused(tmp_path):
    net, x = Net(21), torch.randn(1, 4)
    net.initializers.append(onnx.helper.make_tensor("zero", TensorProto.INT4, [], [0]))

    def rounded(given):
        return net.DequantizeLinear(net.QuantizeLinear(given, 0.02, "zero"), 0.02, "zero")

    y = net.MatMul(net.input(1, 4), rounded(net.weights(4, 3)))
    path = net.save(tmp_path, y)
    torch.testing.assert_close(imported(path)(x)[0], oracle(path, [(x,)])[0][0])
    with pytest.raises(cortex_m.CompileError, match="must have 8 or 16 bits"):
        imported(net.save(tmp_path, rounded(y)))
