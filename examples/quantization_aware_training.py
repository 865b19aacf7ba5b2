"""Trains with int8 rounding in the loop, then compiles with the scales that training found."""

import torch
from torch import nn

import cortex_m
from cortex_m.quantizer import CortexMQuantizer

# isort: split
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_qat_pt2e

torch.manual_seed(0)
samples = torch.randn(256, 8)
labels = (samples[:, 0] * samples[:, 1] > 0).long()
model = nn.Sequential(nn.Linear(8, 32), nn.ReLU(), nn.Linear(32, 2))

# A dynamic batch lets one graph train on many samples, and compile for one.
batch = {0: torch.export.Dim("batch")}
graph = torch.export.export(model, (samples,), dynamic_shapes=[batch]).module(check_guards=False)
prepared = prepare_qat_pt2e(graph, CortexMQuantizer())
optimizer = torch.optim.Adam(prepared.parameters(), 0.02)
for _ in range(100):
    optimizer.zero_grad()
    nn.functional.cross_entropy(prepared(samples), labels).backward()
    optimizer.step()

compiled = cortex_m.compile(convert_pt2e(prepared), samples)
accuracy = (compiled(samples).argmax(1) == labels).float().mean()
print(f"{accuracy:.1%} of the training samples are right in int8")
assert accuracy > 0.95
