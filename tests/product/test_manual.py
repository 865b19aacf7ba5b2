"""The manual's code runs, its links lead somewhere, and its table of operators is current."""

import os
import re
import runpy
import shlex
import shutil
import subprocess
import wave

import pytest
import torch

import cortex_m
from cortex_m.cli.main import main
from cortex_m.docs import operator_table
from cortex_m.simulator.tools import arm_tool, qemu
from cortex_m.tests.support import BUILT, ROOT
from cortex_m.tests.tflite_cases import dense
from cortex_m.tests.tflite_files import File

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def follow(page):
    """Runs a page's Python, and its compile and run commands. Returns (language, code) pairs."""
    names, blocks = {}, re.findall(r"```(\w+)\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    for language, code in blocks:
        if language == "python":
            exec(code, names)
        for command in re.findall(r"^cortex-m ((?:compile|run) .*)", code, re.MULTILINE):
            assert main(shlex.split(command, comments=True)) == 0
    return blocks


def write_clips(clips):
    os.mkdir("clips")
    for number, samples in enumerate(clips):
        with wave.open(f"clips/{number}.wav", "wb") as file:
            file.setparams((1, 2, 16000, 0, "NONE", ""))
            file.writeframes(samples.numpy().tobytes())


class Loudness(torch.nn.Module):
    def forward(self, audio):
        window = torch.hann_window(256)
        spectrum = torch.stft(audio, 256, 160, window=window, center=False, return_complex=True)
        return torch.log(spectrum.abs() + 1e-3).mean(2)


def test_the_readmes_code_runs_beside_a_users_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    file = File(seed=0)
    (tmp_path / "model.tflite").write_bytes(file.finish(dense(file, file.input([1, 8]), 4)))
    torch.export.save(torch.export.export(Loudness(), (torch.zeros(1, 896),)), "wake.pt2")
    write_clips((torch.randn(12, 896) * torch.logspace(1, 3.5, 12)[:, None]).short())
    follow("README.md")
    assert "measured" in cortex_m.load("out").report
    assert cortex_m.load("imported").report["target"] == "cortex-m4"
    assert cortex_m.load("wake").report["inputs"][0]["shape"] == [1, 160]


def test_the_architectures_model_has_the_phases_that_it_names(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    follow("docs/architecture.md")
    named = re.findall(r"`(\d_\w+\.txt)`", (ROOT / "docs" / "architecture.md").read_text())
    assert named == sorted(os.listdir("phases"))


def test_getting_started_ends_in_running_firmware(tmp_path, monkeypatch):
    tools = [os.path.dirname(tool) for tool in (arm_tool("gcc"), qemu())]
    monkeypatch.chdir(tmp_path)
    blocks = follow("docs/getting-started.md")
    (tmp_path / "main.c").write_text(next(code for language, code in blocks if language == "c"))
    for name in ("startup.c", "board.ld"):
        shutil.copyfile(ROOT / "examples" / "cmake" / name, tmp_path / name)
    monkeypatch.setenv("PATH", os.pathsep.join([*tools, os.environ["PATH"]]))
    shell = subprocess.run(
        ["bash", "-ec", blocks[-1][1]], input=b"", capture_output=True, timeout=120
    )
    assert shell.stdout == b"ran\n", shell.stderr


@pytest.mark.parametrize(
    ("script", "printed"),
    [
        ("executorch_partitioner.py", "prod in module 1 stays"),
        ("executorch_route.py", "bytes of .pte"),
        ("quantization_aware_training.py", "right in int8"),
    ],
)
def test_the_python_examples(script, printed, monkeypatch, capsys):
    monkeypatch.setenv("CORTEX_M_OPS_LIBRARY", str(BUILT / "ops" / "libcortex_m_ops.so"))
    runpy.run_path(str(ROOT / "examples" / script))
    assert printed in capsys.readouterr().out


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    links = [
        link
        for link in re.findall(r"\]\(([^)#]+)", page.read_text())
        if "://" not in link and "examples/bazel" not in link
    ]
    assert [
        link for link in links if not os.path.exists(os.path.normpath(page.parent / link))
    ] == []


@pytest.mark.parametrize("name", operator_table.PAGES)
def test_the_table_of_operators_is_current(name):
    page = (ROOT / "docs" / name).read_text()
    assert page == operator_table.updated(page), "run: bazel run //docs:operator_table"


def test_the_code_about_state(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert any(language == "python" for language, _ in follow("docs/state.md"))


MICROPHONE = r"""
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
static int calls;
bool microphone_read(int16_t *samples, int count) {
  calls++;
  return fread(samples, 2 * count, 1, stdin);
}
void on_wake_word(void) { printf("%d ", calls - 1); }
"""


def test_wav_files_become_a_wake_word_loop(tmp_path, monkeypatch):
    """The untrained model gets a bias that makes it answer to the louder half of the clips."""
    monkeypatch.chdir(tmp_path)
    clips = (torch.randn(12, 8000) * torch.tensor([30, 3000]).repeat(6)[:, None]).short()
    write_clips(clips)

    def centred(model, data, **options):
        with torch.no_grad():
            model.head.bias -= model(torch.from_numpy(data).float()).logit().mean()
        return compile_model(model, data, **options)

    compile_model = cortex_m.compile
    monkeypatch.setattr(cortex_m, "compile", centred)
    blocks = follow("docs/audio.md")
    (tmp_path / "out/main.c").write_text(next(code for language, code in blocks if language == "c"))
    (tmp_path / "out/microphone.c").write_text(MICROPHONE)
    subprocess.run(["cc", "-Wall", "-Werror", *tmp_path.rglob("*.c"), "-o", "wake"], check=True)
    heard = clips[:3].reshape(1, -1)
    run = subprocess.run(["./wake"], input=heard.numpy().tobytes(), capture_output=True, check=True)
    expected = (cortex_m.load("out")(heard / 32768) > 0.5).flatten().nonzero().flatten().tolist()
    assert list(map(int, run.stdout.split())) == expected and 0 < len(expected) < 150
