"""Each operator of a .tflite, with random shapes, scales and options, against its runtime."""

import os

import numpy as np
import pytest
import torch

from cortex_m.bench.tflm import run_tflm
from cortex_m.frontends.imported import ModelFile
from cortex_m.frontends.tflite import import_model
from cortex_m.tests import support
from cortex_m.tests.tflite_cases import CASES
from cortex_m.tests.tflite_files import File, as_tensors, assert_same, compiled_from

SEEDS = range(int(os.environ.get("CORTEX_M_TFLITE_SEEDS", "12")))
IN_INTEGERS = [(kind, x) for kind, (_, types) in CASES.items() for x in types if x != "float32"]
IN_FLOAT = [kind for kind, (_, types) in CASES.items() if "float32" in types]


def drawn(kind, dtype, seed, folder):
    """The imported model, some calls, and TensorFlow Lite Micro's answers."""
    f = File(seed, dtype)
    data, inputs = f.finish(CASES[kind][0](f)), f.calls(6)
    (folder / "model.tflite").write_bytes(data)
    return import_model(ModelFile(folder / "model.tflite")), inputs, run_tflm(data, inputs)


@pytest.mark.parametrize(("kind", "dtype"), IN_INTEGERS)
def test_the_graph_has_the_same_bits(kind, dtype, tmp_path):
    variety = 0
    for seed in SEEDS:
        model, inputs, expected = drawn(kind, dtype, seed, tmp_path)
        assert_same(model.graph.run(as_tensors(inputs)), expected, f"seed {seed}")
        variety = max(variety, len(np.unique(expected[0])))
    assert variety > 8


@pytest.mark.parametrize("kind", IN_FLOAT)
def test_the_module_has_the_same_values(kind, tmp_path):
    for seed in SEEDS[: len(SEEDS) // 2]:
        model, inputs, expected = drawn(kind, "float32", seed, tmp_path)
        calls = [model.module(*call) for call in zip(*as_tensors(inputs), strict=True)]
        for ours, theirs in zip(zip(*calls, strict=True), expected, strict=True):
            np.testing.assert_allclose(
                torch.stack(ours), theirs, 1e-4, 1e-5, err_msg=f"seed {seed}"
            )


@pytest.mark.parametrize(
    ("kind", "function"),
    [
        ("GELU", torch.nn.functional.gelu),
        ("RELU_N1_TO_1", lambda x: x.clamp(-1, 1)),
        ("SQRT", lambda x: x.sqrt().nan_to_num(-1e9)),
        ("NEG", torch.neg),
    ],
)
def test_a_function_that_it_lacks_in_integers_is_rounded_once(kind, function, tmp_path):
    f = File()
    x, y = f.input([256]), f.tensor([256])
    compiled = compiled_from(f.finish(f.op(kind, [x], y)), tmp_path)
    values = torch.arange(-128, 128)
    exact = function((values - x.zero_point) * x.scale) / y.scale + y.zero_point
    (result,) = compiled.run_integers([values.to(torch.int8)[None]])
    assert (result[0] - exact.clamp(-128, 127)).abs().max() <= 0.51


def test_moves_that_it_lacks(tmp_path):
    f = File(dtype="int16")
    x = f.input([2, 3])
    tiled = f.op("TILE", [x, f.ints([2, 2])], f.tensor([4, 6], like=x))
    settings = map(f.ints, ([0, 0, 1], [0, 0, 3], [1, 1, 1]))
    masks = {"newAxisMask": 1, "ellipsisMask": 2, "offset": True}
    y = f.op(
        "STRIDED_SLICE", [tiled, *settings], f.tensor([1, 4, 3], like=x), "StridedSlice", **masks
    )
    (given,) = f.calls(1)
    found = compiled_from(f.finish(y), tmp_path).run_integers(as_tensors([given]))
    assert_same(found, [np.tile(given, (2, 2))[:, None, ..., 1:4]])


@pytest.mark.parametrize("dtype", ["int8", "int16"])
@pytest.mark.parametrize(("seed", "target"), list(enumerate(support.ONE_TARGET_PER_ISA)))
def test_the_device_and_the_pte_have_the_same_bits(dtype, seed, target, tmp_path):
    """One file holds one of each operator, side by side."""
    f, outputs = File(seed, dtype), []
    for kind in (kind for kind, given in IN_INTEGERS if given == dtype):
        results = CASES[kind][0](f)
        outputs += results if isinstance(results, list) else [results]
    data, inputs = f.finish(outputs), f.calls(4)
    compiled, expected = compiled_from(data, tmp_path, target=target), run_tflm(data, inputs)
    assert_same(support.run_on_qemu(compiled, as_tensors(inputs)).outputs, expected)
    assert_same(support.run_pte(compiled.pte, as_tensors(inputs)), expected)
