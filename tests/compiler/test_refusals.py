"""Bad input gets a CompileError with the cause and the remedy."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torchao.quantization.pt2e.quantize_pt2e import prepare_pt2e

import cortex_m
from cortex_m.quantizer import CortexMQuantizer
from cortex_m.tests.support import Lambda

IMAGES = torch.randn(6, 3, 8, 8)


def network():
    return nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU()).eval()


def exported(model=None, **options):
    return torch.export.export(model or network(), (IMAGES[:2],), **options)


def with_value(tensor, value):
    tensor = tensor.clone()
    tensor[2].view(-1)[0] = value
    return tensor


def with_nan_weight():
    model = network()
    model[0].weight.data = with_value(model[0].weight.data, torch.nan)
    return model


class SoftmaxUnlessTraining(nn.Module):
    def forward(self, x):
        return x if self.training else x.softmax(1)


CASES = {
    "target": (
        network,
        IMAGES,
        {"target": "cortex-a53"},
        "unknown target 'cortex-a53'.*cortex-m55",
    ),
    "weights": (network, IMAGES, {"weights": "per-row"}, "per-row.*per-channel"),
    "kernels": (network, IMAGES, {"kernels": "fast"}, "fast.*cmsis-nn"),
    "name": (network, IMAGES, {"name": "my model*/"}, "C identifier"),
    "name of a header": (network, IMAGES, {"name": "stdint"}, "clash"),
    "budget": (network, IMAGES, {"ram_budget": "64K"}, "whole number"),
    "input scale": (network, IMAGES, {"input_quantization": (0, 300)}, "scale above 0"),
    "NaN in data": (network, with_value(IMAGES, torch.nan), {}, "sample 2 .* NaN"),
    "infinity in data": (exported, with_value(IMAGES, torch.inf), {}, "sample 2 .* infinity"),
    "NaN in weights": (with_nan_weight, IMAGES, {}, "0.weight holds NaN"),
    "NaN on the way": (lambda: Lambda(lambda _, x: x.log()), IMAGES, {}, "computes NaN"),
    "no samples": (network, IMAGES[:0], {}, "empty"),
    "empty list": (network, [], {}, "empty"),
    "no data": (network, None, {}, "calibration must be"),
    "text": (network, np.array([["a"]]), {}, "real numbers"),
    "wrong shape": (exported, IMAGES[..., :7], {}, r"\[6, 3, 8, 7\].*3, 8, 8\]"),
    "wrong channels": (network, IMAGES[:, :2], {}, r"shape \[1, 2, 8, 8\]"),
    "NHWC for a module": (network, IMAGES.permute(0, 2, 3, 1), {}, "NHWC"),
    "NHWC for a program": (exported, IMAGES.permute(0, 2, 3, 1), {}, "NHWC"),
    "training": (lambda: network().train(), IMAGES, {}, r"model.eval\(\)"),
    "exported while training": (lambda: exported(network().train()), IMAGES, {}, r"model.eval\(\)"),
    "training, in its own code": (SoftmaxUnlessTraining, IMAGES, {}, r"model.eval\(\)"),
    "lazy": (lambda: nn.LazyLinear(2), IMAGES, {}, "no weights yet"),
    "labels in a list": (network, [(x, 1) for x in IMAGES], {}, "each one call's arguments"),
    "module weights": (network, IMAGES, {"module_weights": ["0"]}, "must be a mapping"),
    "state_dict": (lambda: network().state_dict(), IMAGES, {}, "state_dict"),
    "dynamic": (
        lambda: exported(dynamic_shapes=[{0: torch.export.Dim("n")}]),
        IMAGES,
        {},
        "dynamic",
    ),
    "branch on data": (
        lambda: Lambda(lambda _, x: x if x.sum() > 0 else -x),
        IMAGES,
        {},
        "control flow",
    ),
    "a mask that torch inspects": (
        lambda: Lambda(
            lambda m, x: m.encoder(x[0], torch.zeros(3, 3)),
            encoder=nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 8, batch_first=True), 1),
        ),
        IMAGES[:, :, :3],
        {},
        "is_causal=True or False",
    ),
    "training, within no_grad": (
        lambda: Lambda(torch.no_grad()(lambda _, x: F.dropout(x))),
        IMAGES,
        {},
        "self.training",
    ),
    "cond": (
        lambda: Lambda(lambda _, x: torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,))),
        IMAGES,
        {},
        "control flow",
    ),
    "shape from data": (lambda: Lambda(lambda _, x: x[x > 0]), IMAGES, {}, "depends on the data"),
    "slice of no fixed length": (
        lambda: Lambda(lambda _, x: x[..., : x.argmax()].sum()),
        IMAGES,
        {},
        "depends on the data; keep the whole tensor",
    ),
    "infinity that masks nothing": (
        lambda: Lambda(lambda _, x: x.masked_fill(x.flip(1) > 0, -torch.inf)),
        IMAGES,
        {},
        "infinity can only mask",
    ),
    "pooling's indices": (
        lambda: Lambda(lambda _, x: F.max_pool2d(x, 2, return_indices=True)),
        IMAGES,
        {},
        "^1 operator.*pooling cannot return indices",
    ),
    "adaptive pooling's indices": (
        lambda: Lambda(lambda _, x: F.adaptive_max_pool2d(x, 2, return_indices=True)),
        IMAGES,
        {},
        "^1 operator.*pooling cannot return indices",
    ),
    "prepared, not converted": (
        lambda: prepare_pt2e(exported().module(check_guards=False), CortexMQuantizer()),
        IMAGES,
        {},
        r"compile convert_pt2e\(model\)",
    ),
    "float64": (lambda: Lambda(lambda _, x: x.double().sum(1)), IMAGES, {}, "use float32"),
    "dropout left on": (lambda: Lambda(lambda _, x: F.dropout(x)), IMAGES, {}, "self.training"),
    "empty output": (lambda: Lambda(lambda _, x: (x, x[:, :0])), IMAGES, {}, "output 1 is empty"),
    "two results": (lambda: Lambda(lambda _, x: x.frexp()[0]), IMAGES, {}, "frexp in"),
    "huge": (lambda: Lambda(lambda _, x: F.interpolate(x, 9000)), IMAGES, {}, "limit"),
    "missing file": (lambda: "absent.pt2", IMAGES, {}, "no file absent.pt2"),
}


@pytest.mark.parametrize("name", CASES)
def test_is_refused(name):
    build, data, options, message = CASES[name]
    with pytest.raises(cortex_m.CompileError, match=f"(?s){message}"):
        cortex_m.compile(build(), data, **options)


def test_damaged_model_files_show_the_export_line(tmp_path):
    torch.export.save(exported(), tmp_path / "whole.pt2")
    (tmp_path / "cut.pt2").write_bytes((tmp_path / "whole.pt2").read_bytes()[:2000])
    torch.save(network().state_dict(), tmp_path / "state.pt2")
    for file, cause in (("cut.pt2", "truncated"), ("state.pt2", "state_dict")):
        with pytest.raises(cortex_m.CompileError, match=f"(?s){cause}.*torch.export.save"):
            cortex_m.compile(tmp_path / file, IMAGES)


class Inner(nn.Module):
    def forward(self, x):
        return x.prod(1)


class Mixed(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.resize, self.block = (
            nn.Conv2d(3, 4, 1),
            nn.Upsample(scale_factor=2, mode="bicubic"),
            nn.Sequential(Inner()),
        )

    def forward(self, x):
        y = self.block(self.resize(self.conv(x)))
        return y.atan2(y.flip(2)).cummax(1).indices


@pytest.mark.parametrize("saved", [False, True])
def test_every_unsupported_operator_is_listed(saved, tmp_path):
    model = Mixed().eval()
    if saved:
        torch.export.save(exported(model), model := tmp_path / "model.pt2")
    with pytest.raises(cortex_m.CompileError) as refusal:
        cortex_m.compile(model, IMAGES)
    message = str(refusal.value)
    assert message.startswith("4 operators")
    for expected in (
        "upsample_bicubic2d in module 'resize'",
        "use mode='bilinear'",
        "prod in module 'block.0'",
        "x.prod(1)",
        "atan2 in",
        "cummax in",
        "use its values",
        "test_refusals.py:",
    ):
        assert expected in message


def test_running_on_the_wrong_input():
    compiled = cortex_m.compile(network(), IMAGES)
    for inputs, message in (
        ((IMAGES[:, :2],), "needs"),
        ((IMAGES, IMAGES), "1 inputs"),
        ((), "given 0"),
        ((IMAGES / 0,), "infinity"),
    ):
        with pytest.raises(cortex_m.CompileError, match=message):
            compiled(*inputs)
