"""Operators that have no kernel, and are written out in those that have."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import cortex_m
from cortex_m.tests import support
from cortex_m.tests.discrete_cases import assert_close, compiled_results, far_apart
from cortex_m.tests.support import Lambda


def test_rarer_spellings():
    def forward(m, x, ids):
        spread, guarded = torch.var_mean(x, 1), torch.where(x > 0, x.flip(1) / x.relu(), 0.0)
        kept = x.clone()
        kept[ids == 0] = 0.5
        distances, bins = torch.cdist(x, m.bag.weight), torch.bucketize(x, torch.tensor([0.1, 0.3]))
        local = F.local_response_norm(x[..., None], 3, alpha=3)
        return *spread, guarded, kept, distances, bins * 0.5, local, m.bag(ids), x.median(1)[0]

    torch.manual_seed(0)
    model = Lambda(forward, bag=nn.EmbeddingBag(4, 6, padding_idx=0))
    calls = [
        (x * (1 + i / 50), torch.randint(4, (1, 6))) for i, x in enumerate(far_apart(16, 1, 6))
    ]
    assert_close(compiled_results(model, calls)[1], 24)


def test_running_extremes_and_quantiles():
    def forward(m, x):
        quartiles = x.quantile(torch.tensor([0.25, 0.5, 1]), 2, keepdim=True)
        nearest = x.quantile(0.3, interpolation="nearest")[None]
        return x.cummax(2).values, x.cummin(1).values, quartiles, x.quantile(0.9, 1), nearest

    support.check(Lambda(forward), (1, 5, 11), least_db=28)


@pytest.mark.parametrize(("shape", "axis"), [((1, 2, 1000), 2), ((1, 81, 3), 1)])
def test_a_long_running_sum_needs_no_large_triangle(shape, axis):
    calls = support.noise_calls([shape], 24, seed=0)
    compiled, pairs = compiled_results(Lambda(lambda m, x: x.cumsum(axis)), calls)
    assert_close(pairs, 30)
    assert compiled.report["constant_bytes"] < 4000


def test_operators_on_pairs():
    def forward(m, x):
        a, b = x.chunk(2, 1)
        some, others = (a > 0).float(), (b > 0).long()
        logic = some.logical_or(others), some.logical_xor(others), some.any(1), others.all(1)
        rows, product = F.embedding(torch.tensor([[2, 0]]), x.T), a[0].addmv(m.matrix, b[0])
        return (
            a.fmax(b),
            a.fmin(b),
            a.logaddexp(b),
            a.dist(b)[None],
            m.pair(a, b),
            *logic,
            rows,
            product,
        )

    torch.manual_seed(0)
    model = Lambda(forward, pair=nn.Bilinear(4, 4, 3), matrix=torch.randn(4, 4))
    assert_close(compiled_results(model, [(x * 4,) for x in far_apart(24, 1, 8)])[1], 28)


def test_group_normalisation_that_was_decomposed():
    model, x = nn.GroupNorm(2, 4).eval(), torch.randn(24, 4, 5)
    program = torch.export.export(model, (x[:1],)).run_decompositions()
    assert support.decibels(model(x), cortex_m.compile(program, x)(x)) > 30


def test_a_function_with_no_derivative_is_judged_too():
    model = Lambda(lambda _, x: x.heaviside(torch.tensor(0.5)) + x)
    with pytest.warns(cortex_m.AccuracyWarning, match="far from float"):
        cortex_m.compile(model, torch.randn(64, 50), min_snr_db=60)


def test_similarity_to_several_prototypes():
    def forward(m, x):
        pairs = (x[:, None], m.known, 2), (x, m.known, -1), (x[:, :1] + 9, x, 1)
        return [F.cosine_similarity(*pair) for pair in pairs]

    support.check(Lambda(forward, known=torch.randn(5, 8)), (1, 8))


def test_normalisations_and_simple_recurrence():
    def forward(m, x):
        centred = x - x.mean(1, True)
        by_hand = centred * (x.var(1, correction=0, keepdim=True) + 0.1).rsqrt()
        similarity = F.cosine_similarity(x, x.tanh() + 1, 2)
        return by_hand, similarity, x.lerp(x.flip(1), x.sigmoid()), m.rms(m.group(x)), m.rnn(x)[0]

    torch.manual_seed(0)
    parts = {"group": nn.GroupNorm(1, 2), "rms": nn.RMSNorm(6)}
    model = Lambda(forward, rnn=nn.RNN(6, 3, batch_first=True, bidirectional=True), **parts)
    compiled = support.check(model, (1, 2, 6), least_db=24)
    assert support.operators(compiled).count("layer_norm") == 2
