"""The forms that users' calibration data and calls come in."""

import gc

import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader

import cortex_m
from cortex_m.quantizer.observers import RangeObserver
from cortex_m.tests.support import Lambda

A, B = torch.randn(2, 12, 4, generator=torch.Generator().manual_seed(0))
B = 10 * B


class Pair(nn.Module):
    def forward(self, a, b):
        return a - b


@pytest.mark.parametrize("exported", [False, True])
def test_dictionaries_are_read_by_name(exported):
    model = torch.export.export(Pair(), (A[:1], B[:1])) if exported else Pair()
    expected = cortex_m.compile(model, list(zip(A.split(1), B.split(1), strict=True)))
    assert [port["name"] for port in expected.report["inputs"]] == ["a", "b"]
    for data in (
        [{"b": b[None], "a": a[None]} for a, b in zip(A, B, strict=True)],
        DataLoader([{"label": 1, "b": b, "first": a} for a, b in zip(A, B, strict=True)], 5),
    ):
        assert cortex_m.compile(model, data).pte == expected.pte


def test_anything_that_converts_to_an_array_calibrates():
    class Table:
        def __array__(self, **_):
            return A.numpy()

        def __iter__(self):
            return iter("column names")

    assert cortex_m.compile(nn.Tanh(), Table()).pte == cortex_m.compile(nn.Tanh(), A).pte


@pytest.mark.parametrize("count", [1, 5])
def test_an_output_that_drops_its_batch_axis_has_pytorchs_shape(count):
    model = Lambda(lambda _, x: x.tanh().squeeze())
    compiled = cortex_m.compile(model, A)
    torch.testing.assert_close(compiled(A[:count]), model(A[:count]), atol=0.03, rtol=0)


def test_the_callers_precision_settings_change_nothing():
    model = nn.Linear(4, 3)
    expected = cortex_m.compile(model, A).pte
    with torch.autocast("cpu", torch.bfloat16):
        assert cortex_m.compile(model, A).pte == expected
    torch.set_default_dtype(torch.float64)
    try:
        assert cortex_m.compile(model, A).pte == expected
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)


def test_placeholder_calibration_data_warns():
    with pytest.warns(cortex_m.AccuracyWarning, match="only one value"):
        cortex_m.compile(nn.Linear(4, 3), torch.zeros(8, 4))


def test_a_compile_leaves_no_observers_behind():
    def observers():
        gc.collect()
        return sum(type(item) is RangeObserver for item in gc.get_objects())

    before = observers()
    cortex_m.compile(nn.Linear(4, 3), A)
    assert observers() <= before
