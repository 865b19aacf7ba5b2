"""Ports in 16 bits or with a scale for each feature, from the command line and from C."""

import json

import numpy as np
import pytest
import torch
from torch import nn

import cortex_m
from cortex_m.cli.main import main
from cortex_m.simulator.tools import run_tool

USUAL, SWING = torch.tensor([[101_000.0], [20], [0]]), torch.tensor([[800.0], [5], [0.01]])

PROGRAM = """
#include <stdio.h>
#include "model.h"
int main(void) {
  static _Alignas(MODEL_ARENA_ALIGN) char arena[MODEL_ARENA_BYTES];
  MODEL_INPUT_READINGS_TYPE *readings = model_input(arena, MODEL_INPUT_READINGS_INDEX);
  MODEL_INPUT_BIAS_TYPE *bias = model_input(arena, MODEL_INPUT_BIAS_INDEX);
  const MODEL_OUTPUT0_TYPE *forecast = model_output(arena, 0);
  float real;
  for (int i = 0; i < MODEL_INPUT_BIAS_ELEMENTS && scanf("%f", &real) == 1; i++)
    bias[i] = model_quantize_at(MODEL_INPUT_BIAS_INDEX, i, real);
  for (int i = 0; i < MODEL_INPUT_READINGS_ELEMENTS && scanf("%f", &real) == 1; i++)
    readings[i] = model_quantize_at(MODEL_INPUT_READINGS_INDEX, i, real);
  if (model_run(arena)) return 1;
  for (int i = 0; i < MODEL_OUTPUT0_ELEMENTS; i++)
    printf("%.9g\\n", (double)model_dequantize_at(0, i, forecast[i]));
  return 0;
}
"""


class Station(nn.Module):
    def __init__(self):
        super().__init__()
        self.mix = nn.Conv1d(3, 3, 3)

    def forward(self, bias, readings):
        return self.mix((readings - USUAL) / SWING + bias) * SWING + USUAL


def draw(count):
    return 0.1 * torch.randn(count, 1, 7), torch.randn(count, 3, 7) * SWING + USUAL


def in_memory(samples, port):
    return samples.permute(port["dim_order"]).flatten().tolist()


@pytest.fixture(scope="module")
def compile_station(tmp_path_factory):
    folder = tmp_path_factory.mktemp("station")
    torch.export.save(torch.export.export(Station(), draw(1)), folder / "model.pt2")
    data = [str(folder / name) for name in ("bias.npy", "readings.npy")]
    for path, samples in zip(data, draw(100), strict=True):
        np.save(path, samples.numpy())

    def with_flags(out, *flags):
        command = ["compile", str(folder / "model.pt2"), "--calibration", *data, "-o", str(out)]
        assert main([*command, *flags]) == 0
        return cortex_m.load(out)

    return with_flags


@pytest.mark.parametrize("flags", [["--io", "auto", "--min-snr-db", "45"], ["--io", "int16"]])
def test_the_headers_helpers_give_what_python_does(compile_station, flags, tmp_path):
    out = tmp_path / "out"
    compiled, call = compile_station(out, *flags), draw(1)
    report, has_features = compiled.report, "auto" in flags
    assert report["outputs"][0]["dtype"] == "int16"
    assert [port["scale_axis"] for port in report["inputs"]] == [None, has_features or None]
    assert ("model_quantize(" in (out / "model.h").read_text()) != has_features

    (tmp_path / "main.c").write_text(PROGRAM)
    sources = [tmp_path / "main.c", *out.rglob("*.[cS]")]
    strict = ["-Wall", "-Wextra", "-Wshadow", "-Werror"]
    run_tool(["cc", *strict, f"-I{out}", *sources, "-o", tmp_path / "main"], "building")
    numbers = [
        n for x, port in zip(call, report["inputs"], strict=True) for n in in_memory(x, port)
    ]
    (tmp_path / "numbers").write_text(" ".join(map(str, numbers)))
    printed = run_tool(
        ["sh", "-c", '"$0" <"$1"', tmp_path / "main", tmp_path / "numbers"], "running"
    )
    expected = in_memory(compiled(*call), report["outputs"][0])
    assert np.array(printed.split(), np.float32).tolist() == expected

    assert main(["run", str(out)]) == 0
    assert ("What was widened" in (out / "report.html").read_text()) == bool(report["widening"])


def test_widths_are_chosen_by_flags(compile_station, tmp_path):
    compile_station(tmp_path, "--activations", "int16", "--module-activations", "mix=int8")
    report = json.loads((tmp_path / "report.json").read_text())
    assert report["activations"] == "int16"
    types = {layer["operator"]: layer["dtype"] for layer in report["layers"]}
    assert types["conv2d"] == "int8"
    assert "int16" in types.values()
