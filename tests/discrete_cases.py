"""Inputs and checks for models that choose, where one rounding could change the choice."""

import math

import torch

import cortex_m
from cortex_m.tests import support


def compiled_results(model, calls, **options):
    """The exact and the compiled outputs on the last few calls, which QEMU and the .pte share."""
    compiled = cortex_m.compile(model, calls, **support.NO_SEARCH | options)
    results = support.assert_all_agree(compiled, calls[-8:])
    return compiled, zip(support.float_outputs(model, calls[-8:]), results, strict=True)


def assert_close(pairs, least_db):
    for position, (exact, rounded) in enumerate(pairs):
        assert exact.shape == rounded.shape
        assert torch.equal(exact, rounded) or support.decibels(exact, rounded) > least_db, position


def far_apart(count, *shape):
    """No rounding can change their order."""
    steps = torch.rand(count, math.prod(shape), generator=torch.manual_seed(0)).argsort(1)
    return (steps / math.prod(shape) - 0.425).reshape(count, *shape)
