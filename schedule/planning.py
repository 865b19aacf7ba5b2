"""Chooses the schedule and the memory plan."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from itertools import product

from cortex_m.errors import CompileError
from cortex_m.ir import Graph, Layer
from cortex_m.kernels.calls import Call
from cortex_m.kernels.choosing import choose_call
from cortex_m.kernels.registry import NATIVE
from cortex_m.schedule import budget
from cortex_m.schedule.checker import check_schedule
from cortex_m.schedule.memory import Arrangement, Plan, Unit, calls_of
from cortex_m.schedule.ordering import lowest_peak_order
from cortex_m.schedule.regions import Budget, Regions, line_length
from cortex_m.schedule.state import with_results_of_their_own
from cortex_m.schedule.statements import Schedule
from cortex_m.schedule.storage import VIEWS, Storage
from cortex_m.schedule.upright import upright
from cortex_m.schedule.writing import write_schedule
from cortex_m.targets import Target

# Gives each layer its call. If it is told that there is no room, none of them `needs_room`.
Choose = Callable[[list[Layer], bool], dict[Layer, Call]]


@dataclass(frozen=True)
class _Trade:
    """Between RAM and speed, where no budget settles it.

    Plans are made for each of the `tolerances`, and of those, one with 1% more cycles has to save
    `ram_for_speed` percent of the arena. Tiles grow into `rooms`: multiples of the least arena.
    """

    tolerances: tuple[float, ...]
    ram_for_speed: float
    rooms: tuple[float, ...] = (1.0, 1.05, 1.1)


def _trade_for(target: Target) -> _Trade:
    """RAM is dearest in the parts with neither DSP nor Helium, and cheapest in Helium's."""
    if target.isa == "helium":
        return _Trade(budget.TOLERANCES[:2], ram_for_speed=5, rooms=(1.0, 1.04, 1.08))
    if target.isa == "portable":
        return _Trade(budget.TOLERANCES[:3], ram_for_speed=1.5)
    return _Trade(budget.TOLERANCES[:2], ram_for_speed=2.5)


# Estimates leave fragmentation out, so schedules are tried for these shares of the way from the
# least estimate to the budget, and for these multiples of the least.
_SHARES = (1.0, 0.9, 0.75, 0.5, 0.25)
_MULTIPLES = (1.0, 1.01, 1.03, 1.06, 1.12, 1.25)


class BudgetError(CompileError):
    """No schedule fits a budget. `smallest` is the least budget, or last region, that does."""

    def __init__(self, message: str, smallest: int) -> None:
        super().__init__(message)
        self.smallest = smallest


def _layer_by_layer(
    graph: Graph, storage: Storage, regions: Regions, ram_budget: int | None
) -> list[Plan]:
    steps: list[Unit] = list(storage.calls)
    plans: list[Plan] = []
    trade = _trade_for(storage.target)
    for tolerance, backward in product(trade.tolerances, (False, True)):
        arrangement = Arrangement(
            graph, storage, steps, [tolerance] * len(steps), backward, regions
        )
        rooms = (
            [ram_budget] if ram_budget else [int(arrangement.least_bytes * x) for x in trade.rooms]
        )
        plans += map(arrangement.plan, rooms)
    return plans


def _streamed(
    graph: Graph, storage: Storage, regions: Regions, ram_budget: int, ceiling: int
) -> list[Plan]:
    """Plans that aim at the budget; if none fits, also those that aim at the least memory."""
    options = budget.list_options(graph, storage, ceiling)
    least = budget.least_memory(options)
    aims = [least + int((ram_budget - least) * share) for share in _SHARES if ram_budget > least]
    plans, tried = [], []
    for aim in [*aims, *(int(least * multiple) for multiple in reversed(_MULTIPLES))]:
        chosen = budget.fastest_within(options, aim)
        if chosen in tried:
            continue
        tried.append(chosen)
        steps, tolerances = [o.step for o in chosen], [o.tolerance for o in chosen]
        plans.append(Arrangement(graph, storage, steps, tolerances, True, regions).plan(ram_budget))
        if plans[-1].arena_bytes <= ram_budget:
            break
    return plans


