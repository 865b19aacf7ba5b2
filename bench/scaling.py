"""How the compiler's own time and memory grow, with layers and with calibration samples."""

import resource
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

import cortex_m
from cortex_m.ir import Graph, Layer, Quantization, Value
from cortex_m.ops.convolution import Conv2d, DepthwiseConv2d, Weights
from cortex_m.ops.elementwise import Add
from cortex_m.ops.geometry import Sliding
from cortex_m.schedule import schedule_graph
from cortex_m.targets import TARGETS


def _arithmetic(channels: int, depth: int) -> dict[str, Any]:
    matrix, bias = np.ones((channels, depth), np.int8), np.zeros(channels, np.int32)
    weights = Weights(matrix, bias, np.full(1, 1 << 30, np.int32), np.full(1, -6, np.int8))
    return {"weights": weights, "input_zero_point": 0, "output_zero_point": 0, "clamp": (-128, 127)}


def bottlenecks(blocks: int) -> Graph:
    """Residual blocks that widen a 32x32 image from 8 channels to 48, filter it and narrow it."""
    graph, unit = Graph([x := Value((1, 32, 32, 8))]), Quantization(1.0, 0)
    add, padded = (
        Add.between(unit, unit, unit, unit.limits),
        Sliding((3, 3), (1, 1), (1, 1), (1, 1), (1, 1)),
    )
    for _ in range(blocks):
        widen = Layer.of(Conv2d(sliding=Sliding(), **_arithmetic(48, 8)), x)
        blur = Layer.of(DepthwiseConv2d(sliding=padded, **_arithmetic(48, 9)), widen.output)
        narrow = Layer.of(Conv2d(sliding=Sliding(), add=add, **_arithmetic(8, 48)), blur.output, x)
        graph.layers += [widen, blur, narrow]
        x = narrow.output
    graph.outputs = [x]
    return graph


def main() -> None:
    model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.ReLU(), nn.Conv2d(8, 8, 3)).eval()
    for count in (10, 1_000, 10_000):
        samples: Iterator[Tensor] = (torch.randn(3, 32, 32) for _ in range(count))
        start = time.monotonic()
        cortex_m.compile(model, samples)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
        print(f"{count:,} samples: {time.monotonic() - start:.1f} s, {peak:,} MiB at most")
    graph = bottlenecks(333)
    for budget in (None, 54_000):
        start = time.monotonic()
        arena = schedule_graph(graph, TARGETS["cortex-m55"], ram_budget=budget).arena_bytes
        print(f"Planning 999 layers in {arena:,} bytes: {time.monotonic() - start:.1f} s")


if __name__ == "__main__":
    main()
