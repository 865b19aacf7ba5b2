"""Orders layers for the lowest peak of live bytes."""

from typing import NamedTuple

from cortex_m.ir import Graph, Layer, Value
from cortex_m.ops.movement import Reshape

_BEAM = 16


class _Progress(NamedTuple):
    """Some layers, run in `order`. Of two that have run the same ones, the lesser is better."""

    peak: int
    live: int
    order: tuple[int, ...]
    ready: frozenset[int]


def lowest_peak_order(graph: Graph) -> list[Layer]:
    """A beam search over the sets of layers that can have run. Ties keep the model's own order."""
    layers = graph.layers
    made_by = {value: i for i, layer in enumerate(layers) for value in layer.outputs}
    needs = [sum({1 << made_by[v] for v in layer.inputs if v in made_by}) for layer in layers]
    followers: list[set[int]] = [set() for _ in layers]
    # A reshape is its input under another name, and keeps that alive.
    memory_of: dict[Value, Value] = {}
    read_by: dict[Value, int] = {}
    for i, layer in enumerate(layers):
        for value in layer.inputs:
            root = memory_of.get(value, value)
            read_by[root] = read_by.get(root, 0) | 1 << i
            if value in made_by:
                followers[made_by[value]].add(i)
            if isinstance(layer.operator, Reshape):
                memory_of[layer.outputs[0]] = root
    kept = {memory_of.get(value, value) for value in graph.results}

    def after(i: int, done: int, live: int) -> tuple[int, int]:
        """The live bytes while layer `i` runs, and once it has."""
        during = live + sum(v.nbytes for v in layers[i].outputs if v not in memory_of)
        roots = {memory_of.get(v, v) for v in layers[i].inputs if not v.is_constant} - kept
        return during, during - sum(v.nbytes for v in roots if read_by[v] & ~done == 0)

    start = sum(value.nbytes for value in graph.sources)
    own_peak, live = 0, start
    for i in range(len(layers)):
        during, live = after(i, (2 << i) - 1, live)
        own_peak = max(own_peak, during)

    ready = frozenset(i for i, needed in enumerate(needs) if not needed)
    states = {0: _Progress(0, start, (), ready)}  # by the set of layers done, a bit for each
    for _ in layers:
        following: dict[int, _Progress] = {}
        for done, state in states.items():
            for i in sorted(state.ready)[:_BEAM]:
                now = done | 1 << i
                during, remaining = after(i, now, state.live)
                freed = {j for j in followers[i] if needs[j] & ~now == 0}
                further = _Progress(
                    max(state.peak, during), remaining, (*state.order, i), state.ready - {i} | freed
                )
                following[now] = min(following.get(now, further), further)
        states = dict(sorted(following.items(), key=lambda item: item[1])[:_BEAM])
    (best,) = states.values()
    return [layers[i] for i in best.order] if best.peak < own_peak else layers
