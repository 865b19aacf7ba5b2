"""Shares a schedule's constants out among several flashes, the most re-read ones first."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from math import prod

from cortex_m.schedule.flash import ArrayKey, flash_bound, pieces_of
from cortex_m.schedule.flash_budget import FlashBudgetError
from cortex_m.schedule.statements import Schedule


@dataclass(frozen=True)
class FlashPlaces:
    """`regions` has each array's. The last region's `sizes` include the code."""

    regions: dict[ArrayKey, str]
    sizes: dict[str, int]


def place_in_flash(schedule: Schedule, budgets: Mapping[str, int]) -> FlashPlaces:
    """What the others cannot hold goes to the last region, whether it fits or not."""
    reads: Counter[ArrayKey] = Counter()
    sizes: dict[ArrayKey, int] = {}
    for task in dict.fromkeys(schedule.tasks):
        pieces = pieces_of(task.call, task.structure, schedule.target)
        arrays = {key: size for key, size in pieces.items() if isinstance(key, ArrayKey)}
        sizes |= arrays
        # A layer goes through its constants once for each pixel, row or step of its result.
        reads.update(dict.fromkeys(arrays, prod(task.call.output.shape[:-1])))
    *faster, last = budgets
    places = FlashPlaces({}, dict.fromkeys(budgets, 0))
    for key, _ in reads.most_common():
        fitting = (x for x in faster if places.sizes[x] + sizes[key] <= budgets[x])
        places.regions[key] = region = next(fitting, last)
        places.sizes[region] += sizes[key]
    places.sizes[last] = flash_bound(schedule) - sum(places.sizes[name] for name in faster)
    return places


def schedule_in_regions(
    within: Callable[[int], Schedule], budgets: Mapping[str, int]
) -> tuple[Schedule, FlashPlaces]:
    """`within` gives the schedule for one budget. Whole arrays seldom fill a region to its end."""
    *_, (last, last_budget) = budgets.items()
    total = sum(budgets.values())
    while True:
        try:
            schedule = within(total)
        except FlashBudgetError as error:
            needed = last_budget + error.smallest - total
            raise FlashBudgetError(
                f"the model does not fit the regions of flash_budget. With the others as they are, "
                f"it takes at least {needed} bytes of {last!r}, which also holds the code",
                needed,
                max(error.smallest - sum(budgets.values()), 1),
            ) from None
        places = place_in_flash(schedule, budgets)
        if (excess := places.sizes[last] - last_budget) <= 0:
            return schedule, places
        total = flash_bound(schedule) - excess
