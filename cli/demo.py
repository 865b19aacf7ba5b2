"""`cortex-m demo`: the whole road, on scikit-learn's 8x8 digits."""

import tempfile
from argparse import Namespace
from collections import OrderedDict
from pathlib import Path
from typing import Any

import torch
from sklearn.datasets import load_digits
from torch import Tensor, nn

from cortex_m import compiler
from cortex_m.compiler.console import progress
from cortex_m.compiler.simulation import simulate
from cortex_m.report import summary
from cortex_m.simulator import tools

_TEST_IMAGES = 360


def _train(images: Tensor, labels: Tensor) -> nn.Module:
    def block(inputs: int, outputs: int) -> nn.Module:
        return nn.Sequential(
            nn.Conv2d(inputs, outputs, 3, padding=1), nn.BatchNorm2d(outputs), nn.ReLU()
        )

    layers = OrderedDict(
        first=block(1, 16),
        second=block(16, 32),
        pool=nn.MaxPool2d(2),
        flatten=nn.Flatten(),
        classifier=nn.Linear(512, 10),
    )
    model = nn.Sequential(layers)
    optimizer = torch.optim.Adam(model.parameters(), 3e-3)
    for _ in progress(range(8), "Training"):
        for batch in torch.randperm(len(images)).split(64):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(images[batch]), labels[batch]).backward()
            optimizer.step()
    return model.eval()


def execute(options: Namespace) -> tuple[dict[str, Any], str]:
    tools.arm_tool("gcc"), tools.qemu()  # say what is missing before the training, not after
    torch.manual_seed(0)
    digits = load_digits()
    order = torch.randperm(len(digits.target))
    images = torch.tensor(digits.images, dtype=torch.float32)[order, None] / 16
    labels = torch.tensor(digits.target)[order]
    test, train = slice(_TEST_IMAGES), slice(_TEST_IMAGES, None)
    model = _train(images[train], labels[train])
    float_accuracy = float((model(images[test]).argmax(1) == labels[test]).float().mean())

    compiled = compiler.compile(model, images[train][:200], options.target, name="digits")
    with tempfile.TemporaryDirectory() as temporary:
        folder = compiled.save(options.output or Path(temporary))
        simulate(compiled, folder, compiled.encode(images[test]), labels[test].numpy())
        compiled.save(folder)
    report = {**compiled.report, "float_accuracy": float_accuracy}
    return report, f"{summary.of_layers(report)}\n\n{summary.of_run(report)}"
