"""Whole .tflite files: their ports, the options, and the command line."""

import json
import subprocess

import numpy as np
import pytest
import torch

import cortex_m
from cortex_m.bench.tflm import run_tflm
from cortex_m.cli.main import main
from cortex_m.kernels.families.rescale import Rescale
from cortex_m.tests import support
from cortex_m.tests.tflite_cases import CASES, dense, weights_and_bias
from cortex_m.tests.tflite_files import (
    RELU,
    SAME,
    VALID,
    File,
    as_tensors,
    assert_same,
    compiled_from,
)


def convolved(f, x, channels, padding=SAME):
    size = [n - 2 * (padding == VALID) for n in x.shape[1:3]]
    inputs, y = (
        [x, *weights_and_bias(f, x, [channels, 3, 3, x.shape[3]])],
        f.tensor([x.shape[0], *size, channels]),
    )
    return f.op(
        "CONV_2D",
        inputs,
        y,
        "Conv2D",
        padding=padding,
        strideH=1,
        strideW=1,
        fusedActivationFunction=RELU,
    )


def residual_network(f, x):
    first = convolved(f, x, 8)
    added = f.op("ADD", [first, convolved(f, first, 8)], f.tensor(first.shape), "Add")
    pool = {"padding": VALID, "strideH": 2, "strideW": 2, "filterHeight": 2, "filterWidth": 2}
    halved = [x.shape[0], x.shape[1] // 2, x.shape[2] // 2, 8]
    return f.op("MAX_POOL_2D", [added], f.tensor(halved, like=added), "Pool2D", **pool)


def assert_as_tflm(f, outputs, folder, **options):
    """On the host, the device and the .pte."""
    data, inputs = f.finish(outputs), f.calls(4)
    compiled, expected = compiled_from(data, folder, **options), run_tflm(data, inputs)
    assert_same(compiled.run_integers(as_tensors(inputs)), expected)
    assert_same(support.run_on_qemu(compiled, as_tensors(inputs)).outputs, expected)
    assert_same(support.run_pte(compiled.pte, as_tensors(inputs)), expected)
    return compiled


def test_a_budget_keeps_the_bits_and_the_report_has_the_files_names(tmp_path):
    f = File()
    y = residual_network(f, f.input([1, 32, 16, 3]))
    report = assert_as_tflm(f, y, tmp_path, ram_budget=4500, target="cortex-m4").report
    assert report["arena_bytes"] <= 4500 and any(layer["streamed"] for layer in report["layers"])
    assert [layer["operator"] for layer in report["layers"]] == [
        "conv2d",
        "conv2d+add",
        "max_pool2d",
    ]
    names = [tensor.name for tensor in f.main.tensors]
    assert {layer["name"] for layer in report["layers"]} <= set(names)
    assert (report["inputs"][0]["name"], report["outputs"][0]["name"]) == (names[0], names[y])


def test_uint8_and_int32_ports_keep_their_types_and_order(tmp_path):
    f = File()
    pixels = f.input([1, 6, 5, 3], "uint8", 1 / 255, 0)
    x = f.op("QUANTIZE", [pixels], f.tensor(pixels.shape, "int8", 1 / 255, -128))
    scores = dense(f, x, 7)
    squashed = f.op("LOGISTIC", [scores], f.tensor(scores.shape, "int8", 1 / 256, -128))
    as_bytes = f.op("QUANTIZE", [squashed], f.tensor(scores.shape, "uint8", 1 / 256, 0))
    chosen = f.op("ARG_MAX", [scores, f.ints([1])], f.tensor([30], "int32"), "ArgMax", outputType=2)
    compiled = assert_as_tflm(f, [chosen, as_bytes, scores], tmp_path)
    assert support.operators(compiled).count("lookup") == 2  # the two at the end are one table
    assert [port["dtype"] for port in compiled.report["outputs"]] == ["int32", "uint8", "int8"]
    reopened, real = cortex_m.load(compiled.save(tmp_path / "out")), torch.rand(2, 6, 5, 3)
    assert_same(reopened(real), [y.numpy() for y in compiled(real)])
    assert_helper_rounds_alike(compiled, torch.linspace(-0.1, 1.1, 90), tmp_path)


def assert_helper_rounds_alike(compiled, reals, folder):
    values = ", ".join(f"{x.hex()}f" for x in reals.tolist())
    (compiled.save(folder / "out") / "main.c").write_text(
        f'#include <stdio.h>\n#include "model.h"\nint main(void) {{ const float x[] = {{{values}}};'
        f'for (int i = 0; i < {len(reals)}; i++) printf("%d ", (int)model_quantize(0, x[i])); }}'
    )
    subprocess.run(
        ["cc", "-Wall", "-Wextra", "-Werror", "main.c", "-o", "main"],
        cwd=folder / "out",
        check=True,
    )
    printed = subprocess.run([folder / "out" / "main"], capture_output=True, check=True).stdout
    encoded = compiled.encode(reals.reshape(-1, *compiled.report["inputs"][0]["shape"]))
    assert list(map(int, printed.split())) == encoded[0].flatten().tolist()


@pytest.mark.parametrize("dtype", ["int8", "int16"])
def test_a_float_boundary_rounds_as_the_files_own(dtype, tmp_path):
    f = File(dtype=dtype)
    real = f.input([1, 4, 10], "float32")
    flat = f.op("RESHAPE", [real, f.ints([1, 40])], f.tensor([1, 40], "float32"))
    x = f.op("QUANTIZE", [flat], f.tensor([1, 40]))
    outputs = [f.op("DEQUANTIZE", [y], f.tensor(y.shape, "float32")) for y in (dense(f, x, 5), x)]
    compiled = compiled_from(data := f.finish(outputs), tmp_path)
    ties = ((torch.arange(-200, 200) + 0.5) * np.float32(x.scale)).reshape(-1, 1, 4, 10)
    assert_same(compiled(ties), run_tflm(data, [ties.numpy()]))
    assert_helper_rounds_alike(compiled, ties.flatten(), tmp_path)
    assert [compiled.report["inputs"][0][key] for key in ("dtype", "file_dtype")] == [
        dtype,
        "float32",
    ]
    assert f"{dtype}, where the file has float32" in compiled.summary()
    assert "The .tflite has float32 here" in (tmp_path / "out" / "model.h").read_text()


def test_functions_left_in_float_become_a_table(tmp_path):
    f = File()
    y = f.op("DEQUANTIZE", [f.input([2, 300])], f.tensor([2, 300], "float32"))
    for kind in ("NEG", "SIN", "EXP"):
        y = f.op(kind, [y], f.tensor(y.shape, "float32"))
    compiled = assert_as_tflm(f, f.op("QUANTIZE", [y], f.tensor(y.shape)), tmp_path)
    assert support.operators(compiled) == ["lookup"]


def test_padding_and_shapes_fold_away(tmp_path):
    f = File()
    x, amounts = f.input([1, 5, 6, 3]), f.ints([[0, 0], [2, 0], [1, 1], [0, 0]])
    y = convolved(f, f.op("PAD", [x, amounts], f.tensor([1, 7, 8, 3], like=x)), 4, VALID)
    sizes, ends = f.op("SHAPE", [y], f.tensor([4], "int32"), "Shape", outType=2), [[0], [1], [1]]
    batch = f.op(
        "STRIDED_SLICE",
        [sizes, *map(f.ints, ends)],
        f.tensor([], "int32"),
        "StridedSlice",
        shrinkAxisMask=1,
    )
    shape = f.op("PACK", [batch, f.ints(120)], f.tensor([2], "int32"), "Pack", valuesCount=2)
    flat = f.op("RESHAPE", [y, shape], f.tensor([1, 120], like=y))
    assert support.operators(assert_as_tflm(f, dense(f, flat, 3), tmp_path)) == ["conv2d", "linear"]


def test_a_dilation_by_batches_pads_with_the_zero_point(tmp_path):
    f = File()
    x = f.input([1, 3, 1], zero_point=-7)
    y = f.op("SPACE_TO_BATCH_ND", [x, f.ints([2]), f.ints([[1, 0]])], f.tensor([2, 2, 1], like=x))
    (result,) = compiled_from(f.finish(y), tmp_path).run_integers(
        [torch.tensor([[[[1], [2], [3]]]], dtype=torch.int8)]
    )
    assert result.flatten().tolist() == [-7, 2, 1, 3]


def test_a_converters_dead_channel_leaves_its_layer_fast(tmp_path):
    f = File()
    x, scales = f.input([4, 16]), np.array([1e-9, 1e-9, *[0.003] * 6])
    bias = f.tensor([8], "int32", scales * x.scale, data=[1 << 30, -1 << 30, *range(6)])
    inputs = [x, f.constant([8, 16], "int8", scales, 0), bias]
    compiled = assert_as_tflm(
        f, f.op("FULLY_CONNECTED", inputs, f.tensor([4, 8]), "FullyConnected"), tmp_path
    )
    assert Rescale.of(compiled._graph.layers[0].operator) is not Rescale.ANY


@pytest.mark.parametrize("target", support.ONE_TARGET_PER_ISA)
def test_sums_that_overflow_wrap_round(target, tmp_path):
    f = File(dtype="int16")
    x, weights = (
        f.input([2, 4000]),
        f.tensor([3, 4000], "int8", 1e-5, 0, data=np.full([3, 4000], 127)),
    )
    inputs = [x, weights, f.tensor([3], "int32", 1e-5 * x.scale, data=[0, 1, 2])]
    data = f.finish(f.op("FULLY_CONNECTED", inputs, f.tensor([2, 3]), "FullyConnected"))
    loud = [np.abs(f.calls(2)[0]) - 1]
    run = support.run_on_qemu(compiled_from(data, tmp_path, target=target), as_tensors(loud))
    assert_same(run.outputs, run_tflm(data, loud))


def test_input_shapes_and_constants(tmp_path):
    def built(batch):
        f = File()
        x, gain = f.input([batch, 6]), f.input([1], scale=0.02, zero_point=0)
        y = dense(f, f.op("MUL", [x, gain], f.tensor(x.shape), "Mul"), 4)
        for tensor in f.main.tensors:
            if not tensor.buffer and len(tensor.shape) == 2:
                tensor.shapeSignature = [-1, tensor.shape[1]]
        return f, f.finish(y)

    (f, wanted), (_, stored) = built(3), built(1)
    first, second = (f.main.tensors[i].name for i in f.main.inputs)
    compiled = compiled_from(
        stored, tmp_path, input_shapes={first: [3, 6]}, constants={second: 0.5}
    )
    x = f.calls(4)[0]
    assert_same(
        compiled.run_integers(as_tensors([x])), run_tflm(wanted, [x, np.full([4, 1], 25, "int8")])
    )
    with pytest.raises(cortex_m.CompileError, match=r"has the shape \[-1, 6\], not \[1, 7\]"):
        compiled_from(stored, tmp_path, input_shapes={first: [1, 7]})
    with pytest.raises(cortex_m.CompileError, match=f"constants names 'x'.*{first}"):
        compiled_from(stored, tmp_path, constants={"x": 1})
    with pytest.raises(cortex_m.CompileError, match="activations cannot apply"):
        compiled_from(stored, tmp_path, activations="int16")


@pytest.mark.parametrize("keeps_scale", [True, False])
def test_state_gives_the_bits_of_feeding_back_by_hand(keeps_scale, tmp_path):
    f = File()
    x, old = f.input([1, 8]), f.input([1, 8])
    new = f.op(
        "ADD", [dense(f, x, 8), old], f.tensor([1, 8], like=old if keeps_scale else None), "Add"
    )
    data, frames = f.finish([new, dense(f, new, 3)]), f.calls(5)[0]
    compiled = compiled_from(data, tmp_path, state={f.main.tensors[old].name: 0})
    held, expected = np.full([1, 1, 8], old.zero_point, "int8"), []
    for frame in frames:
        result, y = run_tflm(data, [frame[None], held])
        steps = (result.astype(int) - new.zero_point) * new.scale / old.scale
        held = (steps.round() + old.zero_point).clip(-128, 127).astype("int8")
        expected.append(y[0])
    assert_same(support.run_on_qemu(compiled, as_tensors([frames])).outputs, [np.stack(expected)])


@pytest.mark.parametrize("time_axis", [1, 2])
def test_a_stream_has_the_bits_of_each_latest_window(time_axis, tmp_path):
    """Keras writes a 1-D convolution with time along the columns."""
    f, length = File(), 12
    frames = f.input([1, length, 5], "uint8")
    x = f.op("QUANTIZE", [frames], f.tensor(frames.shape))

    def along_time(size):
        return [size, 1] if time_axis == 1 else [1, size]

    for channels in (8, 4):
        _, steps, features = x.shape
        image = f.op(
            "EXPAND_DIMS",
            [x, f.ints([3 - time_axis])],
            f.tensor([1, *along_time(steps), features], like=x),
        )
        inputs = [image, *weights_and_bias(f, image, [channels, *along_time(3), features])]
        y = f.tensor([1, *along_time(steps - 2), channels])
        f.op("CONV_2D", inputs, y, "Conv2D", padding=VALID, strideH=1, strideW=1)
        x = f.op(
            "RESHAPE", [y, f.ints([1, -1, channels])], f.tensor([1, steps - 2, channels], like=y)
        )
    data = f.finish(dense(f, f.op("MEAN", [x, f.ints([1])], f.tensor([1, 4]), "Reducer"), 3))
    streamed = compiled_from(data, tmp_path, stream_axis=1, stream_step=1)
    assert streamed.report["macs"] < compiled_from(data, tmp_path).report["macs"] / 6
    new = f.noise([20, 5], "uint8")
    signal = np.concatenate([np.full([length - 1, 5], frames.zero_point, "uint8"), new])
    expected = run_tflm(data, [np.stack([signal[None, i : i + length] for i in range(20)])])
    assert_same(support.run_on_qemu(streamed, as_tensors([new[:, None, None]])).outputs, expected)


def assert_near_tflm(f, outputs, folder, least_db=25, oracle=None):
    data = f.finish(outputs)
    inputs = [f.noise([40, *x.shape], "float32") for x in f.main.inputs]
    compiled = compiled_from(
        data, folder, list(zip(*as_tensors(inputs), strict=True)), **support.NO_SEARCH
    )
    results = compiled.decode(compiled.run_integers(compiled.encode(*inputs)))
    for exact, rounded in zip(run_tflm(oracle or data, inputs), results, strict=True):
        assert support.decibels(torch.from_numpy(exact), rounded) > least_db
    for port in compiled.report["inputs"] + compiled.report["outputs"]:
        assert port["dim_order"] == sorted(port["dim_order"])
    return compiled


def test_a_float_file_goes_through_the_quantiser_and_keeps_its_order(tmp_path):
    f = File(dtype="float32")
    y, other = residual_network(f, f.input([1, 8, 6, 3])), f.input([1, 2, 3, 4])
    swapped = f.op("TRANSPOSE", [y, f.ints([0, 3, 1, 2])], f.tensor([1, 8, 4, 3]))
    compiled = assert_near_tflm(
        f, [y, swapped, f.op("TANH", [other], f.tensor(other.shape))], tmp_path
    )
    assert f.main.tensors[y].name in {layer["name"] for layer in compiled.report["layers"]}
    assert "conv2d+add" in support.operators(compiled)
    with pytest.raises(cortex_m.CompileError, match="not quantised yet"):
        cortex_m.compile(tmp_path / "model.tflite")


def test_hybrid_and_half_weights_are_read_as_real(tmp_path):
    def built(in_float):
        f = File(dtype="float32")
        x, scales = f.input([1, 12]), f.random.uniform(0.001, 0.003, 5).astype("float32")
        integers, bias = f.noise([5, 12], "int8"), f.noise([5], "float16")
        if in_float:
            constants = [
                f.tensor([5, 12], data=integers * scales[:, None]),
                f.tensor([5], data=bias),
            ]
        else:
            widened = f.op("DEQUANTIZE", [f.tensor([5], "float16", data=bias)], f.tensor([5]))
            constants = [f.tensor([5, 12], "int8", scales, 0, data=integers), widened]
        return f, f.op("FULLY_CONNECTED", [x, *constants], f.tensor([1, 5]), "FullyConnected")

    plain, y = built(in_float=True)
    assert_near_tflm(*built(in_float=False), tmp_path, 30, oracle=plain.finish(y))


def test_a_float_files_variables_become_state(tmp_path):
    f = File(2, "float32")
    outputs = [
        CASES[kind][0](f) for kind in ("UNIDIRECTIONAL_SEQUENCE_LSTM", "SVDF", "ASSIGN_VARIABLE")
    ]
    assert assert_near_tflm(f, outputs, tmp_path, 20).report["state_bytes"] > 0


def test_the_command_line_needs_no_data_and_takes_any_names(tmp_path, capsys):
    f = File()
    y = CASES["UNIDIRECTIONAL_SEQUENCE_LSTM"][0](f)
    for tensor in f.main.tensors:
        tensor.name += "*/ #error <b>\n\\"
    (tmp_path / "model.bin").write_bytes(f.finish(y))
    out = str(tmp_path / "out")
    assert (
        main(
            [
                "compile",
                str(tmp_path / "model.bin"),
                "-o",
                out,
                "--target",
                "cortex-m0plus",
                "--quiet",
            ]
        )
        == 0
    )
    assert main(["run", out, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["measured"]["instructions"] > 0
    assert "<b>" not in (tmp_path / "out" / "report.html").read_text()
