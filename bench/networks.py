"""Larger and less regular networks: ImageNet classifiers, sequence models and a U-Net."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def _conv(
    inputs: int, outputs: int, kernel: int, stride: int = 1, groups: int = 1, *after: nn.Module
) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), *after)


class SqueezeExcite(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        squeezed = -(-channels // 32) * 8
        self.reduce, self.expand = (
            nn.Conv2d(channels, squeezed, 1),
            nn.Conv2d(squeezed, channels, 1),
        )

    def forward(self, x: Tensor) -> Tensor:
        return x * F.hardsigmoid(self.expand(F.relu(self.reduce(F.adaptive_avg_pool2d(x, 1)))))


class InvertedResidual(nn.Module):
    def __init__(
        self,
        widths: tuple[int, int, int],
        kernel: int,
        stride: int,
        activation: type[nn.Module],
        excite: bool = False,
    ) -> None:
        super().__init__()
        inputs, hidden, outputs = widths
        self.has_shortcut = stride == 1 and inputs == outputs
        self.expand = (
            _conv(inputs, hidden, 1, 1, 1, activation()) if hidden != inputs else nn.Identity()
        )
        self.depthwise = _conv(hidden, hidden, kernel, stride, hidden, activation())
        self.excite = SqueezeExcite(hidden) if excite else nn.Identity()
        self.project = _conv(hidden, outputs, 1)

    def forward(self, x: Tensor) -> Tensor:
        y = self.project(self.excite(self.depthwise(self.expand(x))))
        return x + y if self.has_shortcut else y


def mobilenet_v2() -> nn.Module:
    """Width 1.0 (Sandler et al., 2018)."""
    layers: list[nn.Module] = [_conv(3, 32, 3, 2, 1, nn.ReLU6())]
    width = 32
    stages = (
        (1, 16, 1, 1),
        (6, 24, 2, 2),
        (6, 32, 3, 2),
        (6, 64, 4, 2),
        (6, 96, 3, 1),
        (6, 160, 3, 2),
        (6, 320, 1, 1),
    )
    for expansion, outputs, repeats, stride in stages:
        for i in range(repeats):
            layers.append(
                InvertedResidual(
                    (width, width * expansion, outputs), 3, 1 if i else stride, nn.ReLU6
                )
            )
            width = outputs
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Dropout(0.2), nn.Linear(1280, 1000)
    return nn.Sequential(*layers, _conv(320, 1280, 1, 1, 1, nn.ReLU6()), *head)


def mobilenet_v3_small() -> nn.Module:
    """Howard et al., 2019."""
    layers: list[nn.Module] = [_conv(3, 16, 3, 2, 1, nn.Hardswish())]
    width = 16
    blocks = (
        *((16, 16, 2), (72, 24, 2), (88, 24, 1), (96, 40, 2), (240, 40, 1), (240, 40, 1)),
        *((120, 48, 1), (144, 48, 1), (288, 96, 2), (576, 96, 1), (576, 96, 1)),
    )
    for i, (hidden, outputs, stride) in enumerate(blocks):
        kernel, activation = (3, nn.ReLU) if i < 3 else (5, nn.Hardswish)
        layers.append(
            InvertedResidual((width, hidden, outputs), kernel, stride, activation, i not in (1, 2))
        )
        width = outputs
    head = (
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(576, 1024),
        nn.Hardswish(),
        nn.Linear(1024, 1000),
    )
    return nn.Sequential(*layers, _conv(96, 576, 1, 1, 1, nn.Hardswish()), *head)


class BasicBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.conv1, self.bn1 = _conv(inputs, outputs, 3, stride)
        self.conv2, self.bn2 = _conv(outputs, outputs, 3)
        self.downsample = _conv(inputs, outputs, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(self.bn2(self.conv2(F.relu(self.bn1(self.conv1(x))))) + self.downsample(x))


class ResNet18(nn.Module):
    """He et al., 2015, with the parameter names of timm's checkpoints."""

    def __init__(self) -> None:
        super().__init__()
        self.conv1, self.bn1 = _conv(3, 64, 7, 2)
        self.layer1, self.layer2, self.layer3, self.layer4 = (
            nn.Sequential(BasicBlock(max(width // 2, 64), width), BasicBlock(width, width))
            for width in (64, 128, 256, 512)
        )
        self.fc = nn.Linear(512, 1000)

    def forward(self, x: Tensor) -> Tensor:
        x = F.max_pool2d(F.relu(self.bn1(self.conv1(x))), 3, 2, 1)
        return self.fc(self.layer4(self.layer3(self.layer2(self.layer1(x)))).mean((2, 3)))


class Recurrent(nn.Module):
    """Two LSTM layers over 49 frames of 16 features."""

    def __init__(self) -> None:
        super().__init__()
        self.lstm, self.classifier = nn.LSTM(16, 64, 2, batch_first=True), nn.Linear(64, 12)

    def forward(self, x: Tensor) -> Tensor:
        return self.classifier(self.lstm(x)[0][:, -1])


class Transformer(nn.Module):
    """Two encoder layers over 32 tokens of 16 features."""

    def __init__(self) -> None:
        super().__init__()
        self.embed, self.position = nn.Linear(16, 64), nn.Parameter(0.1 * torch.randn(1, 32, 64))
        layers = (nn.TransformerEncoderLayer(64, 4, 128, batch_first=True) for _ in range(2))
        self.encoder, self.classifier = nn.Sequential(*layers), nn.Linear(64, 12)

    def forward(self, x: Tensor) -> Tensor:
        return self.classifier(self.encoder(self.embed(x) + self.position).mean(1))


class CachedBlock(nn.Module):
    """Attention over the tokens so far, whose keys and values it keeps, and then two layers."""

    keys: Tensor
    values: Tensor

    def __init__(self, width: int, heads: int, context: int) -> None:
        super().__init__()
        self.attend = nn.Sequential(nn.RMSNorm(width), nn.Linear(width, 3 * width))
        self.mix = nn.Linear(width, width)
        self.think = nn.Sequential(
            nn.RMSNorm(width), nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, width)
        )
        for name in ("keys", "values"):
            self.register_buffer(name, torch.zeros(1, heads, context, width // heads))

    def forward(self, x: Tensor, position: Tensor, visible: Tensor) -> Tensor:
        query, key, value = self.attend(x).reshape(3, 1, self.keys.shape[1], 1, -1)
        self.keys.index_copy_(2, position, key)
        self.values.index_copy_(2, position, value)
        seen = F.scaled_dot_product_attention(query, self.keys, self.values, visible)
        x = x + self.mix(seen.flatten(1))
        return x + self.think(x)


class Decoder(nn.Module):
    """A language model of two blocks that takes a token a call, and starts again after 32."""

    TOKENS, CONTEXT = 128, 32
    position: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.tokens, self.places = nn.Embedding(self.TOKENS, 64), nn.Embedding(self.CONTEXT, 64)
        self.blocks = nn.ModuleList(CachedBlock(64, 4, self.CONTEXT) for _ in range(2))
        self.classifier = nn.Sequential(nn.RMSNorm(64), nn.Linear(64, self.TOKENS))
        self.register_buffer("position", torch.zeros(1, dtype=torch.int64))

    def forward(self, token: Tensor) -> Tensor:
        x = self.tokens(token) + self.places(self.position)
        visible = torch.arange(self.CONTEXT)[None] <= self.position
        for block in self.blocks:
            x = block(x, self.position, visible)
        self.position.add_(1).remainder_(self.CONTEXT)
        return self.classifier(x)


class UNet(nn.Module):
    """Three levels over a 48x48 image."""

    def __init__(self) -> None:
        super().__init__()
        widths = ((3, 8), (8, 16), (16, 32), (32, 16), (24, 8))
        self.down1, self.down2, self.bottom, self.up2, self.up1 = (
            _conv(inputs, outputs, 3, 1, 1, nn.ReLU()) for inputs, outputs in widths
        )
        self.enlarge, self.classifier = nn.ConvTranspose2d(32, 16, 2, 2), nn.Conv2d(8, 2, 1)

    def forward(self, x: Tensor) -> Tensor:
        fine = self.down1(x)
        coarse = self.down2(F.max_pool2d(fine, 2))
        x = self.up2(torch.cat([self.enlarge(self.bottom(F.max_pool2d(coarse, 2))), coarse], 1))
        x = F.interpolate(x, scale_factor=2, mode="bilinear")
        return self.classifier(self.up1(torch.cat([x, fine], 1)))


class BroadcastedResidual(nn.Module):
    """A block of BC-ResNet (Kim et al., 2021), on [batch, channels, frequencies, frames]."""

    def __init__(self, channels: int, sub_bands: int) -> None:
        super().__init__()
        self.sub_bands = sub_bands
        self.spectral = nn.Conv2d(channels, channels, (3, 1), padding=(1, 0), groups=channels)
        self.sub_band_norm = nn.BatchNorm2d(channels * sub_bands)
        self.temporal = nn.Sequential(
            nn.Conv2d(channels, channels, (1, 3), padding=(0, 1), groups=channels),
            nn.BatchNorm2d(channels),
            nn.SiLU(),
            nn.Conv2d(channels, channels, 1),
        )
        nn.init.uniform_(self.sub_band_norm.weight, 0.5, 1.5)

    def forward(self, x: Tensor) -> Tensor:
        batch, channels, _, frames = x.shape
        bands = self.spectral(x).reshape(batch, channels * self.sub_bands, -1, frames)
        y = self.sub_band_norm(bands).reshape(x.shape)
        return F.relu(x + y + self.temporal(y.mean(2, keepdim=True)))
