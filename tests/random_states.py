"""Random models that keep state between calls, and the check that each must pass."""

import random
import warnings

import torch
import torch.nn.functional as F
from torch import nn

import cortex_m
from cortex_m.tests import support
from cortex_m.tests.random_graphs import assert_near, in_regions
from cortex_m.tests.support import Lambda

_TOKENS = 50


def _average(r, width):
    kept = r.uniform(0.3, 0.9)

    def step(m, x):
        m.level = kept * m.level + (1 - kept) * x
        return x + m.level

    return Lambda(step, level=torch.randn(1, width))


def _history(r, width):
    frames = r.randint(1, 6)

    def step(m, x):
        window = torch.cat([m.past, x[..., None]], 2)
        m.past = window[..., 1:]
        return x + m.conv(window)[..., 0]

    conv = nn.Conv1d(width, width, frames + 1, groups=r.choice((1, width)))
    return Lambda(step, conv=conv, past=torch.zeros(1, width, frames))


def _recurrence(r, width):
    def step(m, x):
        y, m.hidden = m.layer(x[:, None], m.hidden)
        return x + y[:, 0]

    layer = r.choice((nn.LSTM, nn.GRU, nn.RNN))(width, width, r.randint(1, 2), batch_first=True)
    return Lambda(step, layer=layer, hidden=None)


def _ring(r, width):
    """Several rows a call, along either axis."""
    length, picks, axis = r.randint(3, 9), r.randint(1, 3), r.randint(0, 1)

    def step(m, x):
        rows = torch.cat([x.roll(i, 1) for i in range(picks)]).movedim(0, axis)
        m.ring.index_copy_(axis, (m.position + torch.arange(picks)) % length, rows)
        m.position = (m.position + 1) % length
        return x + m.ring.index_select(axis, m.position).reshape(x.shape) + m.ring.mean(axis)

    ring = torch.zeros(length, width).movedim(0, axis).contiguous()
    return Lambda(step, ring=ring, position=torch.tensor([r.randrange(length)]))


def _attention(r, width):
    heads, length, size = r.randint(1, 3), r.randint(2, 12), r.choice((1, 3, 4, 16))

    def step(m, x):
        query, key, value = m.project(x).reshape(3, 1, heads, 1, size)
        m.keys[:, :, m.position] = key
        m.values[:, :, m.position : m.position + 1] = value
        visible = torch.arange(length)[None] <= m.position
        m.position = (m.position + 1) % length
        seen = F.scaled_dot_product_attention(query, m.keys, m.values, visible)
        return x + m.mix(seen.flatten(1))

    caches = {name: torch.zeros(1, heads, length, size) for name in ("keys", "values")}
    layers = {"project": nn.Linear(width, 3 * heads * size), "mix": nn.Linear(heads * size, width)}
    return Lambda(step, position=torch.tensor([0]), **caches, **layers)


def check_state(seed, weight_bits=8):
    """Closed loop: against float, and bit for bit between the reference, the .pte and QEMU."""
    torch.manual_seed(seed)
    r, target = random.Random(seed), support.ONE_TARGET_PER_ISA[seed % 3]
    width, takes_tokens = r.choice((3, 8, 13, 32)), r.random() < 0.4
    kinds = r.choices((_average, _history, _recurrence, _ring, _attention), k=r.randint(1, 3))
    first = nn.Embedding(_TOKENS, width) if takes_tokens else nn.Linear(5, width)
    model = nn.Sequential(first, *(kind(r, width) for kind in kinds)).eval()
    samples = torch.randint(_TOKENS, (32, 1)) if takes_tokens else torch.randn(32, 1, 5)
    calls, activations = [(x,) for x in samples], r.choice(("int8", "int16"))
    options = {"activations": activations, "weight_bits": weight_bits, **support.NO_SEARCH}
    with warnings.catch_warnings(action="ignore"):
        compiled = cortex_m.compile(model, calls, target, **options)
        if r.random() < 0.3:
            compiled = cortex_m.compile(model, calls, target, **options, **in_regions(compiled, r))
    outputs = support.assert_all_agree(compiled, calls[:16])
    least_db = 15 if weight_bits == 8 else 5
    assert_near(compiled, support.float_outputs(model, calls[:16]), outputs, least_db)
