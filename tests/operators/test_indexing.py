"""Booleans, integers and positions that depend on the data."""

import math

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import cortex_m
from cortex_m.tests import support
from cortex_m.tests.support import Lambda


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


@pytest.mark.parametrize("width", ["int8", "int16"])
def test_ranking_and_reading_at_its_positions(width):
    def forward(m, x):
        best = x.topk(2, 1)
        return *best, *x.sort(), x.tanh().gather(1, best.indices), m.table(x.argmax(2))

    model = Lambda(forward, table=nn.Embedding(7, 3))
    calls = [(x,) for x in far_apart(16, 1, 5, 7)]
    assert_close(compiled_results(model, calls, activations=width, io=width)[1], 35)


def test_comparisons_and_choices():
    def forward(m, x):
        a, b = x.chunk(2, 1)
        some = (a > 0.1) & ~(b > 0.1) | (a < -0.2)
        return torch.where(a > b, a, -b), b.masked_fill(some, 0.5), a * some, some.sum(1) * 0.5

    assert_close(compiled_results(Lambda(forward), [(x,) for x in far_apart(24, 1, 20)])[1], 32)


def test_tokens_keep_their_numbers_and_rows_that_calibration_missed_their_values():
    def forward(m, ids, lengths):
        kept = (torch.arange(4) < lengths) & (ids != 7)
        return m.table(ids), m.table(ids // 2) * kept[..., None]

    model = Lambda(forward, table=nn.Embedding(300, 8))
    model.table.weight.data[299] = 5
    draw = torch.manual_seed(0)
    calls = [
        (torch.randint(20, (1, 4), generator=draw) * 7, torch.tensor([[i % 5]])) for i in range(24)
    ]
    compiled, pairs = compiled_results(model, calls)
    assert_close(pairs, 30)
    ports = [(x["dtype"], x["scale"], x["zero_point"]) for x in compiled.report["inputs"]]
    assert ports == [("int16", 1, 0)] * 2
    rows, _ = compiled(torch.tensor([[299, 298, 0, 1]]), torch.tensor([[4]]))
    torch.testing.assert_close(rows[0], model.table.weight[[299, 298, 0, 1]], atol=0.04, rtol=0)


@pytest.mark.parametrize("width", ["int8", "int16"])
def test_a_padding_mask_is_an_input(width):
    def forward(m, x, padding):
        y, _ = m.attention(x, x, x, key_padding_mask=padding)
        lowered = x[..., 0] + padding.float() * -1e4
        return y, lowered.softmax(1), x[..., 1].masked_fill(padding, -math.inf).softmax(1)

    torch.manual_seed(0)
    model = Lambda(forward, attention=nn.MultiheadAttention(8, 2, batch_first=True))
    calls = [(torch.randn(1, 5, 8), torch.arange(5)[None] > i % 5) for i in range(24)]
    compiled, pairs = compiled_results(model, calls, activations=width, io=width)
    assert_close(pairs, 28)
    assert (compiled.report["inputs"][1]["scale"], compiled.report["inputs"][1]["zero_point"]) == (
        1,
        0,
    )


def test_a_decoder_writes_its_cache_at_a_position():
    def forward(m, token, position):
        x = m.table(token)
        m.keys.index_copy_(0, position, m.key(x))
        m.values[position] = x
        scores = (x @ m.keys.T / 3).masked_fill(torch.arange(6) > position, -math.inf)
        return scores.softmax(-1) @ m.values

    torch.manual_seed(0)
    model = Lambda(forward, table=nn.Embedding(20, 8), key=nn.Linear(8, 8))
    for name in ("keys", "values"):
        model.register_buffer(name, torch.zeros(6, 8))
    calls = [(torch.randint(20, (1,)), torch.tensor([i % 6])) for i in range(48)]
    compiled = cortex_m.compile(model, calls, **support.NO_SEARCH)
    assert compiled.report["state_bytes"] == 2 * 6 * 8
    results = support.assert_all_agree(compiled, calls[:14])
    assert_close(zip(support.float_outputs(model, calls[:14]), results, strict=True), 30)


def test_integers_that_cannot_be_kept_are_refused():
    model = Lambda(lambda m, ids: m.table(ids), table=nn.Embedding(40_000, 1))
    with pytest.raises(cortex_m.CompileError, match=r"'inputs_0' reaches 39,999.*16 bits"):
        cortex_m.compile(model, [(torch.tensor([i]),) for i in (1, 39_999)])
    with pytest.raises(cortex_m.CompileError, match="longer than 32,768"):
        cortex_m.compile(model, [(torch.tensor([i]),) for i in (1, 2)])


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
