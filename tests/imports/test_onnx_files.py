"""What surrounds the operators: options, names, external data, refusals and damage."""

import random

import numpy as np
import onnx
import pytest
import torch
from onnx import TensorProto, helper

import cortex_m
from cortex_m import CompileError
from cortex_m.cli.main import main
from cortex_m.tests import support
from cortex_m.tests.onnx_files import Net, imported, oracle


def classifier(n, *shape):
    x = n.input(*shape or (1, 2, 8, 8), name="image.1")
    x = n.Relu(n.Conv(x, n.weights(6, 2, 3, 3), n.weights(6), pads=[1] * 4, name="/stem/Conv"))
    x = n.MaxPool(x, kernel_shape=[2, 2], strides=[2, 2], name="pool */ 1")
    x = n.Reshape(x, n.Concat(n.Slice(n.Shape(x), [0], [1]), [-1], axis=0))
    return n.Gemm(x, n.weights(5, 96), n.weights(5), transB=1, name="/head/Gemm")


def test_a_file_runs_everywhere_under_its_own_names(tmp_path):
    net = Net()
    path = net.save(tmp_path, classifier(net, "N", 2, 8, 8))
    calls = support.noise_calls([(1, 2, 8, 8)], 24, seed=0)
    compiled = cortex_m.compile(
        path, calls, "cortex-m4", module_weights={"/stem": "per-channel"}, ram_budget=900
    )
    (result,) = support.assert_all_agree(compiled, calls[:4])
    assert support.decibels(oracle(path, calls[:4])[0], result) > 28
    report = compiled.report
    assert [x["name"] for x in report["inputs"] + report["outputs"]] == ["image.1", "/head/Gemm:0"]
    assert [(x["name"], x["weights"]) for x in report["layers"] if x["kernel"] != "view"] == [
        ("/stem/Conv", "int8 per-channel"),
        ("pool */ 1", None),
        ("/head/Gemm", "int8 per-tensor"),
    ]


def test_the_command_feeds_back_a_cache_that_the_file_scatters_into(tmp_path):
    net = Net()
    x = net.input(1, "features", name='frame "*/')
    cache, gain = net.input(2, 1, 4, name="cache.1"), net.input(name="gain")
    weights = net.weights(1, 12, 3), net.weights(1, 12, 4), None, None, net.Gather(cache, [0])
    _, hidden = net.GRU(
        net.Unsqueeze(x, [0]), *weights, hidden_size=4, linear_before_reset=1, outputs=2
    )
    level = net.Add(net.Mul(net.Gather(cache, [1]), gain), hidden)
    written = net.ScatterND(net.ScatterND(cache, [[0]], hidden), [[1]], level)
    path = net.save(tmp_path, net.MatMul(level, net.weights(4, 2)), written)
    frames = torch.randn(60, 1, 3, generator=torch.manual_seed(0))
    np.save(tmp_path / "frames.npy", frames)
    flags = ["--state", f"cache.1={written}", "--constants", "gain=0.5", "--io", "int16"]
    flags += ["--input-shapes", 'frame "*/=1,3', "--calibration", tmp_path / "frames.npy"]
    assert main(list(map(str, ["compile", path, *flags, "-o", tmp_path / "out", "--quiet"]))) == 0

    compiled = cortex_m.load(tmp_path / "out")
    (result,) = support.assert_all_agree(compiled, [(frame,) for frame in frames[:12]])
    held, expected = torch.zeros(2, 1, 4), []
    for frame in frames[:12]:
        (y,), (held,) = oracle(path, [(frame, held)], gain=np.array(0.5, np.float32))
        expected.append(y)
    assert support.decibels(torch.stack(expected), result) > 28


def test_a_window_streams(tmp_path):
    net = Net()
    x = net.Relu(net.Conv(net.input(1, 2, 16), net.weights(4, 2, 3), dilations=[2]))
    path = net.save(tmp_path, net.GlobalAveragePool(net.Conv(x, net.weights(3, 4, 3))))
    windows = torch.randn(16, 2, 16, generator=torch.manual_seed(0))
    whole = cortex_m.compile(path, windows, **support.NO_SEARCH)
    streamed = cortex_m.compile(path, windows, stream_axis=2, stream_step=2, **support.NO_SEARCH)
    session = streamed.start()
    *_, last = (session(step) for step in windows[:1].split(2, 2))
    assert torch.equal(last, whole(windows[:1]))
    assert streamed.report["macs"] < whole.report["macs"] / 3


