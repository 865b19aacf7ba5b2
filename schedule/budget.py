"""Splits a schedule into single calls and streamed chains, to fit a budget or to need the least."""

from collections import Counter
from dataclasses import dataclass

from cortex_m.ir import Graph
from cortex_m.schedule.memory import Unit, backward_rows, lifetimes, modest_tiling, unsafe_distances
from cortex_m.schedule.storage import Storage
from cortex_m.schedule.streaming import TICK_BITS, chains_ending_at

# Shares of a layer's cycles that smaller tiles may cost, from the default to the smallest tiles.
TOLERANCES = (0.13, 0.2, 0.5, float("inf"))
_RATES = tuple((4 << TICK_BITS) >> halvings for halvings in range(TICK_BITS + 3))


@dataclass(frozen=True)
class Option:
    """One way to run calls [start, end]. `memory` estimates the arena while it runs."""

    step: Unit
    start: int
    end: int
    tolerance: float
    memory: int
    cycles: float


def _saving(output: int, operand: int, unsafe: list[tuple[int, int]]) -> int:
    """The bytes that the best safe overlap saves."""
    candidates = {0, -output, *(end for interval in unsafe for end in interval)}
    safe = [d for d in candidates if not any(low < d < high for low, high in unsafe)]
    return max([0, *(min(operand, d + output) - max(0, d) for d in safe)])


def list_options(graph: Graph, storage: Storage, ceiling: int) -> list[list[Option]]:
    """For each call, the options that end with it. Chains that need over `ceiling` are left out."""
    calls, places = storage.calls, storage.places
    spans = lifetimes(graph, storage, list(calls))
    operands = [v for call in calls for v in call.inputs if not v.is_constant] + graph.results
    uses = Counter(places[value].buffer for value in operands)
    entering = [0] * (len(calls) + 2)  # live bytes before each call
    for buffer, (born, dies) in spans.items():
        entering[born + 1] += buffer.size
        entering[min(dies + 1, len(calls) + 1)] -= buffer.size
    for index in range(1, len(entering)):
        entering[index] += entering[index - 1]
    tilings = {call: [modest_tiling(call, tolerance) for tolerance in TOLERANCES] for call in calls}

    options: list[list[Option]] = []
    for end, call in enumerate(calls):
        options.append([])
        output = places[call.output]
        made = {places[value].buffer for value in call.outputs if storage.is_in_arena(value)}
        new = sum(buffer.size for buffer in made if spans[buffer][0] == end)
        inputs = {places[value].buffer for value in call.inputs if storage.is_in_arena(value)}
        can_overlap = bool(call.readings) and output.is_whole
        for tolerance, tiling in zip(TOLERANCES, tilings[call], strict=True):
            rows = backward_rows(call, tiling, tolerance)
            savings = [
                _saving(new, buffer.size, unsafe_distances(call, buffer, storage, tiling, rows))
                for buffer in inputs
                if can_overlap and spans[buffer][1] == end
            ]
            memory = entering[end] + new - max(savings, default=0) + tiling.scratch_bytes
            options[end].append(Option(call, end, end, tolerance, memory, call.cycles(tiling)))

        for rate in _RATES:
            lines, scratch, cycles = 0, [0] * len(TOLERANCES), [0.0] * len(TOLERANCES)
            for chain in chains_ending_at(end, rate, storage, uses):
                first, start = chain.stages[0], end + 1 - len(chain.stages)
                lines += first.buffer_bytes
                if lines + new >= ceiling:
                    break
                for stage in chain.stages if start == end - 1 else [first]:
                    for level, tiling in enumerate(tilings[stage.call]):
                        scratch[level] = max(scratch[level], tiling.scratch_bytes)
                        cycles[level] += stage.cycles(tiling)
                # Streaming pays only if it keeps a tensor from existing that is larger than this.
                if lines >= max(stage.call.output.nbytes for stage in chain.stages[:-1]) * 2:
                    continue
                savings = [
                    _saving(new, buffer.size, [(chain.forward_limit(buffer), buffer.size)])
                    for buffer in chain.outside
                    if can_overlap and not buffer.state and spans[buffer][1] <= end
                ]
                memory = entering[start] + new - max(savings, default=0) + lines
                options[end] += [
                    Option(chain, start, end, tolerance, memory + scratch[level], cycles[level])
                    for level, tolerance in enumerate(TOLERANCES)
                    if memory + scratch[level] < ceiling
                ]
    return options


def least_memory(options: list[list[Option]]) -> int:
    peaks = [0]
    for ending in options:
        peaks.append(min(max(peaks[option.start], option.memory) for option in ending))
    return peaks[-1]


def fastest_within(options: list[list[Option]], memory: int) -> list[Option]:
    """`memory` must be at least `least_memory`."""
    best: list[tuple[float, Option | None]] = [(0, None)]
    for ending in options:
        costs = [(best[o.start][0] + o.cycles, o) for o in ending if o.memory <= memory]
        best.append(min(costs, key=lambda pair: pair[0], default=(float("inf"), None)))
    chosen: list[Option] = []
    while (end := chosen[0].start if chosen else len(options)) and (option := best[end][1]):
        chosen.insert(0, option)
    return chosen
