"""Orders layers for the lowest peak of live bytes."""

from cortex_m.ops import movement
from cortex_m.ops.program import Layer, Program, Value

_BEAM = 16


def lowest_peak_order(program: Program) -> list[Layer]:
    """A beam search over the sets of layers that can have run. Ties keep the model's own order."""
    layers = program.layers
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
            if layer.operator is movement.reshape:
                memory_of[layer.outputs[0]] = root
    kept = {memory_of.get(value, value) for value in program.outputs}

    def after(i: int, done: int, live: int) -> tuple[int, int]:
        """The live bytes while layer `i` runs, and once it has."""
        during = live + sum(v.nbytes for v in layers[i].outputs if v not in memory_of)
        roots = {memory_of.get(v, v) for v in layers[i].inputs if v.data is None} - kept
        return during, during - sum(v.nbytes for v in roots if read_by[v] & ~done == 0)

    start = sum(value.nbytes for value in program.inputs)
    own_peak, live = 0, start
    for i in range(len(layers)):
        during, live = after(i, (2 << i) - 1, live)
        own_peak = max(own_peak, during)

    ready = frozenset(i for i, needed in enumerate(needs) if not needed)
    states: dict[int, tuple[int, int, tuple[int, ...], frozenset[int]]] = {0: (0, start, (), ready)}
    for _ in layers:
        following: dict[int, tuple[int, int, tuple[int, ...], frozenset[int]]] = {}
        for done, (peak, live, order, ready) in states.items():
            for i in sorted(ready)[:_BEAM]:
                now = done | 1 << i
                during, remaining = after(i, now, live)
                state = max(peak, during), remaining, (*order, i)
                if now not in following or state < following[now][:3]:
                    freed = {j for j in followers[i] if needs[j] & ~now == 0}
                    following[now] = (*state, ready - {i} | freed)
        states = dict(sorted(following.items(), key=lambda item: item[1][:3])[:_BEAM])
    ((peak, _, order, _),) = states.values()
    return [layers[i] for i in order] if peak < own_peak else layers
