"""A .tflite that cannot run, or is damaged, gets a clear refusal."""

import os

import numpy as np
import pytest

import cortex_m
from cortex_m.bench.tflm import packed
from cortex_m.frontends.imported import ModelFile
from cortex_m.frontends.tflite import import_model
from cortex_m.tests.tflite_cases import CASES, dense
from cortex_m.tests.tflite_files import File, compiled_from

MUTATIONS = int(os.environ.get("CORTEX_M_TFLITE_MUTATIONS", "600"))


@pytest.mark.parametrize("dtype", ["int8", "float32"])
def test_one_error_lists_every_unsupported_operator(dtype, tmp_path):
    f = File(dtype=dtype)
    y = f.input([1, 8])
    for kind in ("SignalRfft", "LOCAL_RESPONSE_NORMALIZATION", "WHILE", "SignalRfft"):
        y = dense(f, f.op(kind, [y], f.tensor([1, 8])), 8)
    y = f.op("TILE", [y, f.input([2], "int32")], f.tensor([1, 16], like=y))
    with pytest.raises(cortex_m.CompileError, match="5 operators cannot run") as caught:
        compiled_from(f.finish(y), tmp_path)
    message = str(caught.value)
    assert "custom operator 'SignalRfft' in 'graph1/tensor1', 'graph1/tensor13'" in message
    for part in (
        "LOCAL_RESPONSE_NORMALIZATION",
        "WHILE",
        "unroll=True",
        "indices must be constant",
    ):
        assert part in message
    assert "FULLY_CONNECTED" not in message


def test_an_old_uint8_model_is_told_to_convert(tmp_path):
    f = File(dtype="uint8")
    with pytest.raises(cortex_m.CompileError, match="not uint8; convert the whole model to int8"):
        compiled_from(f.finish(CASES["MAX_POOL_2D"][0](f)), tmp_path)


def _set(item, **fields):
    vars(item).update(fields)


INCONSISTENT = {
    "has no tensor 99": lambda m, g: _set(g.operators[0], inputs=[0, 99]),
    "has no buffer 50": lambda m, g: _set(g.tensors[1], buffer=50),
    "has 8 of its 32 bytes": lambda m, g: _set(m.buffers[1], data=np.zeros(8, "uint8")),
    r"shape \[1, 4\], not \[1, 5\]": lambda m, g: _set(g.tensors[3], shape=[1, 5]),
    "a tensor has the shape": lambda m, g: _set(g.tensors[0], shape=[1 << 30, 1 << 30]),
    "bad scale": lambda m, g: _set(g.tensors[3].quantization, scale=[float("nan")]),
    "bad scale or zero point": lambda m, g: _set(g.tensors[0].quantization, zeroPoint=[300]),
    "nothing makes the tensor": lambda m, g: _set(g.operators[0], inputs=[3, 1, 2]),
    "made twice": lambda m, g: g.operators.append(g.operators[0]),
    "no input, or no output": lambda m, g: _set(g, outputs=[]),
}


@pytest.mark.parametrize("cause", INCONSISTENT)
def test_an_inconsistent_file_is_refused_with_its_cause(cause, tmp_path):
    f = File()
    f.finish(dense(f, f.input([1, 8]), 4))
    INCONSISTENT[cause](f.model, f.main)
    with pytest.raises(cortex_m.CompileError, match=f"truncated or damaged.*{cause}"):
        compiled_from(packed(f.model), tmp_path)


def test_a_truncated_file_is_refused(tmp_path):
    f = File()
    data = f.finish(CASES["CONV_2D"][0](f))
    for length in range(0, len(data) - 4, 7):
        with pytest.raises(cortex_m.CompileError, match="truncated or damaged"):
            compiled_from(data[:length], tmp_path)


def _with_bytes_changed(f, data):
    changed = bytearray(data)
    for _ in range(f.size(3)):
        changed[f.size(len(data) - 1, 8)] = f.pick(0, 1, 255, 127, 128, f.size(255, 0))
    return bytes(changed)


def _with_a_field_changed(f, data):
    """Such a file still parses, so it gets further in."""
    graph, number = f.pick(*f.model.subgraphs), f.pick(0, 1, 2, 3, 9, 17, 200, 1 << 30, -1, -5)
    op, tensor = f.pick(*graph.operators), f.pick(*graph.tensors)
    other, buffer = f.size(len(graph.tensors) - 1, -1), f.model.buffers[tensor.buffer]

    def one_changed(items, value):
        items = list(items) or [0]
        items[f.size(len(items) - 1, 0)] = value
        return f.pick(items, items, items[1:], [*items, value])

    def an_option():
        if fields := [k for k, v in vars(op.builtinOptions or op).items() if type(v) is int]:
            setattr(op.builtinOptions or op, f.pick(*fields), f.pick(abs(number) % 128, 0))

    def a_constant():
        if buffer.data is not None and tensor.type == 2:
            buffer.data = np.array(one_changed(buffer.data.view("int32"), number), "int32").view(
                "uint8"
            )

    f.pick(
        an_option,
        a_constant,
        lambda: _set(tensor, shape=one_changed(tensor.shape, number)),
        lambda: _set(
            tensor, shapeSignature=[-1] * len(tensor.shape), isVariable=f.pick(False, True)
        ),
        lambda: _set(tensor, type=f.pick(0, 2, 3, 4, 6, 7, 9, 13)),
        lambda: _set(tensor, quantization=None),
        lambda: _set(tensor.quantization or tensor, scale=[f.pick(0, 1e-38, 1e-12, 1e12, 3e38)]),
        lambda: _set(tensor.quantization or tensor, zeroPoint=[number]),
        lambda: _set(op, inputs=one_changed(op.inputs, other)),
        lambda: _set(op, outputs=one_changed(op.outputs, other)),
        lambda: _set(op, builtinOptions=None, builtinOptionsType=0),
        lambda: _set(
            f.model.operatorCodes[-1], builtinCode=f.size(160, 0), deprecatedBuiltinCode=0
        ),
        lambda: _set(graph, inputs=one_changed(graph.inputs, other)),
        lambda: _set(graph, outputs=one_changed(graph.outputs, other)),
    )()
    return packed(f.model)


@pytest.mark.parametrize("mutated", [_with_bytes_changed, _with_a_field_changed])
def test_a_mutated_file_compiles_or_is_refused(mutated, tmp_path):
    """Anything else is raised, or is reported as a fault of ours."""
    outcomes = []
    for seed in range(MUTATIONS):
        build, types = list(CASES.values())[seed % len(CASES)]
        f = File(seed, types[seed // len(CASES) % len(types)])
        (path := tmp_path / "model.tflite").write_bytes(mutated(f, f.finish(build(f))))
        try:
            model = import_model(ModelFile(path))
            if hasattr(model, "graph") and seed % 4 == 0:  # the rest of a compile takes longest
                cortex_m.compile(path)
            outcomes.append(True)
        except cortex_m.CompileError as error:
            assert "fault in cortex_m" not in str(error), f"seed {seed}"
            outcomes.append(False)
    assert 0.1 < np.mean(outcomes) < 0.9
