"""Estimated cycles of the layers that MLPerf Tiny leaves out, each alone and in int8."""

import argparse
from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from math import prod

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cortex_m.bench.measure import measure
from cortex_m.bench.networks import BroadcastedResidual, SqueezeExcite
from cortex_m.report.summary import table


@dataclass(frozen=True)
class Spot:
    """The layers of a small model that run `operators`. A `unit` is a product or an output."""

    build: Callable[[], nn.Module]
    shape: tuple[int, ...]
    operators: tuple[str, ...]
    unit: str = "output"


class _Sequence(nn.Module):
    def __init__(self, recurrent: type[nn.LSTM | nn.GRU]) -> None:
        super().__init__()
        self.recurrent = recurrent(16, 64, 2, batch_first=True)

    def forward(self, x: Tensor) -> Tensor:
        outputs: Tensor = self.recurrent(x)[0]
        return outputs


class _Attention(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return F.scaled_dot_product_attention(x, x, x)


def _after_convolution(channels: int, layer: nn.Module) -> nn.Module:
    return nn.Sequential(nn.Conv2d(channels, channels, 1), layer)


_DEPTHWISE = ("depthwise_conv2d",)
SPOTS = {
    "depthwise_5x5": Spot(
        lambda: nn.Conv2d(48, 48, 5, padding=2, groups=48), (48, 14, 14), _DEPTHWISE, "product"
    ),
    "depthwise_1d": Spot(
        lambda: nn.Conv1d(64, 64, 9, padding=4, groups=64), (64, 101), _DEPTHWISE, "product"
    ),
    "lstm": Spot(lambda: _Sequence(nn.LSTM), (49, 16), ("lstm",), "product"),
    "gru": Spot(lambda: _Sequence(nn.GRU), (49, 16), ("gru",), "product"),
    "matmul": Spot(_Attention, (4, 32, 16), ("matmul",), "product"),
    "softmax": Spot(lambda: nn.Softmax(-1), (4, 32, 32), ("softmax",)),
    "layer_norm": Spot(lambda: nn.LayerNorm(64), (32, 64), ("layer_norm",)),
    "max_pool": Spot(lambda: nn.MaxPool2d(2), (8, 48, 48), ("max_pool2d",)),
    "average_pool": Spot(lambda: nn.AvgPool1d(2), (32, 100), ("avg_pool2d",)),
    "resize": Spot(
        lambda: nn.Upsample(scale_factor=2, mode="bilinear"), (16, 24, 24), ("resize_bilinear",)
    ),
    "broadcast_multiply": Spot(
        lambda: _after_convolution(48, SqueezeExcite(48)), (48, 14, 14), ("mul",)
    ),
    "copies": Spot(
        lambda: _after_convolution(16, BroadcastedResidual(16, sub_bands=5)),
        (16, 10, 50),
        ("rearrange", "gather", "reshape"),
    ),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--spots", nargs="+", choices=SPOTS, default=list(SPOTS))
    parser.add_argument("--targets", nargs="+", default=["cortex-m55", "cortex-m4"])
    parser.add_argument("--weights", default="per-tensor", choices=("per-tensor", "per-channel"))
    options = parser.parse_args()
    rows: list[list[object]] = [["spot", "target", "unit", "cycles", "each", "whole model"]]
    for name, target in product(options.spots, options.targets):
        spot = SPOTS[name]
        torch.manual_seed(0)
        model, data = spot.build().eval(), torch.randn(4, *spot.shape)
        report, _ = measure(model, data, target, weights=options.weights, activations="int8")
        layers = [layer for layer in report["layers"] if layer["operator"] in spot.operators]
        layers = [layer for layer in layers if layer["estimated_cycles"]]
        cycles = sum(layer["estimated_cycles"] for layer in layers)
        units = sum(x["macs"] or prod(x["output_shape"]) for x in layers)
        whole = report["measured"]["estimated_cycles"]
        rows.append([name, target, spot.unit, cycles, f"{cycles / max(units, 1):.2f}", whole])
    print(table(rows, left=3))


if __name__ == "__main__":
    main()
