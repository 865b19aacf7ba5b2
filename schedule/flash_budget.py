"""Chooses kernels to fit a `flash_budget`: spare flash buys speed, and speed buys flash."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

from cortex_m.ir import Graph, Layer
from cortex_m.kernels import sources
from cortex_m.kernels.calls import Call
from cortex_m.kernels.choosing import for_planning
from cortex_m.kernels.registry import candidates
from cortex_m.schedule.flash import Pieces, flash_bound, pieces_of
from cortex_m.schedule.planning import BudgetError, schedule_graph
from cortex_m.schedule.regions import Budget
from cortex_m.schedule.statements import Schedule
from cortex_m.targets import Target


class FlashBudgetError(BudgetError):
    """No choice of kernels fits `flash_budget`, which is too small by at least `excess` bytes."""

    def __init__(self, message: str, smallest: int, excess: int) -> None:
        super().__init__(message, smallest)
        self.excess = excess

    def noting(self, sentence: str) -> "FlashBudgetError":
        return FlashBudgetError(f"{self}. {sentence}", self.smallest, self.excess)


@dataclass(frozen=True, eq=False)
class _Option:
    """One way to run a layer. `code` is its function and micro-kernels."""

    call: Call
    code: list[sources.Code]
    pieces: Pieces


Options = Mapping[Layer, Sequence[_Option]]
Change = dict[Layer, _Option]


def _options_of(layer: Layer, target: Target) -> Iterator[_Option]:
    for call in candidates(layer, target):
        fields = call.describe({}, call.tilings[-1])
        code: list[sources.Code] = [call.function, *sources.routines_in(fields)]
        yield _Option(call, code, pieces_of(call, fields, target))


class _Choice:
    """An option for each layer, which starts as the fastest, and the bytes that they take."""

    def __init__(self, options: Options) -> None:
        self._options, self._users = options, Counter[Hashable]()
        self.chosen: Change = {}
        self.bytes = 0
        self._apply(
            {
                layer: min(each, key=lambda option: option.call.least_cycles)
                for layer, each in options.items()
            }
        )

    def _count(self, option: _Option, step: int) -> None:
        for piece, size in option.pieces.items():
            was_held = self._users[piece] > 0
            self._users[piece] += step
            self.bytes += size * ((self._users[piece] > 0) - was_held)

    def _apply(self, change: Change) -> None:
        for layer, option in change.items():
            if layer in self.chosen:
                self._count(self.chosen[layer], -1)
            self._count(option, 1)
            self.chosen[layer] = option

    def _effect(self, change: Change) -> tuple[int, float]:
        """The bytes and the cycles that it would add."""
        before, replaced = self.bytes, {layer: self.chosen[layer] for layer in change}
        self._apply(change)
        added = self.bytes - before
        self._apply(replaced)
        slower = (change[x].call.least_cycles - replaced[x].call.least_cycles for x in change)
        return added, sum(slower)

    def _single_changes(self) -> Iterator[Change]:
        for layer, options in self._options.items():
            yield from ({layer: x} for x in options if x is not self.chosen[layer])

    def _evictions(self) -> Iterator[Change]:
        """Code is saved only once its last user has left it, so all of them leave together."""
        for code in dict.fromkeys(x for option in self.chosen.values() for x in option.code):
            others = {
                layer: [{layer: x} for x in self._options[layer] if code not in x.code]
                for layer, option in self.chosen.items()
                if code in option.code
            }
            if len(others) > 1 and all(others.values()):
                yield {x: min(changes, key=self._effect)[x] for x, changes in others.items()}

    def _improve(self, changes: Iterator[Change], worth: Callable[[int, float], float]) -> bool:
        """Makes the change that is worth most, if any is worth more than nothing."""
        rated = [(worth(*self._effect(change)), change) for change in list(changes)]
        most, best = max(rated, key=lambda pair: pair[0], default=(0, {}))
        if most > 0:
            self._apply(best)
        return most > 0

    def fit(self, room: int) -> bool:
        """Or else it becomes the smallest, which is the same choice whatever the room."""

        def bytes_for_a_cycle(added: int, slower: float) -> float:
            return -added / max(slower, 1)

        def cycles_for_a_byte(added: int, slower: float) -> float:
            return -slower / max(added, 1) if self.bytes + added <= room else 0

        while self.bytes > room:
            changes = (x for kind in (self._single_changes, self._evictions) for x in kind())
            if not self._improve(changes, bytes_for_a_cycle):
                return False
        while self._improve(self._single_changes(), cycles_for_a_byte):
            pass  # the last step down may have left room for some smaller ones back up
        return True


class _Chooser:
    """Gives the planner kernels that fit `room`, and notes how near to it they came."""

    def __init__(self, options_of: Callable[[Layer], list[_Option]], room: int, buys: bool) -> None:
        self._options_of, self._room, self._buys = options_of, room, buys
        self.largest_fitting = 0

    def __call__(self, layers: list[Layer], has_room: bool) -> dict[Layer, Call]:
        def allows(call: Call) -> bool:
            return (has_room or not call.needs_room) and (self._buys or not call.needs_flash)

        options = {x: [y for y in self._options_of(x) if allows(y.call)] for x in layers}
        choice = _Choice(options)
        if choice.fit(self._room):
            self.largest_fitting = max(self.largest_fitting, choice.bytes)
        return {layer: for_planning(option.call) for layer, option in choice.chosen.items()}


def _attempts(
    graph: Graph, target: Target, ram_budget: Budget | None, flash_budget: int
) -> Iterator[tuple[int, Schedule] | BudgetError]:
    """Schedules, each after its bound, and the refusals of those that did not fit the RAM."""
    options_of = cache(lambda layer: list(_options_of(layer, target)))

    def attempt(choose: _Chooser | None) -> tuple[int, Schedule] | BudgetError:
        try:
            schedule = schedule_graph(graph, target, ram_budget=ram_budget, choose=choose)
        except BudgetError as refusal:
            return refusal
        return flash_bound(schedule), schedule

    yield attempt(None)  # so that a budget is never the worse for having been given
    # In little RAM, the kernels that spare flash buys may be the slower ones.
    for buys in (True,) if ram_budget is None else (True, False):
        room = flash_budget
        while True:
            chooser = _Chooser(options_of, room, buys)
            yield (result := attempt(chooser))
            # Only a schedule shows how much flash its statements take, so the room shrinks to suit.
            excess = room if isinstance(result, BudgetError) else result[0] - flash_budget
            if not chooser.largest_fitting or excess <= 0:  # the smallest kernels, or a fit
                break
            room = chooser.largest_fitting - excess


def schedule_within_flash(
    graph: Graph, target: Target, ram_budget: Budget | None, flash_budget: int
) -> Schedule:
    """The fastest that is found within both budgets."""
    attempts = list(_attempts(graph, target, ram_budget, flash_budget))
    bounded = [x for x in attempts if isinstance(x, tuple)]
    if not bounded:
        raise min((x for x in attempts if isinstance(x, BudgetError)), key=lambda x: x.smallest)
    if (smallest := min(bound for bound, _ in bounded)) > flash_budget:
        raise FlashBudgetError(
            f"the model does not fit in {flash_budget:,} bytes of flash. The smallest flash_budget "
            f"that works is {smallest} bytes of code and constants",
            smallest,
            smallest - flash_budget,
        )
    fitting = (schedule for bound, schedule in bounded if bound <= flash_budget)
    return min(fitting, key=lambda schedule: schedule.estimated_cycles)
