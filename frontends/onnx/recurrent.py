"""LSTM, GRU and RNN.

The usual forms run in our recurrent kernels. Any other is written out step by step.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from cortex_m.frontends.onnx.registry import converter, converter_for, listed, require_constant
from cortex_m.frontends.values import NotConvertible
from cortex_m.ops.float_operators import float_gru, float_lstm

Function = Callable[[Tensor], Tensor]

_USUAL_FUNCTIONS = {
    "LSTM": ["sigmoid", "tanh", "tanh"],
    "GRU": ["sigmoid", "tanh"],
    "RNN": ["tanh"],
}
# Which of ONNX's gates is each of torch's.
_GATE_ORDER = {"LSTM": [0, 2, 3, 1], "GRU": [1, 0, 2], "RNN": [0]}
# The operator that each activation is, and how many of alpha and beta it takes.
_FUNCTIONS = {
    "relu": ("Relu", 0),
    "tanh": ("Tanh", 0),
    "sigmoid": ("Sigmoid", 0),
    "softsign": ("Softsign", 0),
    "softplus": ("Softplus", 0),
    "leakyrelu": ("LeakyRelu", 1),
    "thresholdedrelu": ("ThresholdedRelu", 1),
    "elu": ("Elu", 1),
    "hardsigmoid": ("HardSigmoid", 2),
}
_MOST_STEPS_WRITTEN_OUT = 256


def _function(name: str, settings: dict[str, list[float]], clip: float | None) -> Function:
    """Takes the settings that it needs off the front of their lists."""
    if name not in _FUNCTIONS:
        raise NotConvertible(f"the activation {name!r} is not supported")
    operator, count = _FUNCTIONS[name]
    own = {key: settings[key].pop(0) for key in ("alpha", "beta")[:count] if settings[key]}
    function = converter_for(operator, 0)
    assert function is not None
    return lambda x: function(x.clamp(-clip, clip) if clip else x, **own)


@dataclass(frozen=True)
class _Direction:
    """Its gates are in torch's order."""

    input_weight: Tensor
    hidden_weight: Tensor
    input_bias: Tensor
    hidden_bias: Tensor
    peepholes: Tensor | None
    functions: list[Function]
    resets_product: bool

    def from_hidden(self, hidden: Tensor, gate: int) -> Tensor:
        units = self.hidden_weight.shape[1]
        own = (x.narrow(0, gate * units, units) for x in (self.hidden_weight, self.hidden_bias))
        return F.linear(hidden, *own)

    def rnn_step(self, inputs: list[Tensor], hidden: Tensor) -> list[Tensor]:
        return [self.functions[0](inputs[0] + self.from_hidden(hidden, 0))]

    def gru_step(self, inputs: list[Tensor], hidden: Tensor) -> list[Tensor]:
        gate, squash = self.functions
        reset, update = (gate(inputs[i] + self.from_hidden(hidden, i)) for i in (0, 1))
        if self.resets_product:
            candidate = squash(inputs[2] + reset * self.from_hidden(hidden, 2))
        else:
            candidate = squash(inputs[2] + self.from_hidden(reset * hidden, 2))
        return [candidate + update * (hidden - candidate)]

    def lstm_step(self, inputs: list[Tensor], hidden: Tensor, cell: Tensor) -> list[Tensor]:
        gate, squash, squash_cell = self.functions
        sums = [x + self.from_hidden(hidden, i) for i, x in enumerate(inputs)]

        def opened(total: Tensor, peephole: int, seen: Tensor) -> Tensor:
            return gate(
                total if self.peepholes is None else total + seen * self.peepholes[peephole]
            )

        cell = opened(sums[1], 2, cell) * cell + opened(sums[0], 0, cell) * squash(sums[2])
        return [opened(sums[3], 1, cell) * squash_cell(cell), cell]

    def written_out(self, kind: str, x: Tensor, state: list[Tensor], reverse: bool) -> list[Tensor]:
        if x.shape[1] > _MOST_STEPS_WRITTEN_OUT:
            raise NotConvertible(
                f"in this form it may have {_MOST_STEPS_WRITTEN_OUT} steps; run a step a call"
            )
        step = getattr(self, f"{kind.lower()}_step")
        gates = F.linear(x, self.input_weight, self.input_bias).chunk(len(_GATE_ORDER[kind]), 2)
        sequence, order = [], -1 if reverse else 1
        for time in range(x.shape[1])[::order]:
            state = step([gate.select(1, time) for gate in gates], *state)
            sequence.append(state[0])
        return [torch.stack(sequence[::order], 1), *state]


