"""Booleans, integers and positions that depend on the data."""

import math

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import cortex_m
from cortex_m.tests import support
from cortex_m.tests.discrete_cases import assert_close, compiled_results, far_apart
from cortex_m.tests.support import Lambda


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


def paddings(count, length):
    return [torch.arange(length)[None] > i % length for i in range(count)]


@pytest.mark.parametrize("width", ["int8", "int16"])
def test_a_padding_mask_is_an_input(width):
    def forward(m, x, padding, kept):
        """Attention would take `padding` as floats too, and add it."""
        y, _ = m.attention(x, x, x, key_padding_mask=padding)
        lowered = x[..., 0] + (1 - kept.float()) * torch.finfo().min
        scaled = x[..., 1:3].masked_fill(kept[..., None] != 1, -math.inf).mT / 2
        return y, lowered.softmax(1), scaled.softmax(2)

    torch.manual_seed(0)
    model = Lambda(forward, attention=nn.MultiheadAttention(8, 2, batch_first=True))
    calls = [(torch.randn(1, 5, 8), x, (~x).long()) for x in paddings(24, 5)]
    compiled, pairs = compiled_results(model, calls, activations=width, io=width)
    assert_close(pairs, 28)
    ports = [(x["dtype"], x["scale"], x["zero_point"]) for x in compiled.report["inputs"]]
    assert ports[1:] == [(width, 1, 0)] * 2


@pytest.mark.parametrize("width", ["int8", "int16"])
def test_what_is_masked_never_wins(width):
    def forward(m, x, hidden):
        least = torch.where(hidden, 1e9, x).amin(1)
        largest = x.masked_fill(hidden, -math.inf).amax(1)
        return least, largest, (x - 1).relu().flip(1).masked_fill(~hidden, -1e9).argmax(1)

    masks = [torch.arange(6)[None] > i % 5 for i in range(16)]
    calls = list(zip(far_apart(16, 1, 6), masks, strict=True))
    assert_close(compiled_results(Lambda(forward), calls, activations=width, io=width)[1], 35)


