"""Trains a tiny classifier of waveforms, and writes model.pt2 and its data files."""

import sys
from pathlib import Path

import numpy as np
import torch
from torch import nn

torch.manual_seed(0)
labels = torch.arange(300) % 3
time = torch.linspace(0, 6.28, 64)
samples = torch.sin((2 + 3 * labels[:, None]) * time + 6.28 * torch.rand(300, 1))[:, None]
samples += 0.2 * torch.randn(samples.shape)

model = nn.Sequential(
    nn.Conv1d(1, 8, 9), nn.ReLU(), nn.AdaptiveAvgPool1d(1), nn.Flatten(), nn.Linear(8, 3)
)
optimizer = torch.optim.Adam(model.parameters(), 0.03)
for _ in range(80):
    optimizer.zero_grad()
    nn.functional.cross_entropy(model(samples), labels).backward()
    optimizer.step()

folder = Path(sys.argv[1] if len(sys.argv) > 1 else ".")
torch.export.save(torch.export.export(model.eval(), (samples[:1].clone(),)), folder / "model.pt2")
np.save(folder / "samples.npy", samples.numpy())
np.save(folder / "labels.npy", labels.numpy())
np.save(folder / "steps.npy", samples[:3].reshape(-1, 1, 8).numpy())
