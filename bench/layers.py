"""Awkward layers, each measured alone: few channels, odd sizes, large and flat kernels, strides."""

from collections.abc import Iterator
from itertools import product

import torch
from torch import Tensor, nn

_CHANNELS = (3, 5, 12, 20, 40)
# Kernel, stride, and the input's height and width.
_WINDOWS = (
    ((1, 1), 1, (9, 11)),
    ((1, 1), 2, (13, 13)),
    ((3, 3), 1, (9, 11)),
    ((3, 3), 2, (13, 15)),
    ((5, 5), 1, (7, 9)),
    ((5, 5), 2, (13, 13)),
    ((1, 7), 1, (1, 37)),
    ((1, 5), 2, (3, 37)),
)


def _layers() -> Iterator[tuple[str, nn.Module, tuple[int, ...]]]:
    for (i, channels), (kernel, stride, size) in product(enumerate(_CHANNELS), _WINDOWS):
        outputs, padding = _CHANNELS[(i + kernel[1]) % 5], (kernel[0] // 2, kernel[1] // 2)
        window = "{}x{}/{} on {}x{}".format(*kernel, stride, *size)
        dense = nn.Conv2d(channels, outputs, kernel, stride, padding)
        yield f"conv {window}, {channels} to {outputs}", dense, (channels, *size)
        if kernel != (1, 1):
            depthwise = nn.Conv2d(channels, channels, kernel, stride, padding, groups=channels)
            yield f"depthwise {window}, {channels}", depthwise, (channels, *size)
    for channels in _CHANNELS[:3]:
        doubling = nn.Conv2d(channels, 2 * channels, 3, 1, 1, groups=channels)
        yield f"depthwise 3x3/1 on 9x9, {channels} to {2 * channels}", doubling, (channels, 9, 9)
    for (features, outputs), rows in product(
        ((3, 5), (12, 20), (20, 12), (40, 40), (100, 3), (250, 12)), (1, 7)
    ):
        yield (
            f"linear on {rows}, {features} to {outputs}",
            nn.Linear(features, outputs),
            (rows, features),
        )


class Sweep(nn.Module):
    """All the layers side by side, so that one firmware image measures them."""

    def __init__(self) -> None:
        super().__init__()
        torch.manual_seed(0)
        self.titles, layers, shapes = zip(*_layers(), strict=True)
        self.layers = nn.ModuleList(layers)
        self.calls = [tuple(torch.randn(1, *shape) for shape in shapes) for _ in range(4)]

    def forward(self, *inputs: Tensor) -> list[Tensor]:
        # Every other layer has a ReLU, since that changes how its result is rescaled.
        results = (layer(x) for layer, x in zip(self.layers, inputs, strict=True))
        return [result.relu() if i % 2 else result for i, result in enumerate(results)]
