"""A masked position gets no weight, however large its logit and however the mask is spelled."""

import pytest
import torch
import torch.nn.functional as F
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_qat_pt2e

import cortex_m
from cortex_m.quantizer import CortexMQuantizer
from cortex_m.tests.support import (
    NO_SEARCH,
    ONE_TARGET_PER_ISA,
    Lambda,
    check,
    decibels,
    float_outputs,
    operators,
)

LOGITS = (1, 2, 6, 6)
MASK = torch.ones(6, 6).triu(1).bool()
ADDED = torch.zeros(6, 6).masked_fill(MASK, -torch.inf)
DISTANCE = (torch.arange(6.0) - torch.arange(6.0)[:, None]).abs()

SPELLINGS = {
    "filled": lambda x: x.masked_fill(MASK, -torch.inf).softmax(-1),
    "filled with the least float": lambda x: x.masked_fill(MASK, torch.finfo().min).softmax(-1),
    "filled, then scaled": lambda x: ((2 * x).masked_fill(MASK, -1e9) / 2).softmax(-1),
    "added": lambda x: (x + ADDED).softmax(-1),
    "added first, with a bias": lambda x: (ADDED - DISTANCE + x).softmax(-1),
    "subtracted": lambda x: (x - 1e4 * MASK).softmax(-1),
    "where": lambda x: torch.where(MASK, -1e9, x).softmax(-1),
    "two masks": lambda x: (x + ADDED).masked_fill(MASK[4], -1e9).flatten(0, 1).softmax(-1),
    "along another axis": lambda x: (x + ADDED.T).softmax(-2).mT,
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_large_logits_do_not_leak(name):
    compiled = check(Lambda(lambda _, x: SPELLINGS[name](8 * x)), LOGITS)
    # The worst there can be, and far outside the calibration data.
    x = torch.where(MASK.T if "axis" in name else MASK, 1e3, -1e3).expand(LOGITS)
    assert not compiled(x)[..., MASK].any()


LEAST = torch.finfo().min
PADDINGS = {
    "added, then scaled": lambda x, pad: (2 * x + pad * -1e4) / 2,
    "added, then reshaped": lambda x, pad: (x.view(2, 3, 6) + pad * -1e9).view(1, 6, 6),
    "added, then limited": lambda x, pad: torch.max(x + pad * LEAST, torch.tensor(LEAST)),
    "subtracted": lambda x, pad: x * ~pad - 1e9 * pad,
    "filled, then biased": lambda x, pad: x.masked_fill(pad, -1e9) - DISTANCE,
    "filled into a bias": lambda x, pad: x + torch.where(pad, LEAST, -DISTANCE),
    "added to a masked bias": lambda x, pad: x + (ADDED - DISTANCE + pad * -1e9).view(1, 6, 6),
    "a row of a masked bias": lambda x, pad: x + (ADDED - DISTANCE)[5 - pad.sum(1)],
}


def padded_logits():
    x, pads = torch.randn(24, 6, 6, generator=torch.manual_seed(0)), MASK.repeat(4, 1)
    return x, pads, list(zip(x.split(1), pads.split(1), strict=True))


@pytest.mark.parametrize("name", PADDINGS)
def test_padding_that_is_an_input_does_not_leak(name):
    model = Lambda(lambda _, x, pad: PADDINGS[name](x, pad).softmax(-1))
    x, pads, calls = padded_logits()
    compiled = cortex_m.compile(model, calls, **NO_SEARCH)
    assert decibels(float_outputs(model, calls)[0][:, 0], compiled(x, pads)) > 28
    assert not (compiled(torch.where(pads[:, None], 1e3, -1e3) + x, pads) * pads[:, None]).any()


@pytest.mark.parametrize("width", ["int8", "int16"])
def test_a_padded_query_weighs_all_alike(width):
    def hiding(fill):
        return Lambda(lambda _, x, pad: x.masked_fill(pad[..., None] | pad, fill).softmax(-1))

    x, pads, calls = padded_logits()
    compiled = cortex_m.compile(hiding(-1e9), calls, activations=width, io=width, **NO_SEARCH)
    assert decibels(float_outputs(hiding(-1e9), calls)[0][:, 0], compiled(x, pads)) > 30
    with pytest.warns(cortex_m.AccuracyWarning, match="far from float"):  # which has NaN there
        cortex_m.compile(hiding(-torch.inf), calls, activations=width, io=width)


def test_an_added_mask_hides_from_a_maximum_too():
    check(Lambda(lambda _, x: (x + ADDED).amax(-1)), LOGITS)


def test_a_large_offset_before_a_maximum_is_no_mask():
    offset, x = torch.tensor([[-2e4], [0]]), torch.rand(40, 2, 6) * 4e4
    model = Lambda(lambda _, x: (x + offset).amax(-1))
    assert decibels(model(x), cortex_m.compile(model, x, **NO_SEARCH)(x)) > 35


def test_a_mask_that_hides_nothing_costs_nothing():
    none = torch.zeros(6, dtype=torch.bool)
    model = Lambda(lambda _, x: x.masked_fill(none, -torch.inf).where(~none, -torch.inf).softmax(2))
    assert operators(check(model, LOGITS[1:])) == ["softmax"]


def test_a_mask_costs_one_add():
    compiled = check(
        Lambda(lambda _, x: SPELLINGS["added"](x)), LOGITS[1:], targets=ONE_TARGET_PER_ISA
    )
    assert operators(compiled) == ["add", "softmax"]


def test_causal_attention_with_large_logits():
    attend = F.scaled_dot_product_attention
    check(Lambda(lambda _, x: attend(3 * x, 3 * x.flip(3), x, is_causal=True)), LOGITS, least_db=22)


def test_a_modest_fill_is_a_value_and_no_mask():
    check(Lambda(lambda _, x: (x - 21).masked_fill(MASK, -20).softmax(-1)), LOGITS)


def test_a_row_with_nothing_left_is_refused():
    model = Lambda(lambda _, x: F.scaled_dot_product_attention(x, x, x, MASK))
    with pytest.raises(cortex_m.CompileError, match="hides a whole row"):
        cortex_m.compile(model, torch.randn(4, 6, 6))


@pytest.mark.parametrize("mask", [0, ADDED])
def test_training_keeps_a_dynamic_batch_and_its_gradients(mask):
    model = Lambda(lambda m, x: (m.mix(x) / 2 + mask).softmax(-1), mix=torch.nn.Conv1d(6, 6, 1))
    x, batch = torch.randn(8, 6, 6), {"inputs": ({0: torch.export.Dim("batch")},)}
    graph = torch.export.export(model, (x,), dynamic_shapes=batch).module(check_guards=False)
    prepared = prepare_qat_pt2e(graph, CortexMQuantizer())
    prepared(x[:5]).square().sum().backward()
    assert any(p.grad is not None and p.grad.any() for p in prepared.parameters())
    prepared(x)
    assert decibels(model(x), cortex_m.compile(convert_pt2e(prepared), x)(x)) > 25
