"""The cost model: what each thing that a kernel does costs on each core, in estimated cycles.

A kernel's description counts events, and every choice of the compiler weighs those counts by the
rates in costs.json. `//bench:fit_costs` fits the rates to QEMU's traces, so nobody sets one by
hand. An event is named `owner.what`, and is best the pass of one loop of the kernel: a rate is
never negative, and holds only as far as the cycles are proportional to the count.

Where time depends on the data, an event's name starts with `usual.`. Its rate is for inputs of
which half are at the zero point, if that is -128. It has a twin, `worst.`, that no input exceeds.
"""

import json
from collections.abc import Mapping
from pathlib import Path

from cortex_m.targets import Target

Counts = dict[str, float]  # how often each event happens; an average need not be whole

USUAL, WORST = "usual.", "worst."

TABLE = Path(__file__).with_name("costs.json")
RATES: dict[str, dict[str, float]] = json.loads(TABLE.read_text())  # by timing model, and event


def cycles(target: Target, counts: Mapping[str, float]) -> float:
    rates = RATES[target.timing]
    try:
        return sum([rates[event] * count for event, count in counts.items() if count])
    except KeyError as event:
        raise LookupError(
            f"{TABLE.name} has no rate for {event} on the {target.timing}: run //bench:fit_costs"
        ) from None


def as_usual(counts: Counts, owner: str) -> Counts:
    """Marks the events of one owner as depending on the data."""
    return {USUAL * event.startswith(f"{owner}.") + event: n for event, n in counts.items()}


def at_worst(counts: Counts) -> Counts:
    return {event.replace(USUAL, WORST): count for event, count in counts.items()}


def add_counts(total: Counts, counts: Mapping[str, float], times: float = 1) -> None:
    for event, count in counts.items():
        total[event] = total.get(event, 0) + count * times


def lane_steps(target: Target, elements: int) -> int:
    """The passes of a `CM_FOR_LANES` loop."""
    return -(-elements // 4) if target.isa == "helium" else elements