def test_shapes_and_constants_decide_a_branch(tmp_path):
    net = Net()
    x, y = net.input("batch", "time", name="x"), net.input(2, "time", name="y")
    rate = net.input(name="rate", dtype=TensorProto.INT64)
    fast, slow = net.inner(), net.inner()
    branches = fast.graph(fast.Add(x, y)), slow.graph(slow.Mul(x, y))
    chosen = net.If(net.Equal(rate, 16000), then_branch=branches[0], else_branch=branches[1])
    path, call = net.save(tmp_path, chosen), (torch.randn(1, 5), torch.randn(2, 5))
    for given in (8000, 16000):
        module = imported(path, input_shapes={"x": [1, 5]}, constants={"rate": given})
        assert torch.equal(module(*call)[0], oracle(path, [call], rate=np.array(given))[0][0])
    for options, message in [
        ({}, r"'x' has the dynamic shape \['batch', 'time'\]; fix it with input_shapes"),
        ({"input_shapes": {"y": [3, 5]}}, r"'y' has the shape \[2, 'time'\], not \[3, 5\]"),
        ({"input_shapes": {"x": [1, 5]}}, "If in node .*\n.*constants="),
        ({"input_shapes": {"x": [1, 5]}, "constants": {"rate": 0.5}}, "'rate' cannot be 0.5"),
        ({"constants": {"sr": 1}}, "constants names 'sr'"),
    ]:
        with pytest.raises(CompileError, match=message):
            cortex_m.compile(path, [call], **options)


def test_weights_among_the_inputs_dead_nodes_functions_and_any_order(tmp_path):
    net = Net()
    y = net.Tanh(net.Twice(classifier(net), domain="own"))
    net.NonZero(y)
    model, opsets = net.model(y), [helper.make_opsetid("", 17)]
    twice = [helper.make_node("Add", ["a", "a"], ["b"])]
    model.functions.append(helper.make_function("own", "Twice", ["a"], ["b"], twice, opsets))
    model.opset_import.append(helper.make_opsetid("own", 1))
    model.graph.node.reverse()
    for x in model.graph.initializer:
        model.graph.input.append(helper.make_tensor_value_info(x.name, x.data_type, x.dims))
    onnx.save(model, path := tmp_path / "net.onnx")
    x = torch.randn(1, 2, 8, 8)
    torch.testing.assert_close(imported(path)(x)[0], oracle(path, [(x,)])[0][0])


def test_external_data_must_lie_in_the_models_folder(tmp_path):
    (folder := tmp_path / "model").mkdir()
    net, x = Net(), torch.randn(1, 2, 8, 8)
    path = net.save(folder, classifier(net), save_as_external_data=True, location="weights.bin")
    torch.testing.assert_close(imported(path)(x)[0], oracle(path, [(x,)])[0][0])

    data = (folder / "weights.bin").read_bytes()
    (tmp_path / "outside.bin").write_bytes(data)
    (folder / "link.bin").symlink_to(tmp_path / "outside.bin")
    (folder / "short.bin").write_bytes(data[:100])
    for location, message in [
        ("../outside.bin", "must lie in the model's folder"),
        (str(tmp_path / "outside.bin"), "must lie in the model's folder"),
        ("link.bin", "must lie in the model's folder"),
        ("absent.bin", "there is no such file"),
        ("short.bin", "damaged|inconsistent"),
    ]:
        model = onnx.load(path, load_external_data=False)
        for entry in (e for t in model.graph.initializer for e in t.external_data):
            entry.value = location if entry.key == "location" else entry.value
        (folder / "moved.onnx").write_bytes(model.SerializeToString())
        with pytest.raises(CompileError, match=message):
            cortex_m.compile(folder / "moved.onnx", x)


def test_one_error_lists_every_unsupported_operator(tmp_path):
    net = Net()
    x = net.Conv(net.input(1, 2, 4, 4, 4), net.weights(2, 2, 3, 3, 3), name="volume")
    x = net.Det(net.ReduceProd(x, axes=[1], name="product"), name="determinant")
    x = net.Mystery(net.Pow(x, net.Relu(x), name="power"), domain="com.example", name="custom")
    path = net.save(tmp_path, net.NonZero(net.Relu(x), name="last"))
    with pytest.raises(CompileError) as refusal:
        cortex_m.compile(path, torch.randn(8, 2, 4, 4, 4))
    listed = [line.strip() for line in str(refusal.value).splitlines() if " in node " in line]
    assert listed == [
        "Conv in node 'volume'",
        "ReduceProd in node 'product'",
        "Det in node 'determinant'",
        "Pow in node 'power'",
        "com.example.Mystery in node 'custom'",
        "NonZero in node 'last'",
    ]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (
            lambda n, x: n.MatMul(x, n.weights(5, 2), name="fc"),
            "inconsistent at the MatMul node 'fc'",
        ),
        (lambda n, x: n.Add(x, "nowhere"), "nothing computes 'nowhere'"),
        (lambda n, x: n.Add(x, "ring:0", name="ring"), "cycle"),
        (lambda n, x: n.Relu(x, slope=2.0), "attribute: slope"),
        (lambda n, x: n.Mul(x, [np.nan]), "holds NaN"),
        (lambda n, x: n.Gather(x, [4], axis=1), "out of range"),
        (lambda n, x: n.Add(x, n.ConstantOfShape([1 << 20, 1 << 20, 4])), "too large"),
        (lambda n, x: n.Pad(x, [0, 1 << 40, 0, 0], mode="edge"), "too large"),
    ],
)
def test_an_inconsistent_file_is_told_where(build, message, tmp_path):
    net = Net()
    with pytest.raises(CompileError, match=message):
        cortex_m.compile(net.save(tmp_path, build(net, net.input(1, 4))), torch.randn(8, 4))


