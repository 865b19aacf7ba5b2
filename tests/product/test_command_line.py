import json
import os
import shutil
import subprocess
import sys
import warnings

import numpy as np
import pytest
import torch
from torch import nn

import cortex_m
from cortex_m.cli.main import byte_count, main
from cortex_m.quiet_imports import silence_import_noise
from cortex_m.simulator import board
from cortex_m.targets import TARGETS


@pytest.fixture
def here(project, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(project, tmp_path / "mes données"))
    return tmp_path / "mes données"


def refusal(capsys, *arguments):
    capsys.readouterr()
    assert main(arguments) == 1
    message = capsys.readouterr().err
    assert message.startswith("cortex-m: error: ")
    return message


def test_help_does_not_import_torch():
    code = "import sys; from cortex_m.cli.main import build_parser; "
    code += "build_parser().print_help(); print('torch' in sys.modules)"
    printed = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout
    assert "compile" in printed and printed.endswith("False\n")


def test_a_compile_prints_nothing_but_its_result(here):
    command = [
        sys.executable,
        "-m",
        "cortex_m.cli",
        "compile",
        "model.pt2",
        "--calibration",
        "samples.npy",
    ]
    options = [
        "--target",
        "Cortex-M4",
        "--flash-budget",
        "1MiB",
        "--ram-budget",
        "2KiB",
        "--name",
        "wave",
        "--json",
        "-o",
        "là bas",
    ]
    result = subprocess.run([*command, *options], capture_output=True, text=True, check=True)
    assert result.stderr == ""
    report = json.loads(result.stdout)
    assert (report["target"], report["ram_budget"], report["name"]) == ("cortex-m4", 2048, "wave")
    assert report["flash_bound_bytes"] < report["flash_budget"] == 1 << 20
    assert report == json.loads((here / "là bas" / "report.json").read_text())


def test_torchaos_syntax_warning_is_dropped_and_no_other():
    with warnings.catch_warnings(record=True) as shown:
        warnings.simplefilter("always")
        silence_import_noise()
        for file in ("lib/torchao/api.py", "mine.py"):
            warnings.warn_explicit("invalid escape sequence '.'", SyntaxWarning, file, 1)
    assert [warning.filename for warning in shown] == ["mine.py"]


def test_run_measures_and_matches_the_host(here, capsys):
    assert (
        main(
            ["run", "out", "--input", "samples.npy", "--labels", "labels.npy", "--output", "y.npy"]
        )
        == 0
    )
    printed, report = (
        capsys.readouterr().out,
        json.loads((here / "out" / "report.json").read_text()),
    )
    assert all(word in printed for word in ("Instructions", "Flash", "RAM", "accuracy"))
    np.testing.assert_array_equal(np.load("y.npy"), cortex_m.load("out")(np.load("samples.npy")))
    assert report["measured"]["accuracy"] > 0.95
    # Two methods that share nothing: QEMU's clock, and its trace.
    assert sum(layer["instructions"] for layer in report["layers"]) == pytest.approx(
        report["measured"]["instructions"], rel=0.02
    )
    assert "Est. cycles" in (here / "out" / "report.html").read_text()


class Pair(nn.Module):
    def forward(self, a, b):
        return a - 2 * b, b.sigmoid().squeeze()


@pytest.mark.parametrize("named", [False, True])
def test_several_inputs_and_outputs(named, here):
    a, b = torch.randn(2, 7, 4)
    compiled = cortex_m.compile(Pair(), list(zip(a.split(1), b.split(1), strict=True)))
    compiled.save("two")
    np.savez("both.npz", labels=np.zeros(7), b=b, a=a) if named else np.savez("both.npz", a, b)
    assert main(["run", "two", "--input", "both.npz", "--output", "y.npz", "--no-profile"]) == 0
    for saved, expected in zip(np.load("y.npz").values(), compiled(a, b), strict=True):
        np.testing.assert_array_equal(saved, expected)


@pytest.mark.parametrize(
    ("text", "count"), [("4096", 4096), ("64KiB", 65536), ("1.5 MiB", 1572864), ("20kB", 20000)]
)
def test_sizes(text, count):
    assert byte_count(text) == count


@pytest.mark.parametrize(
    ("variable", "advice"),
    [("CORTEX_M_ARM_GCC", "gcc-arm-none-eabi"), ("CORTEX_M_QEMU", "qemu-system-arm")],
)
def test_a_missing_tool(variable, advice, here, capsys, monkeypatch):
    monkeypatch.setenv(variable, "absent-gcc")
    assert f"apt install {advice}" in refusal(capsys, "run", "out")


def test_an_old_qemu_is_refused(here, capsys, monkeypatch, tmp_path):
    old = tmp_path / "qemu"
    old.write_text("#!/bin/sh\necho QEMU emulator version 6.2.0\n")
    old.chmod(0o755)
    monkeypatch.setenv("CORTEX_M_QEMU", str(old))
    assert "version 6.2, which is too old" in refusal(capsys, "run", "out")


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("for (;;) {}", "did not end within 2 seconds"),
        ("__builtin_trap();", "faulted at address"),
        ("arena[MODEL_ARENA_BYTES] = 0;", "outside its arena"),
        ("*(int8_t *)model_output(arena, 0) ^= 1;", "device and the host differ"),
        ("static volatile char large[5 << 20]; large[*arena] = 1;", "too large for the simulated"),
    ],
)
def test_firmware_that_goes_wrong(statement, message, here, capsys):
    source = here / "out" / "model.c"
    source.write_text(source.read_text().replace("  return 0;", f"  {statement}\n  return 0;"))
    timeout = ["--timeout", "2"] if "seconds" in message else []
    assert message in refusal(capsys, "run", "out", *timeout)


def test_counting_outlasts_the_boards_counter():
    target = TARGETS["cortex-m4"]  # 3.2 ticks an instruction, and 78,125 instructions a hundredth
    assert board.instructions(target, 16 * 10**9 % (1 << 32), 64_001) == 5 * 10**9


def test_other_refusals(here, capsys):
    compile_ = ("compile", "model.pt2", "--calibration")
    assert "unknown target" in refusal(capsys, *compile_, "samples.npy", "--target", "m99")
    assert "labels.npy has shape [300]" in refusal(capsys, *compile_, "labels.npy")
    assert "no report.json" in refusal(capsys, "run", ".")
    assert "sample's class" in refusal(
        capsys, "run", "out", "--input", "samples.npy", "--labels", "samples.npy"
    )
    assert main([*compile_, "samples.npy", "--kernels", "cmsis-nn"]) == 0
    assert "1 layers use our kernels: sum" in capsys.readouterr().out
    assert "--cmsis-nn DIR" in refusal(capsys, "run", "out")
    os.truncate("out/model.pte", 100)
    assert "damaged" in refusal(capsys, "run", "out")


def test_the_demo(capsys):
    assert main(["demo", "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert report["measured"]["accuracy"] > max(0.95, report["float_accuracy"] - 0.01)