def _recurrent(
    kind: str,
    x: Tensor,
    input_weights: Tensor,
    hidden_weights: Tensor,
    biases: Tensor | None = None,
    lengths: Tensor | None = None,
    hidden: Tensor | None = None,
    cell: Tensor | None = None,
    peepholes: Tensor | None = None,
    *,
    hidden_size: int = 0,
    direction: str = "forward",
    layout: int = 0,
    activations: list[str] | None = None,
    activation_alpha: list[float] | None = None,
    activation_beta: list[float] | None = None,
    clip: float | None = None,
    linear_before_reset: int = 0,
    input_forget: int = 0,
) -> tuple[Tensor, ...]:
    require_constant(
        "weights and lengths", input_weights, hidden_weights, biases, peepholes, lengths
    )
    x = x if layout else x.transpose(0, 1)
    (batch, steps, _), (directions, rows, units) = x.shape, hidden_weights.shape
    if input_forget or any(length != steps for length in listed(lengths)):
        raise NotConvertible("it must run over its whole input, with gates that are not coupled")
    reversals = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}[direction]
    order, usual = torch.tensor(_GATE_ORDER[kind]), _USUAL_FUNCTIONS[kind]
    biases = torch.zeros(directions, 2 * rows) if biases is None else biases
    weights = [input_weights, hidden_weights, *biases.chunk(2, 1)]
    shapes = [
        (len(reversals), len(order) * units, *rest) for rest in ([x.shape[2]], [units], [], [])
    ]
    if [tuple(w.shape) for w in weights] != shapes:
        raise ValueError(f"its weights do not suit {units} units and {x.shape[2]} features")
    weights = [w.unflatten(1, (-1, units)).index_select(1, order).flatten(1, 2) for w in weights]
    names = [name.lower() for name in activations or usual * directions]
    settings = {"alpha": listed(activation_alpha), "beta": listed(activation_beta)}
    peeps = peepholes is not None and bool(peepholes.any())
    has_kernel = (kind == "LSTM" or linear_before_reset) and not (clip or peeps)

    results = []
    for i, reverse in enumerate(reversals):
        state = [
            torch.zeros(batch, units) if given is None else given.select(layout, i)
            for given in (hidden, cell)[: 1 + (kind == "LSTM")]
        ]
        if any(part.shape != (batch, units) for part in state):
            raise ValueError(f"its initial state does not suit {batch} rows of {units} units")
        own, own_names = [w.select(0, i) for w in weights], names[i * len(usual) :][: len(usual)]
        if has_kernel and own_names == usual:
            results.append((float_lstm if kind == "LSTM" else float_gru)(x, *state, *own, reverse))
            continue
        # What is clipped is each gate's sum, and not the cell on its way out.
        functions = [
            _function(n, settings, clip if j < 2 else None) for j, n in enumerate(own_names)
        ]
        seen = peepholes[i].reshape(3, units) if peepholes is not None and peeps else None
        one = _Direction(own[0], own[1], own[2], own[3], seen, functions, bool(linear_before_reset))
        results.append(one.written_out(kind, x, state, reverse))

    def joined(parts: tuple[Tensor, ...], axis: int) -> Tensor:
        return torch.stack(parts, axis) if len(parts) > 1 else parts[0].unsqueeze(axis)

    sequences, *states = zip(*results, strict=True)
    sequence = joined(sequences, 2)
    return sequence if layout else sequence.permute(1, 2, 0, 3), *(
        joined(s, layout) for s in states
    )


for _kind in _GATE_ORDER:
    converter(_kind)(partial(_recurrent, _kind))
