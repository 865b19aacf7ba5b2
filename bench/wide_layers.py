"""Single layers with int16 inputs and outputs, and seeded full-range int8 weights."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
import torch.ao.quantization.fx._decomposed  # registers quantized_decomposed
import torch.nn.functional as F
from torch import Tensor, nn

_OPS = torch.ops.quantized_decomposed
_INT16 = (0, -32768, 32767, torch.int16)
_SCALE = 2.0**-13


@dataclass(frozen=True)
class WideLayer:
    function: Callable[..., Tensor]
    input_shape: tuple[int, ...]
    weight_shape: tuple[int, ...]


LAYERS = {
    "1x1, 25x5x64 to 64": WideLayer(F.conv2d, (1, 64, 25, 5), (64, 64, 1, 1)),
    "3x3 padded, 16x16x32 to 32": WideLayer(
        partial(F.conv2d, padding=1), (1, 32, 16, 16), (32, 32, 3, 3)
    ),
    "depthwise 3x3 padded, 25x5x64": WideLayer(
        partial(F.conv2d, padding=1, groups=64), (1, 64, 25, 5), (64, 1, 3, 3)
    ),
    "linear, 640 to 128": WideLayer(F.linear, (1, 640), (128, 640)),
}


def _as_int16(x: Tensor, scale: float) -> Tensor:
    return _OPS.dequantize_per_tensor(_OPS.quantize_per_tensor(x, scale, *_INT16), scale, *_INT16)


class Quantised(nn.Module):
    """The layer as `convert_pt2e` would leave it, with a scale for each channel."""

    def __init__(self, layer: WideLayer) -> None:
        super().__init__()
        seeded, channels = torch.Generator().manual_seed(0), layer.weight_shape[0]
        weight = torch.randint(-128, 128, layer.weight_shape, generator=seeded, dtype=torch.int8)
        self.function = layer.function
        self.weight = nn.Buffer(weight)
        self.scales = nn.Buffer(
            (1 + torch.rand(channels, generator=seeded)) / (256 * weight[0].numel() ** 0.5)
        )
        self.bias = nn.Buffer(torch.randn(channels, generator=seeded) / 4)
        self.calls = [(torch.randn(layer.input_shape, generator=seeded),) for _ in range(2)]

    def forward(self, x: Tensor) -> Tensor:
        weight = _OPS.dequantize_per_channel(
            self.weight, self.scales, None, 0, -128, 127, torch.int8
        )
        return _as_int16(self.function(_as_int16(x, _SCALE), weight, self.bias), _SCALE)
