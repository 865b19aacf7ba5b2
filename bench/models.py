"""The benchmark's models, with seeded dense weights, so that it needs no outside data."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from cortex_m.bench import mlperf_tiny, networks

MLPERF_TINY = tuple(mlperf_tiny.ARCHITECTURES)
OTHERS = ("recurrent", "transformer", "decoder", "unet")
RAM_BUDGETS = {"image_classification": 24_576, "visual_wake_words": 32_768, "mobilenet_v2": 327_680}

_IMAGE = (3, 224, 224)
_ARCHITECTURES: dict[str, tuple[Callable[[], nn.Module], tuple[int, ...]]] = {
    **mlperf_tiny.ARCHITECTURES,
    "recurrent": (networks.Recurrent, (49, 16)),
    "transformer": (networks.Transformer, (32, 16)),
    "decoder": (networks.Decoder, ()),
    "unet": (networks.UNet, (3, 48, 48)),
    "mobilenet_v2": (networks.mobilenet_v2, _IMAGE),
    "mobilenet_v3_small": (networks.mobilenet_v3_small, _IMAGE),
    "resnet18": (networks.ResNet18, _IMAGE),
}
NAMES = tuple(_ARCHITECTURES)


def seeded(name: str, samples: int = 32) -> tuple[nn.Module, Tensor]:
    """A model and samples for it. CMSIS-NN's published counts include a classifier's softmax."""
    build, shape = _ARCHITECTURES[name]
    torch.manual_seed(0)
    model, data = build(), torch.randn(samples, *shape)
    if isinstance(model, networks.Decoder):  # enough calls to fill its cache
        return model.eval(), torch.randint(model.TOKENS, (max(samples, 2 * model.CONTEXT),))
    # One pass in training mode sets the statistics, so that no layer's output fades away.
    for module in model.modules():
        if isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d):
            module.momentum = 1.0
    with torch.no_grad():
        model(data[:8])
    if name in MLPERF_TINY[:3]:
        model = nn.Sequential(model, nn.Softmax(1))
    return model.eval(), data
