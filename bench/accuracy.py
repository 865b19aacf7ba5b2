"""Accuracy of the trained MLPerf Tiny models, in the device's arithmetic.

The data folder has, for each model, weights.npz, calibration.npz and test.npz: see
docs/benchmarks.md. Only the calibration split is used to compile.
"""

import argparse
import tempfile
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from sklearn.metrics import roc_auc_score
from torch import Tensor, nn

import cortex_m
from cortex_m.bench.measure import measure
from cortex_m.bench.mlperf_tiny import ARCHITECTURES
from cortex_m.cli.main import enter_callers_folder
from cortex_m.compiler.simulation import simulate
from cortex_m.report.summary import table

_MFCC_SCALE, _MFCC_ZERO_POINT = 0.5847029089927673, 83
_FRAMES_PER_WINDOW = 5
_SETTINGS: dict[str, dict[str, Any]] = {
    "default": {},
    "per-channel": {"weights": "per-channel"},
    "int16": {"activations": "int16"},
    "int16, and io": {"activations": "int16", "io": "int16"},
}


def trained(folder: Path, name: str) -> nn.Module:
    model = ARCHITECTURES[name][0]()
    with np.load(folder / name / "weights.npz") as arrays:
        model.load_state_dict({key: torch.from_numpy(value) for key, value in arrays.items()})
    return model.eval()


def as_wake_word_images(images: Tensor) -> Tensor:
    return F.interpolate(images / 255, size=96, mode="bilinear")


def split(folder: Path, name: str, which: str) -> tuple[Tensor, Tensor]:
    """Inputs and labels. Anomaly detection has many windows for each clip's label.

    Visual wake words has no samples of its own. It gets enlarged CIFAR-10 images, model-labelled
    by the float network, so its score is agreement and not accuracy.
    """
    if name == "visual_wake_words":
        images = split(folder, "image_classification", which)[0]
        inputs = as_wake_word_images(images[:: max(1, len(images) // 500)])
        return inputs, trained(folder, name)(inputs).argmax(1)
    with np.load(folder / name / f"{which}.npz") as arrays:
        inputs, labels = (
            torch.from_numpy(arrays["inputs"]).float(),
            torch.from_numpy(arrays["labels"]),
        )
    if name == "keyword_spotting":
        inputs = (inputs - _MFCC_ZERO_POINT) * _MFCC_SCALE
    elif name == "anomaly_detection":
        inputs = inputs.unfold(1, _FRAMES_PER_WINDOW, 1).transpose(2, 3).reshape(-1, 640)
    return inputs, labels


def score(name: str, inputs: Tensor, outputs: Tensor, labels: Tensor) -> str:
    if name == "anomaly_detection":
        errors = (outputs - inputs).square().reshape(len(labels), -1).mean(1)
        return f"AUC {roc_auc_score(labels, errors):.3f}"
    return f"{(outputs.argmax(1) == labels).double().mean():.2%}"


def _dead_channel_gain(folder: Path) -> str:
    name = "visual_wake_words"
    model, data = trained(folder, name), split(folder, name, "calibration")[0]
    rows: list[list[object]] = [["target", "dead channels", "MACs", "instructions", "flash"]]
    for target, remove in product(("cortex-m55", "cortex-m4"), (False, True)):
        report = measure(model, data, target, remove_dead_channels=remove)[0]
        run = report["measured"]
        rows.append(
            [
                target,
                "removed" if remove else "kept",
                report["macs"],
                run["instructions"],
                run["flash_bytes"],
            ]
        )
    return table(rows, left=2)


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--models", nargs="+", choices=ARCHITECTURES, default=list(ARCHITECTURES))
    parser.add_argument("--simulate", metavar="TARGET", help="run the test splits on QEMU too")
    parser.add_argument("--dead-channels", action="store_true", help="measure that pass instead")
    options = parser.parse_args()
    enter_callers_folder()
    if options.dead_channels:
        print(_dead_channel_gain(options.folder))
        return

    rows = [["model", "options", "float", "integer", "signal to noise, dB", "widened", "warnings"]]
    for name, (setting, choices) in product(options.models, _SETTINGS.items()):
        model, calibration = (
            trained(options.folder, name),
            split(options.folder, name, "calibration")[0],
        )
        inputs, labels = split(options.folder, name, "test")
        compiled = cortex_m.compile(model, calibration, options.simulate or "cortex-m55", **choices)
        if options.simulate:
            with tempfile.TemporaryDirectory() as folder:
                outputs = simulate(
                    compiled, compiled.save(folder), compiled.encode(inputs), profile=False
                )[0]
        else:
            outputs = compiled(inputs)
        exact = model(inputs)
        ratio = 10 * torch.log10(exact.square().sum() / (exact - outputs).square().sum())
        rows.append(
            [
                name,
                setting,
                *(score(name, inputs, y, labels) for y in (exact, outputs)),
                f"{ratio:.1f}",
                "yes" if compiled.report["widening"] else "no",
                str(len(compiled.report["warnings"])),
            ]
        )
    print(table(rows, left=2))


if __name__ == "__main__":
    main()
