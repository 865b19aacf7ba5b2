"""Chooses a layer's kernel, and the tilings of it that the planner may take."""

from dataclasses import replace

from cortex_m.ir import Layer
from cortex_m.kernels import families  # noqa: F401 - importing registers the kernels
from cortex_m.kernels.calls import Call, Cost, Tiling
from cortex_m.kernels.registry import NATIVE, candidates
from cortex_m.targets import Target

# Estimates this close are a tie, which goes to a kernel with no scratch, and then to the one listed
# first: the fewer different ones that a model's layers take, the less flash it needs.
_TIE = 0.05


def _worth_having(call: Call) -> tuple[Tiling, ...]:
    """From the smallest to the fastest, without those that are both larger and slower."""
    timed = [(tiling, call.cycles(tiling)) for tiling in call.tilings]
    best, least = [], float("inf")
    for tiling, cycles in sorted(timed, key=lambda pair: (pair[0].scratch_bytes, pair[1])):
        if cycles < least:
            best.append(tiling)
            least = cycles
    return tuple(best)


def for_planning(call: Call) -> Call:
    return replace(call, tilings=_worth_having(call))


def our_calls(layer: Layer, target: Target, has_room: bool = True) -> list[Call]:
    """Unless it `has_room`, only those that get by with the least RAM."""
    return [call for call in candidates(layer, target) if has_room or not call.needs_room]


def fastest_call(layer: Layer, target: Target, has_room: bool = True) -> Call:
    """Of our kernels that need no spare flash, each with its largest tiles."""
    calls = [call for call in our_calls(layer, target, has_room) if not call.needs_flash]
    least = min(call.least_cycles for call in calls)
    tied = [call for call in calls if call.least_cycles <= least * (1 + _TIE)]
    return min(tied, key=lambda call: any(tiling.scratch_bytes for tiling in call.tilings))


def choose_call(layer: Layer, target: Target, library: str = NATIVE, has_room: bool = True) -> Call:
    """Another library's kernel where it has one, and otherwise the fastest of ours."""
    ours = fastest_call(layer, target, has_room)
    if library == NATIVE or not (theirs := candidates(layer, target, library)):
        return for_planning(ours)
    # The cost model knows only our kernels, so the planner weighs theirs as if it were ours.
    call, fastest = theirs[0], ours.tilings[-1]

    def count(_: Tiling, rows: int) -> dict[str, float]:
        return ours.cost.count(fastest, rows * ours.rows // call.rows)

    return replace(call, cost=Cost(target, count))
