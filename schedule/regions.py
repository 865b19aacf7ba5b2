"""Several memories, which the planner sees as one line of addresses, the fastest first."""

from bisect import bisect_right
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import accumulate

from cortex_m.schedule.placement import ALIGNMENT
from cortex_m.schedule.statements import ARENA

Budget = int | Mapping[str, int]  # bytes, or those of each region


@dataclass(frozen=True)
class Regions:
    """`boundaries` has where each but the first starts. Nothing may lie across one."""

    names: tuple[str, ...] = (ARENA,)
    boundaries: tuple[int, ...] = ()

    @classmethod
    def of(cls, budget: Budget | None) -> "Regions":
        if not isinstance(budget, Mapping):
            return cls()
        *ends, _ = accumulate(size - size % ALIGNMENT for size in budget.values())
        return cls(tuple(budget), tuple(ends))

    @property
    def last_start(self) -> int:
        return (0, *self.boundaries)[-1]

    def locate(self, offset: int) -> tuple[str, int]:
        """The region, and the offset in that."""
        index = bisect_right(self.boundaries, offset)
        return self.names[index], offset - (0, *self.boundaries)[index]


def line_length(budget: Budget) -> int:
    """The bytes of all its regions that can be used."""
    if not isinstance(budget, Mapping):
        return budget
    return Regions.of(budget).last_start + list(budget.values())[-1]