def _too_small(plan: Plan, ram_budget: Budget) -> BudgetError:
    def needs(index: int) -> int:
        live = [(at, at + b.size) for b, at in plan.blocks.items() if b.first <= index <= b.last]
        covered = end = 0
        for start, stop in sorted(live):
            covered, end = covered + max(0, stop - max(start, end)), max(end, stop)
        return covered + max(call.tilings[0].scratch_bytes for call in calls_of(plan.steps[index]))

    culprit = "the model's inputs and outputs set that size"
    if plan.steps:
        calls = calls_of(plan.steps[max(range(len(plan.steps)), key=needs)])
        layer = max(calls, key=lambda call: call.output.nbytes).layer
        culprit = f"layer {layer.module or layer.operator.name!r} sets that size"
    state = f", of which {plan.storage.state_bytes} are state" if plan.graph.states else ""
    if isinstance(ram_budget, Mapping):
        needed = max(plan.ram_bytes - plan.regions.last_start, 1)
        return BudgetError(
            f"no schedule fits in the regions of ram_budget, as no tensor can lie across two. With "
            f"the others as they are, it takes {needed} bytes of {plan.regions.names[-1]!r}"
            f"{state}; {culprit}",
            needed,
        )
    return BudgetError(
        f"no schedule fits in {ram_budget:,} bytes of RAM. The smallest ram_budget that works is "
        f"{plan.ram_bytes} bytes{state}; {culprit}",
        plan.ram_bytes,
    )


def _plans(
    graph: Graph, target: Target, computing: dict[Layer, Call], ram_budget: Budget | None
) -> list[Plan]:
    # The search counts whole tensors, so its order is only a candidate.
    orders = [graph.layers, *filter(graph.layers.__ne__, [lowest_peak_order(graph)])]
    variants: list[tuple[Graph, Storage]] = []
    for ordered in (replace(graph, layers=layers) for layers in orders):
        shared, copied = (Storage(ordered, target, computing, share) for share in (True, False))
        # A concatenation's buffer lives from its first part on, which can cost more than copying.
        differ = len(shared.calls) != len(copied.calls)
        variants += [(ordered, storage) for storage in (shared, copied)[: 1 + differ]]

    regions, state_bytes = Regions.of(ram_budget), variants[0][1].state_bytes
    room = None if ram_budget is None else max(line_length(ram_budget) - state_bytes, 1)
    plans = [plan for variant in variants for plan in _layer_by_layer(*variant, regions, room)]
    ceiling = min(plan.arena_bytes for plan in plans)
    if room is not None and ceiling > room:
        plans += [p for variant in variants for p in _streamed(*variant, regions, room, ceiling)]
    return plans


def _fitting(plans: list[Plan], ram_budget: Budget | None) -> list[Plan]:
    return [x for x in plans if ram_budget is None or x.ram_bytes <= line_length(ram_budget)]


def _best(plans: list[Plan], target: Target, ram_budget: Budget | None) -> Plan:
    if ram_budget is None:
        weight = _trade_for(target).ram_for_speed
        return min(plans, key=lambda plan: plan.ram_bytes * plan.cycles**weight)
    fitting = _fitting(plans, ram_budget)
    if not fitting:
        raise _too_small(min(plans, key=lambda plan: plan.ram_bytes), ram_budget)
    return min(fitting, key=lambda plan: plan.cycles)


def _candidates(
    graph: Graph, target: Target, choose: Choose, ram_budget: Budget | None
) -> list[Plan]:
    layers = [layer for layer in graph.layers if not isinstance(layer.operator, VIEWS)]
    computing = choose(layers, True)
    plans = _plans(graph, target, computing, ram_budget)
    is_over = not _fitting(plans, ram_budget)
    if is_over and any(call.needs_room for call in computing.values()):
        computing = choose(layers, False)
        plans += _plans(graph, target, computing, ram_budget)
    return plans


def schedule_graph(
    graph: Graph,
    target: Target,
    kernels: str = NATIVE,
    ram_budget: Budget | None = None,
    choose: Choose | None = None,
) -> Schedule:
    """The one with the least RAM that costs no real speed, or the fastest within a budget.

    The budget is for the arena and the state together. `choose` takes the place of `kernels`.
    """

    def fastest(layers: list[Layer], has_room: bool) -> dict[Layer, Call]:
        return {layer: choose_call(layer, target, kernels, has_room) for layer in layers}

    graph, choose = with_results_of_their_own(graph), choose or fastest
    plans = _candidates(graph, target, choose, ram_budget)
    is_over = not _fitting(plans, ram_budget)
    if is_over and (turned := upright(graph)):
        plans += _candidates(turned, target, choose, ram_budget)
    schedule = write_schedule(_best(plans, target, ram_budget))
    check_schedule(schedule)
    return schedule
