"""The integer audio front end: the cost of one frame, and a classifier that takes raw samples.

The data folder has `model.py`, whose `load()` gives the classifier and `data(split)` its clips and
labels: see docs/audio.md. Only the calibration split is used to compile.
"""

import argparse
import runpy
import tempfile
from itertools import product
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

import cortex_m
from cortex_m.bench.measure import measure
from cortex_m.cli.main import enter_callers_folder
from cortex_m.compiler.simulation import simulate
from cortex_m.report.summary import table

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


def classifier(folder: Path, io: str) -> str:
    given = runpy.run_path(str(folder / "model.py"))
    model, (clips, labels) = given["load"](), given["data"]("test")
    with torch.no_grad():
        in_float = (model(clips).argmax(1) == labels).double().mean()
    rows: list[list[object]] = [["target", "float", "device", "instructions", "flash", "arena"]]
    for target in _TARGETS:
        compiled = cortex_m.compile(model, given["data"]("calibration")[0], target, io=io)
        with tempfile.TemporaryDirectory() as out:
            inputs = compiled.encode(clips)
            simulate(compiled, compiled.save(out), inputs, labels.numpy(), profile=False)
        report = compiled.report
        right = report["measured"]["accuracy"]
        sizes = report["measured"]["flash_bytes"], report["arena_bytes"]
        rows.append(
            [target, f"{in_float:.2%}", f"{right:.2%}", report["measured"]["instructions"], *sizes]
        )
    return table(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?", help="leave it out to measure frames alone")
    parser.add_argument("--io", default="auto", help="for the classifier")
    arguments = parser.parse_args()
    enter_callers_folder()
    print(one_frame())
    if arguments.data:
        print(f"\n{classifier(arguments.data, arguments.io)}")


if __name__ == "__main__":
    main()
