"""Models for which eight bits and one scale a tensor are not enough.

Each function gives a model, and a function that draws a number of samples.
"""

import torch
from torch import nn

from cortex_m.tests.support import Lambda


def _perceptron(*sizes):
    return nn.Sequential(nn.Linear(*sizes[:2]), nn.ReLU(), nn.Linear(*sizes[1:])).eval()


def thermostat():
    """Its outputs are in kelvin, pascals and a share: small changes about large means."""
    usual, swing = torch.tensor([293.0, 101_300, 0.4]), torch.tensor([4.0, 900, 0.2])
    model = Lambda(lambda m, x: m.net(x) * swing + usual, net=_perceptron(6, 24, 3))
    return model, lambda count: torch.randn(count, 6)


def detector():
    """Pixels and probabilities in one tensor."""

    def decode(m, x):
        y = m.head(x).flatten(2).transpose(1, 2)
        centres, sizes, scores = y[..., :2].sigmoid() * 416, y[..., 2:4].exp() * 60, y[..., 4:]
        return torch.cat([centres, sizes, scores.sigmoid()], -1).transpose(1, 2)

    return Lambda(decode, head=nn.Conv2d(4, 6, 1)), lambda count: torch.randn(count, 4, 5, 5)


def customers():
    """A table of income, age, a rate and a balance, which the model normalises itself."""
    usual, swing = torch.tensor([52_000.0, 41, 0.03, -200]), torch.tensor([18_000.0, 12, 0.01, 900])
    model = Lambda(lambda m, x: m.net((x - usual) / swing), net=_perceptron(4, 16, 3))
    return model, lambda count: torch.randn(count, 4) * swing + usual


def vocabulary():
    """So many classes that most probabilities are under a step."""
    model = nn.Sequential(nn.Linear(12, 700), nn.Softmax(1)).eval()
    return model, lambda count: torch.randn(count, 12)


def knocks():
    """A quiet sensor, and now and then the event that the model is there for."""

    def draw(count):
        x = torch.randn(count, 3, 20)
        x[37::90] *= 40
        return x

    return nn.Sequential(nn.Conv1d(3, 8, 5), nn.ReLU(), nn.Conv1d(8, 2, 3)).eval(), draw


AT_THE_PORTS = (thermostat, detector, customers, vocabulary, knocks)


def small_difference():
    """Its ports are fine in int8, but its middle subtracts two tensors that are nearly the same."""
    first, second = nn.Linear(16, 16), nn.Linear(16, 16)
    second.load_state_dict({k: v + 0.02 * v.roll(1) for k, v in first.state_dict().items()})
    model = Lambda(
        lambda m, x: m.head(50 * (m.first(y := m.stem(x)) - m.second(y))),
        stem=_perceptron(16, 256, 16),
        first=first,
        second=second,
        head=_perceptron(16, 256, 4),
    )
    return model, lambda count: torch.randn(count, 16)
