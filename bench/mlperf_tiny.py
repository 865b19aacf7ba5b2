"""The four architectures of MLPerf Tiny (Banbury et al., 2021). The classifiers return logits."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

BN_EPS = 1e-3  # The Keras default, which the models were trained with.


def _same_padding(size: int, kernel: int, stride: int) -> tuple[int, int]:
    """TensorFlow's SAME padding along one axis: an odd element goes at the end."""
    total = max(kernel - (size % stride or stride), 0)
    return total // 2, total - total // 2


class ConvBN(nn.Module):
    """Convolution with SAME padding for an input of `size`, then batch normalisation."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel: tuple[int, int],
        size: tuple[int, int],
        stride: int = 1,
        groups: int = 1,
    ) -> None:
        super().__init__()
        top, bottom = _same_padding(size[0], kernel[0], stride)
        left, right = _same_padding(size[1], kernel[1], stride)
        symmetric = top == bottom and left == right
        self.pad = None if symmetric else (left, right, top, bottom)
        padding = (top, left) if symmetric else (0, 0)
        self.conv = nn.Conv2d(in_channels, out_channels, kernel, stride, padding, groups=groups)
        self.bn = nn.BatchNorm2d(out_channels, eps=BN_EPS)

    def forward(self, x: Tensor) -> Tensor:
        if self.pad is not None:
            x = F.pad(x, self.pad)
        return self.bn(self.conv(x))


class SeparableBlock(nn.Module):
    """A 3x3 depthwise and a 1x1 pointwise convolution, each followed by ReLU."""

    def __init__(
        self, in_channels: int, out_channels: int, size: tuple[int, int], stride: int = 1
    ) -> None:
        super().__init__()
        self.depthwise = ConvBN(in_channels, in_channels, (3, 3), size, stride, in_channels)
        self.pointwise = ConvBN(in_channels, out_channels, (1, 1), size)

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(self.pointwise(F.relu(self.depthwise(x))))


class ResidualBlock(nn.Module):
    """Two 3x3 convolutions and a shortcut, which is a 1x1 convolution when downsampling."""

    def __init__(self, in_channels: int, out_channels: int, size: int, stride: int = 1) -> None:
        super().__init__()
        self.first = ConvBN(in_channels, out_channels, (3, 3), (size, size), stride)
        self.second = ConvBN(out_channels, out_channels, (3, 3), (size // stride, size // stride))
        self.shortcut: nn.Module = (
            nn.Identity() if stride == 1 else nn.Conv2d(in_channels, out_channels, 1, stride)
        )

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(self.second(F.relu(self.first(x))) + self.shortcut(x))


class DSCNN(nn.Module):
    """Keyword spotting: (N, 1, 49, 10) MFCCs to 12 logits."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = ConvBN(1, 64, (10, 4), (49, 10), stride=2)
        self.blocks = nn.Sequential(*(SeparableBlock(64, 64, (25, 5)) for _ in range(4)))
        self.pool = nn.AvgPool2d((25, 5))
        self.classifier = nn.Linear(64, 12)

    def forward(self, x: Tensor) -> Tensor:
        x = self.blocks(F.relu(self.stem(x)))
        return self.classifier(torch.flatten(self.pool(x), 1))


class ResNet8(nn.Module):
    """CIFAR-10: (N, 3, 32, 32) RGB in [0, 255] to 10 logits."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = ConvBN(3, 16, (3, 3), (32, 32))
        self.blocks = nn.Sequential(
            ResidualBlock(16, 16, size=32),
            ResidualBlock(16, 32, size=32, stride=2),
            ResidualBlock(32, 64, size=16, stride=2),
        )
        self.pool = nn.AvgPool2d(8)
        self.classifier = nn.Linear(64, 10)

    def forward(self, x: Tensor) -> Tensor:
        x = self.blocks(F.relu(self.stem(x)))
        return self.classifier(torch.flatten(self.pool(x), 1))


class MobileNetV1(nn.Module):
    """Visual wake words, width 0.25: (N, 3, 96, 96) RGB in [0, 1] to 2 logits."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = ConvBN(3, 8, (3, 3), (96, 96), stride=2)
        widths = (16, 32, 32, 64, 64, 128, 128, 128, 128, 128, 128, 256, 256)
        strides = (1, 2, 1, 2, 1, 2, 1, 1, 1, 1, 1, 2, 1)
        self.blocks = nn.Sequential()
        channels, size = 8, 48
        for width, stride in zip(widths, strides, strict=True):
            self.blocks.append(SeparableBlock(channels, width, (size, size), stride))
            channels, size = width, size // stride
        self.pool = nn.AvgPool2d(3)
        self.classifier = nn.Linear(256, 2)

    def forward(self, x: Tensor) -> Tensor:
        x = self.blocks(F.relu(self.stem(x)))
        return self.classifier(torch.flatten(self.pool(x), 1))


class Autoencoder(nn.Module):
    """Anomaly detection: (N, 640) log-mel windows to their reconstruction."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential()
        features = 640
        for width in (128, 128, 128, 128, 8, 128, 128, 128, 128):
            self.layers.append(nn.Linear(features, width))
            self.layers.append(nn.BatchNorm1d(width, eps=BN_EPS))
            self.layers.append(nn.ReLU())
            features = width
        self.layers.append(nn.Linear(features, 640))

    def forward(self, x: Tensor) -> Tensor:
        return self.layers(x)


# Each with the shape of one sample.
ARCHITECTURES: dict[str, tuple[type[nn.Module], tuple[int, ...]]] = {
    "keyword_spotting": (DSCNN, (1, 49, 10)),
    "image_classification": (ResNet8, (3, 32, 32)),
    "visual_wake_words": (MobileNetV1, (3, 96, 96)),
    "anomaly_detection": (Autoencoder, (640,)),
}
