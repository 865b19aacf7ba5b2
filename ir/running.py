"""Runs a graph's references on the host.

Tensors have the calls along one more axis in front. A layer takes all the calls at once, unless it
lies on a loop from a state back to itself: only those layers go call by call.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import torch
from torch import Tensor

from cortex_m.ir.layer import Layer
from cortex_m.ir.values import State, Value

Results = Iterator[tuple[Value, Tensor]]


def _states_behind(layers: list[Layer], states: list[State]) -> dict[Value, set[State]]:
    """The states that each value depends on, in this call or an earlier one."""
    behind: dict[Value, set[State]] = defaultdict(set)
    for state in states:
        behind[state.value].add(state)
    for layer in layers if states else ():
        for value in layer.outputs:
            behind[value] = set().union(*(behind[operand] for operand in layer.inputs))
    earlier = {state: behind[state.updated] | {state} for state in states}
    for through in states:
        for state in states:
            if through in earlier[state]:
                earlier[state] |= earlier[through]
    closed = {value: set().union(*map(earlier.__getitem__, own)) for value, own in behind.items()}
    return defaultdict(set, closed)


def layers_behind(values: Iterable[Value], layers: Sequence[Layer]) -> list[Layer]:
    """Those of `layers` that it takes to make `values`."""
    needed, kept = set(values), []
    for layer in reversed(layers):
        if needed.intersection(layer.outputs):
            needed.update(layer.inputs)
            kept.append(layer)
    return kept[::-1]


class Run:
    """`uses` counts each value's readers. `held` has each state, as [1, *shape], and is updated."""

    def __init__(
        self,
        layers: list[Layer],
        inputs: dict[Value, Tensor],
        uses: dict[Value, int],
        held: dict[State, Tensor],
    ) -> None:
        self._layers, self._known, self._uses, self._held = layers, inputs, uses, held
        self._calls = len(next(iter(inputs.values())))

    def _fetch(self, value: Value) -> Tensor:
        """A tensor is let go at its last use."""
        if value.data is not None:
            return value.data.expand(self._calls, *value.shape)
        self._uses[value] -= 1
        return self._known[value] if self._uses[value] else self._known.pop(value)

    def _at_once(self, layer: Layer) -> Results:
        results = dict(zip(layer.outputs, layer.run(self._fetch), strict=True))
        self._known |= results
        yield from results.items()

    def _call_by_call(self, states: list[State], loop: list[Layer]) -> Results:
        made = [*(state.value for state in states), *(x for layer in loop for x in layer.outputs)]
        read = [*(x for layer in loop for x in layer.inputs), *(state.updated for state in states)]
        parts: dict[Value, list[Tensor]] = {value: [] for value in made}
        outside = {value: self._fetch(value) for value in read if value not in parts}
        for call in range(self._calls):
            now = {value: tensor[call : call + 1] for value, tensor in outside.items()}
            now |= {state.value: self._held[state] for state in states}
            for layer in loop:
                now.update(zip(layer.outputs, layer.run(now.__getitem__), strict=True))
            self._held |= {state: now[state.updated] for state in states}
            for value, tensors in parts.items():
                tensors.append(now[value])
        for value, tensors in parts.items():
            self._known[value] = torch.cat(tensors)
            yield value, self._known[value]

    def __iter__(self) -> Results:
        """Every value, as it is made."""
        yield from list(self._known.items())
        layers, states = self._layers, list(self._held)
        behind = _states_behind(layers, states)
        while True:
            waiting, unknown = [], set(states)
            for layer in layers:
                if unknown & behind[layer.output]:
                    waiting.append(layer)
                else:
                    yield from self._at_once(layer)
            if not states:
                return
            # The smallest set of states that needs no others.
            closed = min((unknown & behind[state.value] for state in states), key=len)
            loop = layers_behind([state.updated for state in closed], waiting)
            yield from self._call_by_call([state for state in states if state in closed], loop)
            layers = [layer for layer in waiting if layer not in set(loop)]
            states = [state for state in states if state not in closed]
