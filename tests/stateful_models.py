"""Models whose samples are consecutive calls. Each comes with a function that draws them."""

from collections import deque

import torch
from torch import nn

from cortex_m.tests.support import Lambda


def noise(*shape):
    return lambda count: torch.randn(count, *shape)


def slow_waves(count):
    time = torch.arange(float(count))[:, None] + 1000 * torch.rand(4)
    return torch.sin(time / torch.tensor([20, 13, 31, 9]))


def gru_from_none():
    def step(m, x):
        y, m.hidden = m.gru(x[:, None], m.hidden)
        return y[:, 0]

    return Lambda(step, gru=nn.GRU(4, 8, batch_first=True), hidden=None), noise(4)


def stacked_lstm_in_a_tuple():
    def step(m, x):
        y, m.memory = m.lstm(x[None], m.memory)
        return m.head(y[0])

    return Lambda(step, lstm=nn.LSTM(4, 8, 2), head=nn.Linear(8, 3), memory=None), slow_waves


def cells_in_a_list():
    def step(m, x):
        for i, cell in enumerate(m.cells):
            x = m.hidden[i] = cell(x, m.hidden[i])
        return m.head(x)

    cells = nn.ModuleList([nn.GRUCell(4, 6), nn.GRUCell(6, 6)])
    return Lambda(step, cells=cells, head=nn.Linear(6, 2), hidden=[None, None]), noise(4)


def past_frames():
    def step(m, x):
        window = torch.cat([m.past, x[:, :, None]], 2)
        m.past = window[:, :, 1:].detach()
        return m.conv(window)[:, :, 0]

    return Lambda(step, conv=nn.Conv1d(4, 4, 3), past=torch.zeros(1, 4, 2)), noise(4)


def window_shifted_in_place():
    def step(m, x):
        m.window[:, :, :-1] = m.window[:, :, 1:].clone()
        m.window[:, :, -1] = m.first(x).relu()
        return m.conv(m.window).flatten(1)

    model = Lambda(step, first=nn.Linear(4, 8), conv=nn.Conv1d(8, 4, 5))
    model.register_buffer("window", torch.zeros(1, 8, 5))
    return model, noise(4)


def frames_in_a_deque():
    def step(m, x):
        m.frames.append(x)
        return m.head(torch.cat(list(m.frames), 1))

    frames = deque([torch.zeros(1, 4)] * 3, maxlen=3)
    return Lambda(step, head=nn.Linear(12, 3), frames=frames), noise(4)


def slow_average():
    def step(m, x):
        m.level.mul_(0.99).add_(0.01 * m.a(x))
        return m.b(m.level)

    model = Lambda(step, a=nn.Linear(4, 8), b=nn.Linear(8, 2))
    model.register_buffer("level", torch.zeros(1, 8))
    return model, slow_waves


def delay_line():
    """Nothing computes with the state, which starts as a plain number."""

    def step(m, x):
        y, m.older, m.newer = m.older, m.newer, x.tanh()
        return x - y

    return Lambda(step, older=0.5, newer=torch.ones(4)), noise(4)


def learned_start():
    def step(m, x):
        if m.level is None:
            m.level = m.start.expand(1, 4)
        m.level = 0.9 * m.level.data + 0.1 * x
        return m.level

    return Lambda(step, start=nn.Parameter(torch.randn(4)), level=None), slow_waves


MODELS = [
    gru_from_none,
    stacked_lstm_in_a_tuple,
    cells_in_a_list,
    past_frames,
    window_shifted_in_place,
    frames_in_a_deque,
    slow_average,
    delay_line,
    learned_start,
]
