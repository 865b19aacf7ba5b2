"""The models that people ask for most reach a useful precision on the device, in every column."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import cortex_m
from cortex_m.tests import support
from cortex_m.tests.support import Lambda


def noise(*shape):
    return lambda count: (torch.randn(count, *shape),)


def standard_scores():
    model = Lambda(lambda _, x: (x - x.mean(-1, True)) / (x.std(-1, keepdim=True) + 1e-5))
    return model, noise(4, 16)


def min_max_scaling():
    model = Lambda(lambda _, x: (x - x.amin(1, True)) / (x.amax(1, True) - x.amin(1, True)))
    return model, noise(32)


def unit_embedding():
    """Its test data holds a shorter vector than any in calibration."""
    return Lambda(lambda m, x: F.normalize(m.fc(x)), fc=nn.Linear(12, 16)), noise(12)


def simple_rnn():
    return Lambda(lambda m, x: m.rnn(x)[0], rnn=nn.RNN(3, 16, batch_first=True)), noise(10, 3)


def instance_and_group_norm():
    model = nn.Sequential(nn.InstanceNorm2d(2), nn.Conv2d(2, 8, 3), nn.GroupNorm(2, 8))
    return model.eval(), noise(2, 10, 10)


def tokens():
    model = nn.Sequential(nn.Embedding(300, 16), nn.RMSNorm(16), nn.Linear(16, 4))
    return model.eval(), lambda count: (torch.randint(300, (count, 6)),)


def mask_as_an_input():
    model = Lambda(lambda m, x, hide: m.fc(x.masked_fill(hide, 0.0)), fc=nn.Linear(8, 4))
    return model, lambda count: (torch.randn(count, 8), torch.rand(count, 8) > 0.5)


def best_three():
    return Lambda(lambda m, x: m.fc(x).topk(3).values, fc=nn.Linear(8, 20)), noise(8)


CASES = [
    standard_scores,
    min_max_scaling,
    unit_embedding,
    simple_rnn,
    instance_and_group_norm,
    tokens,
    mask_as_an_input,
    best_three,
]


@pytest.mark.parametrize("case", CASES)
def test_every_column_reaches_25_db(case):
    torch.manual_seed(0)
    model, draw = case()
    calibration, calls = (list(zip(*(x.split(1) for x in draw(n)), strict=True)) for n in (128, 48))
    target = support.ONE_TARGET_PER_ISA[CASES.index(case) % 3]
    compiled = cortex_m.compile(model, calibration, target, io="auto", min_snr_db=30)
    (rounded,), (exact,) = (
        support.assert_all_agree(compiled, calls),
        support.float_outputs(model, calls),
    )
    assert support.worst_column_db(exact[:, 0], rounded[:, 0]) >= 25