def test_integers_and_booleans_as_results():
    def forward(m, x, small, rows):
        peak, numbers = x.flatten(1).argmax(1), torch.tensor([300, -7, 20_000])
        counts = (small != 0).cumsum(1)
        marks = torch.zeros(1, 4, dtype=torch.int64).scatter(1, counts, rows + 1000)
        found = torch.stack([peak // 7, peak % 7], 1), F.one_hot(small, 3), numbers[small], marks
        return *found, x[:, 0] > 0.1, (small == 1) ^ (rows > 1), x[0, rows, small - 2].argsort()

    draw = torch.manual_seed(0)
    pairs = [
        (torch.randint(3, (1, 3), generator=draw), torch.randperm(5)[None, :3]) for _ in range(12)
    ]
    calls = [(x, *pair) for x, pair in zip(far_apart(12, 1, 5, 7), pairs, strict=True)]
    for position, (exact, found) in enumerate(compiled_results(Lambda(forward), calls)[1]):
        assert torch.equal(exact.long(), found), position


def test_quotients_and_remainders_of_any_integer_need_no_large_table():
    model = Lambda(lambda m, i: (i // 7, i % 1000, (i & 15) == 3))
    compiled = cortex_m.compile(model, torch.arange(32).reshape(8, 4))
    every = torch.arange(-32_768, 32_768).reshape(-1, 4)
    assert all(map(torch.equal, compiled(every), (y.long() for y in model(every))))
    assert len(compiled.pte) < 8000


def test_integers_that_are_cast_keep_their_numbers():
    model = Lambda(lambda m, ids: m.table(ids.long()), table=nn.Embedding(256, 4))
    calls = [(x,) for x in torch.randint(256, (8, 1, 6), dtype=torch.uint8)]
    assert_close(compiled_results(model, calls)[1], 35)


def write_by_item(cache, position, new):
    at = position.item()
    cache[:, at : at + 1] = new


WRITES = [
    lambda cache, position, new: cache.index_copy_(1, position, new),
    lambda cache, position, new: cache.__setitem__((torch.arange(1), position), new[0]),
    lambda cache, position, new: cache.__setitem__((..., position[0], slice(None)), new[0]),
    lambda cache, position, new: cache[:, position : position + 1].copy_(new),
    lambda cache, position, new: cache.scatter_(1, position.expand_as(new), new),
    lambda cache, position, new: cache.narrow(1, position.item(), 1).copy_(new),
    write_by_item,
]


def test_a_decoder_writes_its_cache_in_place_however_that_is_spelled():
    def forward(m, token):
        x, caches = m.table(token), [getattr(m, f"cache{i}") for i in range(len(WRITES))]
        for write, cache, new in zip(WRITES, caches, m.key(x).chunk(len(WRITES), 2), strict=True):
            write(cache, m.position, new)
        scores = (x @ caches[0].mT / 3).masked_fill(torch.arange(40) > m.position, -math.inf)
        m.position = (m.position + 1) % 40
        return [scores.softmax(-1) @ cache for cache in caches[1:]]

    torch.manual_seed(0)
    parts = {"table": nn.Embedding(20, 16), "key": nn.Linear(16, 16 * len(WRITES))}
    model = Lambda(forward, position=torch.tensor([30]), **parts)
    for i in range(len(WRITES)):
        model.register_buffer(f"cache{i}", torch.zeros(1, 40, 16))
    calls = [(torch.randint(20, (1, 1)),) for _ in range(24)]
    compiled = cortex_m.compile(model, calls, **support.NO_SEARCH)
    assert compiled.report["state_bytes"] == len(WRITES) * 40 * 16 + 4
    assert compiled.report["arena_bytes"] < 40 * 16
    results = support.assert_all_agree(compiled, calls[:14])
    assert_close(zip(support.float_outputs(model, calls[:14]), results, strict=True), 20)


@pytest.mark.parametrize("fill", [-math.inf, torch.finfo().min])
def test_a_row_of_an_added_mask_is_chosen_by_position(fill):
    def forward(m, x, at):
        rows = m.mask[at], m.mask.index_select(0, at), m.mask.narrow(0, at.item(), 1)
        return *((x + row).softmax(1) for row in rows), x.narrow(1, at[0] // 2, 3)

    model = Lambda(forward, mask=torch.full((6, 6), fill).triu(1))
    calls = [(x * 4, torch.tensor([i % 6])) for i, x in enumerate(far_apart(24, 1, 6))]
    assert_close(compiled_results(model, calls)[1], 32)


def test_a_table_that_holds_infinity_among_its_numbers_is_refused():
    table = torch.arange(6.0) + torch.full((6, 6), -math.inf).triu(1)
    model = Lambda(lambda m, x, at: (x + m.table[at]).exp(), table=table)
    with pytest.raises(cortex_m.CompileError, match="no scale holds infinity"):
        cortex_m.compile(model, [(torch.randn(1, 6), torch.tensor([i])) for i in range(6)])


def test_a_column_of_categories_among_floats_is_rounded_and_not_cut_off():
    def forward(m, x):
        return m.table(x[:, 0].long()), m.table((x[:, 1] * 4 + 3).long())

    torch.manual_seed(0)
    categories, readings = torch.arange(21.0) % 7, (torch.arange(21.0) % 4 - 1.3) / 4
    calls = [(x[None],) for x in torch.stack([categories, readings], 1)]
    assert_close(compiled_results(Lambda(forward, table=nn.Embedding(7, 3)), calls)[1], 35)


def test_a_count_that_would_stop_is_refused():
    def forward(m, x):
        m.count = m.count + 1
        return x[:, m.count % 4]

    with pytest.raises(cortex_m.CompileError, match="'count' has 16 bits"):
        cortex_m.compile(Lambda(forward, count=torch.tensor([0])), torch.randn(8, 4))


def test_integers_are_ranked_exactly():
    def forward(m, ids):
        ids = ids.long()
        return ids.cummax(1).values, ids.argmax(1), ids.argmin(1), *ids.topk(2)

    calls = [(x,) for x in torch.randint(3000, (12, 1, 9), generator=torch.manual_seed(0))]
    for position, (exact, found) in enumerate(compiled_results(Lambda(forward), calls)[1]):
        assert torch.equal(exact, found), position


def test_max_norm_is_applied_to_the_table_once():
    def forward(m, ids):
        m.mean.lerp_(m.table(ids[:, 0]) - m.table(ids[:, 1]), 0.5)
        return m.mean + m.bag(ids)

    torch.manual_seed(0)
    table, bag = nn.Embedding(9, 4, max_norm=1), nn.EmbeddingBag(9, 4, max_norm=2, norm_type=1)
    model, ids = Lambda(forward, table=table, bag=bag), torch.randint(9, (40, 2))
    model.register_buffer("mean", torch.zeros(1, 4))
    compiled = cortex_m.compile(model, ids, **support.NO_SEARCH)
    assert compiled.report["state_bytes"] == 4
    with torch.no_grad():
        exact = torch.cat([model(row[None]) for row in ids])
    assert support.decibels(exact, compiled(ids)) > 30

    tied = Lambda(lambda m, ids: m.table(ids) @ m.table.weight.T, table=table)
    with pytest.raises(cortex_m.CompileError, match="a table that something else reads"):
        cortex_m.compile(tied, ids)


def test_additions_at_positions_that_repeat_are_refused_with_the_cause():
    rows = torch.tensor([0, 1, 1])
    for add in (
        lambda m, x: torch.zeros(1, 2).index_add(1, rows, x),
        lambda m, x: torch.zeros(1, 3).scatter_add(1, x.argsort(1), x),
    ):
        with pytest.raises(cortex_m.CompileError, match="positions may repeat"):
            cortex_m.compile(Lambda(add), torch.randn(16, 3))


class Ring(nn.Module):
    def forward(self, x, ring, position, is_odd):
        ring = ring.index_copy(1, position, x[:, None])
        total = ring.sum(1)
        return torch.where(is_odd, total, -total), ring, (position + 1) % 5, ~is_odd


@pytest.mark.parametrize("is_exported", [False, True])
def test_integers_and_booleans_that_are_passed_in_and_out_become_state(is_exported):
    first = {"ring": torch.zeros(1, 5, 3), "position": torch.tensor([2])}
    first["is_odd"] = torch.tensor([True])
    frames = torch.randn(60, 3, generator=torch.manual_seed(0))
    model = torch.export.export(Ring(), (frames[:1], *first.values())) if is_exported else Ring()
    state = {name: (1 + i, value) for i, (name, value) in enumerate(first.items())}
    compiled = cortex_m.compile(model, frames, state=state, **support.NO_SEARCH)
    (found,) = support.assert_all_agree(compiled, [(x[None],) for x in frames[:12]])
    exact = torch.stack([frames[max(i - 4, 0) : i + 1].sum(0) * (-1) ** i for i in range(12)])
    assert support.decibels(exact, found.flatten(1)) > 30

    with pytest.raises(cortex_m.CompileError, match=r"'position' is int64.* which is bool"):
        cortex_m.compile(model, frames, state=state | {"position": (3, first["position"])})


def test_integers_that_cannot_be_kept_are_refused():
    model = Lambda(lambda m, ids: m.table(ids), table=nn.Embedding(40_000, 1))
    with pytest.raises(cortex_m.CompileError, match=r"'inputs_0' reaches 39,999.*16 bits"):
        cortex_m.compile(model, [(torch.tensor([i]),) for i in (1, 39_999)])
    with pytest.raises(cortex_m.CompileError, match="longer than 32,768"):
        cortex_m.compile(model, [(torch.tensor([i]),) for i in (1, 2)])


@pytest.mark.parametrize("most", [10, 1000])
def test_a_cast_and_back_leaves_the_port_in_int8(most):
    model = Lambda(lambda m, x: m.layer(x.long() * 0.5), layer=nn.Linear(8, 4))
    compiled = cortex_m.compile(model, torch.randint(most, (64, 8)).float(), **support.NO_SEARCH)
    assert compiled.report["inputs"][0]["dtype"] == "int8"


@pytest.mark.parametrize(
    "masked",
    [
        lambda x: x.masked_fill(x > 1, -1e9),
        lambda x: x + (x.flip(1) > 1) * -1e9,
        lambda x: x + (torch.arange(8) > 5) * -1e9,
        lambda x: x + torch.tensor([0] * 6 + [-100, -1e9]),
    ],
)
def test_a_huge_fill_before_log_softmax_is_refused(masked):
    model = Lambda(lambda _, x: masked(x).log_softmax(1))
    with pytest.raises(cortex_m.CompileError, match=r"a mask of -1e\+09 .* use softmax"):
        cortex_m.compile(model, torch.randn(64, 8))
