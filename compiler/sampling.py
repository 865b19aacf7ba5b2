"""Which of the calibration samples a graph is judged on."""

from dataclasses import dataclass, field
from itertools import chain

FEWEST_TO_VARY = 4

_MOST_SAMPLES, _MOST_UNSEEN, _MOST_RARE = 128, 32, 16
_MOST_ELEMENTS = 40_000_000
_FEWEST_TO_HOLD_OUT = 40
_FEWEST_TRIED, _ELEMENTS_A_TRIAL = 16, 1 << 21
_RANKED = 12
# The same for a model with state, whose drift takes many calls to show.
_FEWEST_CALLS, _MOST_CALLS, _FEWEST_CALLS_TRIED = 400, 2048, 128
_RANKED_CALLS, _SHORTEST_RUN = 24, 32


def spread(items: list[int], most: int) -> list[int]:
    count = min(len(items), most)
    return [items[i * len(items) // count] for i in range(count)]


def _beginnings(runs: list[list[int]], most: int) -> list[int]:
    """About `most` calls, from the starts of runs. The longest run has at least half of them."""
    longest, *others = sorted(runs, key=len, reverse=True)
    chosen = longest[: max(most // 2, most - sum(map(len, others)))]
    # Those that are short, or are cut short, leave room for more.
    length = max(_SHORTEST_RUN, most // 4)
    parts = [run[:length] for run in sorted(others)]
    count = len(parts) * (most - len(chosen)) // (sum(map(len, parts)) or 1)
    if count >= len(parts):
        parts = [run[: max(length, (most - len(chosen)) // len(parts))] for run in sorted(others)]
    return sorted(chain(chosen, *(parts[i] for i in spread(list(range(len(parts))), count))))


@dataclass(frozen=True)
class Samples:
    """`typical` is a spread of them all. `unseen` are left out of the ranges for a second opinion.

    `outliers` reach so far, in some tensor, that a robust range drops them; `rare` are judged.
    `tried` are the fewer that a search judges by. If the model has state, it is run from the start
    of one of the `recordings`, so each list holds the calls that lead up to its own.
    """

    typical: list[int]
    count: int
    tried: list[int] = field(default_factory=list)
    unseen: list[int] = field(default_factory=list)
    rare: list[int] = field(default_factory=list)
    outliers: frozenset[int] = frozenset()
    recordings: list[range] = field(default_factory=list)

    @classmethod
    def independent(
        cls, count: int, elements: int, outliers: frozenset[int], holds_out: bool
    ) -> "Samples":
        """Fewer of a model that computes many `elements` for each."""
        most = min(_MOST_SAMPLES, max(FEWEST_TO_VARY, _MOST_ELEMENTS // elements))
        ordinary = [i for i in range(count) if i not in outliers]
        held_out = ordinary[2::5] if holds_out and count >= _FEWEST_TO_HOLD_OUT else []
        typical, unseen = (
            spread(list(range(count)), most),
            spread(held_out, min(most, _MOST_UNSEEN)),
        )
        rare = spread(sorted(outliers), min(most, _MOST_RARE))
        tried = spread(typical, max(_FEWEST_TRIED, _ELEMENTS_A_TRIAL // elements))
        return cls(typical, count, sorted({*tried, *rare, *unseen}), unseen, rare, outliers)

    @classmethod
    def consecutive(
        cls, recordings: list[range], elements: int, outliers: frozenset[int]
    ) -> "Samples":
        """None is held out: a call's neighbours would set the same ranges."""
        most = min(_MOST_CALLS, max(_FEWEST_CALLS, _MOST_ELEMENTS // elements))
        typical = _beginnings(list(map(list, recordings)), most)
        runs = cls(typical, 0, recordings=recordings).runs_of(typical)
        tried = _beginnings(runs, max(_FEWEST_CALLS_TRIED, 4 * _ELEMENTS_A_TRIAL // elements))
        rare = sorted(outliers.intersection(typical))
        return cls(typical, len(typical), tried, [], rare, frozenset(rare), recordings)

    @property
    def ordinary(self) -> list[int]:
        return [i for i in self.typical if i not in self.outliers] or self.typical

    def runs_of(self, numbers: list[int]) -> list[list[int]]:
        """These samples, apart where the state is reset."""
        if not self.recordings:
            return [numbers]
        given = set(numbers)
        return list(filter(None, ([i for i in part if i in given] for part in self.recordings)))

    def late(self, numbers: list[int]) -> list[int]:
        """Those of these calls that are in the last quarter of the longest runs."""
        runs = self.runs_of(numbers) if self.recordings else []
        longest = max(map(len, runs), default=0)
        late = chain.from_iterable(run[longest * 3 // 4 :] for run in runs)
        return [i for i in late if i not in self.outliers] if longest >= _SHORTEST_RUN else []

    def ranked(self, numbers: list[int]) -> list[int]:
        """A few of these, to rank roundings by. With state, they follow one another."""
        if not self.recordings:
            return spread(numbers, _RANKED)
        longest = max(self.runs_of(numbers), key=len)
        first = max(len(longest) - _RANKED_CALLS, 0) // 2
        return longest[first : first + _RANKED_CALLS]
