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


def test_division_on_every_pair(tmp_path):
    """Where TensorFlow Lite Micro shifts by more than 31 bits, the quotient rounds to zero."""
    for gain in (0.7, 9, 50, 1000):
        f = File()
        a, b = f.input([1 << 16], scale=0.125), f.input([1 << 16])
        y = f.tensor(a.shape, scale=a.scale / b.scale / gain)
        data = f.finish(f.op("DIV", [a, b], y, "Div"))
        dividends, divisors = (x.reshape(1, -1) for x in np.mgrid[-128:128, -128:128])
        above, below = dividends - a.zero_point, divisors - b.zero_point
        nearest = np.where(below, below, 1)
        (expected,) = run_tflm(
            data, [x.astype("int8") for x in (dividends, nearest + b.zero_point)]
        )
        expected[abs(gain * above / nearest) < 0.499] = y.zero_point
        inputs = as_tensors(x.astype("int8") for x in (dividends, divisors))
        compiled = compiled_from(data, tmp_path)
        assert_same(compiled.run_integers(inputs), [expected])
        assert_same(support.run_pte(compiled.pte, inputs), [expected])


@pytest.mark.parametrize("dtype", ["int8", "float32"])
@pytest.mark.parametrize("given", ["int32", "float32"])
def test_tokens_as_an_input(dtype, given, tmp_path):
    """Keras's embedding takes floats, and casts them."""
    f = File(dtype=dtype)
    ids, table = f.input([1, 5], given), f.constant([1000, 6])
    if given == "float32":
        ids = f.op("CAST", [ids], f.tensor(ids.shape, "int32"))
    data = f.finish(f.op("GATHER", [table, ids], f.tensor([1, 5, 6], like=table), "Gather"))
    tokens = f.random.randint(0, 1000, (16, 1, 5)).astype(given)
    compiled = compiled_from(data, tmp_path, tokens if f.is_float else None)
    (found,) = support.assert_all_agree(compiled, [(x,) for x in torch.from_numpy(tokens)])
    (expected,) = as_tensors(run_tflm(data, [tokens]))
    if f.is_float:
        assert support.decibels(expected, found) > 35
    else:
        assert torch.equal(compiled.decode([expected])[0], found)
