"""How the compiler's own time and memory grow, with layers and with calibration samples."""

import resource
import time
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn

import cortex_m
from cortex_m.codegen.planning import plan_program
from cortex_m.kernels.weights import Weights
from cortex_m.ops import convolution
from cortex_m.ops.arithmetic import Quantization
from cortex_m.ops.elementwise import add_parameters
from cortex_m.ops.program import Program, Value


def bottlenecks(layers: int) -> Program:
    """Residual blocks that widen a 32x32 image from 8 channels to 48, filter it and narrow it."""
    program = Program([x := Value((1, 32, 32, 8))])
    unit = Quantization(1.0, 0)
    add = [n for part in add_parameters(unit, unit, unit, (-128, 127)).values() for n in part]
    steps = (
        (convolution.conv2d, 48, 1),
        (convolution.depthwise_conv2d, 48, 3),
        (convolution.conv2d, 8, 1),
    )
    for index in range(layers):
        operator, channels, size = steps[index % 3]
        if index % 3 == 0:
            shortcut = x
        matrix = np.ones((channels, 9 if size == 3 else x.shape[-1]), np.int8)
        scale = np.full(1, 1 << 30, np.int32), np.full(1, -6, np.int8)
        layer = convolution.weighted_layer(
            operator,
            "helium",
            Weights(matrix, np.zeros(channels, np.int32), *scale),
            "",
            input=x,
            input_zero_point=0,
            output_zero_point=0,
            clamp=[-128, 127],
            kernel_size=[size] * 2,
            stride=[1, 1],
            dilation=[1, 1],
            padding=[size // 2] * 4,
            groups=1,
            **({"residual": shortcut, "add": add} if index % 3 == 2 else {}),
        )
        program.layers.append(layer)
        x = layer.outputs[0]
    program.outputs = [x]
    return program


def main() -> None:
    model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.ReLU(), nn.Conv2d(8, 8, 3)).eval()
    for count in (10, 1_000, 10_000):
        samples: Iterator[Tensor] = (torch.randn(3, 32, 32) for _ in range(count))
        start = time.monotonic()
        cortex_m.compile(model, samples)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
        print(f"{count:,} samples: {time.monotonic() - start:.1f} s, {peak:,} MiB at most")
    program = bottlenecks(1_000)
    for budget in (None, 54_000):
        start = time.monotonic()
        arena = plan_program(program, "helium", ram_budget=budget).arena_bytes
        print(f"Planning 1,000 layers in {arena:,} bytes: {time.monotonic() - start:.1f} s")


if __name__ == "__main__":
    main()