def _mutated(model, draw):
    """One number or name is changed, so that the file still parses."""
    model = onnx.load_from_string(model.SerializeToString())
    number = draw.choice([0, 1, -1, 2, 3, 7, -9, 1 << 20, 1 << 40])
    node, tensor = draw.choice(model.graph.node), draw.choice(model.graph.initializer)
    lists = [x.ints for x in node.attribute if x.ints] + [tensor.dims] * bool(tensor.dims)
    kind = draw.randrange(5)
    if kind == 0:
        node.op_type = draw.choice(model.graph.node).op_type
    elif kind == 1:
        node.input[draw.randrange(len(node.input))] = draw.choice([tensor.name, "", *node.output])
    elif kind == 2 and tensor.data_type == TensorProto.INT64:
        tensor.raw_data = np.int64(number).tobytes() + tensor.raw_data[8:]
    elif kind == 3:
        tensor.data_type = draw.randrange(30)
    elif lists:
        values = draw.choice(lists)
        values[draw.randrange(len(values))] = number
    return model.SerializeToString()


def test_a_mutated_file_is_imported_or_refused(tmp_path):
    draw, net = random.Random(0), Net()
    rows = net.Reshape(classifier(net), [5, 1, 1])
    y = net.LSTM(rows, net.weights(1, 8, 1), net.weights(1, 8, 2), hidden_size=2)
    model = net.model(net.Resize(net.Pad(y, [1, 0, 0, 0] * 2), None, None, [7, 1, 2, 4]))
    data, path = model.SerializeToString(), tmp_path / "net.onnx"
    structure = len(data) - sum(x.ByteSize() for x in model.graph.initializer)
    files = [data[: draw.randrange(len(data))] for _ in range(30)]
    files += [_mutated(model, draw) for _ in range(120)]
    for _ in range(150):
        changed, at = (
            bytearray(data),
            draw.choice([draw.randrange(structure), -draw.randrange(300)]),
        )
        changed[at] = draw.choice([draw.randrange(256), changed[at] ^ 1])
        files.append(changed)
    refused = 0
    for content in files:
        path.write_bytes(content)
        try:
            module = imported(path)
        except CompileError:
            refused += 1
        else:
            assert len(module.graph.nodes) > 1
    assert 100 < refused < len(files)


def test_reading_and_writing_at_positions_that_are_inputs(tmp_path):
    net = Net()
    x, at = net.input(3, 4, 2), net.input(1, 2, dtype=TensorProto.INT64)
    row, picks = net.GatherND(x, at), net.Expand(net.Slice(at, [0], [1], [1]), [3, 1, 2])
    outputs = (
        row,
        net.GatherND(x, net.Slice(picks, [0], [1], [2]), batch_dims=1),
        net.ScatterND(x, at, net.Neg(row)),
        net.ScatterND(x, at, row, reduction="add"),
        net.ScatterElements(x, picks, net.ReduceMax(x, axes=[1]), axis=1),
    )
    path = net.save(tmp_path, *outputs)
    calls = [(torch.randn(3, 4, 2), torch.tensor([[i % 5 - 2, i % 7 - 3]])) for i in range(16)]
    results = support.assert_all_agree(cortex_m.compile(path, calls), calls)
    for exact, result in zip(oracle(path, calls), results, strict=True):
        assert support.decibels(exact, result) > 30


def test_tokens_and_a_mask_are_inputs(tmp_path):
    net = Net()
    ids, hidden = (
        net.input(1, 3, dtype=TensorProto.INT32),
        net.input(1, 3, 1, dtype=TensorProto.BOOL),
    )
    path = net.save(tmp_path, net.Where(hidden, 0.0, net.Gather(net.weights(200, 4), ids)))
    draws = torch.randint(-200, 200, (16, 1, 3), generator=torch.manual_seed(0)).int()
    calls = [(x, x[..., None] % 3 == 0) for x in draws]
    (result,) = support.assert_all_agree(cortex_m.compile(path, calls), calls)
    assert support.decibels(oracle(path, calls)[0], result) > 30
