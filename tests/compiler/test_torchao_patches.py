"""torchao is changed only for our graphs, and only while there are any."""

import copy
import gc

import pytest
import torch
from torch import nn
from torchao.quantization.pt2e import quantize_pt2e
from torchao.quantization.pt2e.quantizer import ComposableQuantizer, Quantizer

import cortex_m
from cortex_m.quantizer import CortexMQuantizer, torchao_patches
from cortex_m.tests.support import Lambda

PATCHED = ("_fuse_conv_bn_", "_fuse_linear_bn_", "_fold_conv_bn_qat")
X = torch.randn(1, 3, 6, 6, generator=torch.Generator().manual_seed(0))


class Idle(Quantizer):
    def annotate(self, model):
        return model

    def validate(self, model):
        pass


def prepared_with(quantizer):
    def forward(m, x):
        y = m.conv(x)
        return y + m.norm(y)

    model = Lambda(forward, conv=nn.Conv2d(3, 4, 3), norm=nn.BatchNorm2d(4))
    model.norm.bias.data.fill_(-1)
    graph = torch.export.export(model, (X,)).module(check_guards=False)
    return model, quantize_pt2e.prepare_pt2e(graph, quantizer)


def in_place():
    torchao_patches.forget_prepared_graphs()
    gc.collect()
    return [name for name in PATCHED if hasattr(getattr(quantize_pt2e, name), "__wrapped__")]


def test_each_lasts_until_its_work_is_done():
    assert in_place() == []
    quantizer = copy.deepcopy(CortexMQuantizer())
    assert in_place() == ["_fuse_conv_bn_", "_fuse_linear_bn_"]
    _, prepared = prepared_with(quantizer)
    del quantizer
    assert in_place() == ["_fold_conv_bn_qat"]
    prepared(X)
    quantize_pt2e.convert_pt2e(prepared)
    assert in_place() == []


def test_only_our_graphs_are_changed():
    ours = CortexMQuantizer()
    model, prepared = prepared_with(ComposableQuantizer([Idle(), ours]))
    torch.testing.assert_close(prepared(X), model(X))
    _, prepared = prepared_with(Idle())
    assert not any("batch_norm" in node.name for node in prepared.graph.nodes)


@pytest.mark.parametrize("name", PATCHED)
def test_a_target_that_is_gone(name, monkeypatch):
    monkeypatch.delattr(quantize_pt2e, name)
    with pytest.raises(cortex_m.CompileError, match=f"relies on {name}"):
        prepared_with(CortexMQuantizer())
