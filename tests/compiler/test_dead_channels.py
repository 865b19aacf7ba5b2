"""Removing dead channels changes no output bit, whatever lies between the layers."""

import random

import pytest
import torch
from torch import nn

import cortex_m
from cortex_m.tests import support

pytestmark = pytest.mark.filterwarnings("ignore::cortex_m.AccuracyWarning")


def with_dead_channels(seed):
    r, channels = random.Random(seed), 24
    torch.manual_seed(seed)
    between = [
        nn.ReLU,
        nn.Sigmoid,
        nn.Hardswish,
        lambda: nn.Conv2d(channels, channels, 3, padding=r.randint(0, 1), groups=channels),
        lambda: nn.Conv2d(channels, channels, r.choice((1, 3)), padding=r.randint(0, 1)),
        lambda: nn.MaxPool2d(3, 1, 1),
        lambda: nn.AvgPool2d(3, 1, 1, count_include_pad=r.random() < 0.5),
    ]
    ends = [
        [nn.Conv2d(channels, 5, 3, padding=r.randint(0, 1))],
        [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, 5)],
    ]
    middle = [r.choice(between)() for _ in range(r.randint(1, 3))]
    model = nn.Sequential(nn.Conv2d(3, channels, 3, padding=1), *middle, *r.choice(ends)).eval()
    for layer in model:
        if isinstance(layer, nn.Conv2d | nn.Linear):
            weight = layer.weight.data
            weight[torch.rand(len(weight)) < r.choice((0, 0.5, 0.8)) * (len(weight) > 5)] = 0
            weight[:, torch.rand(weight.shape[1]) < r.choice((0, 0.5)) * (weight.shape[1] > 3)] = 0
    return model


def removes_some(seed):
    model, calls = with_dead_channels(seed), support.noise_calls([(1, 3, 9, 9)], 4, seed)
    target, weights = support.ONE_TARGET_PER_ISA[seed % 3], ("per-tensor", "per-channel")[seed % 2]
    narrow, whole = (
        cortex_m.compile(model, calls, target, weights=weights, remove_dead_channels=remove)
        for remove in (True, False)
    )
    x = 4 * torch.randn(20, 3, 9, 9)
    assert narrow(x).equal(whole(x)), f"seed {seed}"
    return narrow.report["macs"] < whole.report["macs"]


def test_random_chains():
    assert sum(map(removes_some, range(8))) >= 4
