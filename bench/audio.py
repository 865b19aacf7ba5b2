"""The integer audio front end: the cost of one frame, and a classifier that takes raw samples.

The data folder has `model.py`, whose `load()` gives the classifier and `data(split)` its clips and
labels: see docs/audio.md. Only the calibration split is used to compile.
"""

import argparse
import runpy
import tempfile
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

import cortex_m
from cortex_m.bench.measure import measure
from cortex_m.cli.main import enter_callers_folder
from cortex_m.compiler import CompiledModel
from cortex_m.compiler.simulation import simulate
from cortex_m.report.summary import table

_KEYWORDS = "keyword_spotting"
_HEADS: list[object] = ["target", "call", "", "instructions", "flash", "arena", "state"]
_TARGETS = ("cortex-m55", "cortex-m4")
_RATE = 16000


def mel_filters(bins: int, bands: int) -> Tensor:
    """Triangles, evenly spaced on the mel scale from 20 Hz to half the rate, as [bins, bands]."""
    mels = torch.log1p(torch.linspace(0, _RATE / 2, bins) / 700)
    edges = torch.linspace(float(torch.tensor(20 / 700).log1p()), float(mels[-1]), bands + 2)
    return (1 - (mels[:, None] - edges[1:-1]).abs() / (edges[1] - edges[0])).clamp(min=0)


def cosines(bands: int, outputs: int) -> Tensor:
    """The DCT, as [bands, outputs]."""
    angles = torch.outer(torch.arange(bands) + 0.5, torch.arange(outputs)) * torch.pi / bands
    return angles.cos() * (2 / bands) ** 0.5


class Mfcc(nn.Module):
    """One frame, with 40 filters on the bins' magnitudes raised to `power`, and 10 outputs."""

    def __init__(self, length: int, power: int) -> None:
        super().__init__()
        self.power, self.window = power, torch.hann_window(length)
        self.filters, self.cosines = mel_filters(length // 2 + 1, 40), cosines(40, 10)

    def forward(self, frame: Tensor) -> Tensor:
        bins = torch.fft.rfft(frame * self.window).abs() ** self.power
        return torch.log(bins @ self.filters + 1e-6) @ self.cosines


def _frames(length: int, count: int, seed: int) -> Tensor:
    """PCM of a tone in noise, over a range of 60 dB."""
    torch.manual_seed(seed)
    tones = torch.sin(torch.rand(count, 1) * 3 * torch.arange(length))
    loudness = 32768 * 1000 ** -torch.rand(count, 1)
    return ((0.7 * tones + 0.05 * torch.randn(count, length)) * loudness).round() / 32768


def one_frame() -> str:
    rows: list[list[object]] = [
        ["MFCC frame", "filters on", "target", "instructions", "flash", "arena", "dB"]
    ]
    for (length, power), target in product(((512, 2), (512, 1), (400, 2), (480, 2)), _TARGETS):
        model, fresh = Mfcc(length, power).eval(), _frames(length, 64, seed=1)
        calibration = _frames(length, 64, seed=0)
        options: dict[str, Any] = {"activations": "int16", "io": "int16"}
        report, _ = measure(model, calibration, target, profile=False, **options)
        error = cortex_m.compile(model, calibration, target, **options)(fresh) - model(fresh)
        decibels = 10 * (model(fresh).var(0).sum() / error.square().mean(0).sum()).log10()
        measured = report["measured"]
        rows.append(
            [
                str(length),
                "power" if power == 2 else "magnitude",
                target,
                measured["instructions"],
                measured["flash_bytes"],
                report["arena_bytes"],
                f"{decibels:.0f}",
            ]
        )
    return table(rows)


def _simulated(
    compiled: CompiledModel, inputs: Tensor, labels: Tensor | None = None
) -> list[Tensor]:
    with tempfile.TemporaryDirectory() as out:
        given = None if labels is None else labels.numpy()
        return simulate(compiled, compiled.save(out), compiled.encode(inputs), given, profile=False)


def _sizes(compiled: CompiledModel) -> list[int]:
    report, measured = compiled.report, compiled.report["measured"]
    return [
        measured["instructions"],
        measured["flash_bytes"],
        report["arena_bytes"],
        report["state_bytes"],
    ]


def streamed(
    windowed: CompiledModel,
    compile_: Callable[..., CompiledModel],
    samples: Tensor,
    axis: int,
    step: int,
) -> list[object]:
    """A row for the model a `step` at a time, on these windows end to end."""
    compiled = compile_(stream_axis=axis, stream_step=step)
    window, signal = samples.shape[axis], torch.cat(samples.split(1), axis)
    calls = signal.shape[axis] // step
    (outputs,) = _simulated(compiled, signal.narrow(axis, 0, calls * step))
    padded = torch.cat([torch.zeros_like(samples[:1]), signal], axis)
    expected = windowed(
        torch.cat([padded.narrow(axis, step * (i + 1), window) for i in range(calls)])
    )
    gain = _sizes(windowed)[0] / _sizes(compiled)[0]
    bits = "same bits" if outputs.equal(expected) else "OTHER BITS"
    return [f"step {step}", f"{bits}, {gain:.1f}x", *_sizes(compiled)]


def classifier(folder: Path, io: str, hop: int) -> str:
    given = runpy.run_path(str(folder / "model.py"))
    model, (clips, labels) = given["load"](), given["data"]("test")
    with torch.no_grad():
        in_float = (model(clips).argmax(1) == labels).double().mean()
    rows: list[list[object]] = [_HEADS]
    for target in _TARGETS:
        compile_ = partial(cortex_m.compile, model, given["data"]("calibration")[0], target, io=io)
        _simulated(windowed := compile_(), clips, labels)
        right = f"{windowed.report['measured']['accuracy']:.2%} right; float {in_float:.2%}"
        rows.append([target, "window", right, *_sizes(windowed)])
        rows.append([target, *streamed(windowed, compile_, clips[:3], 1, hop)])
    return table(rows, left=3)


def keyword_spotting(folder: Path) -> str:
    """MLPerf Tiny's, which pads along time."""
    given = runpy.run_path(str(folder / "models.py"))
    model, (samples, _) = given["load"](_KEYWORDS), given["data"](_KEYWORDS, "calibration")
    rows: list[list[object]] = [_HEADS]
    for target in _TARGETS:
        compile_ = partial(cortex_m.compile, model, samples, target)
        _simulated(windowed := compile_(), samples[:2])
        rows.append([target, "window", "", *_sizes(windowed)])
        rows.append([target, *streamed(windowed, compile_, samples[:2], 2, 2)])
    return table(rows, left=3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?", help="leave it out to measure frames alone")
    parser.add_argument("--io", default="auto", help="for the classifier")
    parser.add_argument("--hop", type=int, default=128, help="the samples that it streams by")
    parser.add_argument(
        "--mlperf-tiny", type=Path, metavar="FOLDER", help="stream its keyword model"
    )
    parser.add_argument("--no-frames", action="store_true", help="leave the MFCC frames out")
    arguments = parser.parse_args()
    enter_callers_folder()
    if not arguments.no_frames:
        print(one_frame())
    if arguments.data:
        print(f"\n{classifier(arguments.data, arguments.io, arguments.hop)}")
    if arguments.mlperf_tiny:
        print(f"\n{keyword_spotting(arguments.mlperf_tiny)}")


if __name__ == "__main__":
    main()
