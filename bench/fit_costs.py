"""Fits the cost model's rates, in kernels/costs.json, to QEMU's traces of seeded layers.

Run it whenever a kernel, the events that it counts, or the timing rules change.
"""

import argparse
import json
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from sklearn.linear_model import LinearRegression

from cortex_m.bench.cost_samples import TARGET_OF_TIMING, Sample, draw_samples, trace_samples
from cortex_m.cli.main import enter_callers_folder
from cortex_m.ir import OPERATORS
from cortex_m.kernels import costs, sources
from cortex_m.simulator import board
from cortex_m.targets import Target

SEEDS = range(2000)  # the test of the table draws others
_SAMPLES_AN_EVENT = 15


def _traced(samples: Sequence[Sample], target: Target, cache: Path | None) -> list[float]:
    file = cache / f"{target.timing}.json" if cache else None
    known: dict[str, float] = json.loads(file.read_text()) if file and file.exists() else {}
    if new := [sample for sample in samples if sample.digest not in known]:
        parts = {"common", "portable", target.isa}
        files = sorted(path for part in parts for path in (sources.ROOT / part).glob("*.[cS]"))
        with tempfile.TemporaryDirectory(prefix="cortex_m_") as folder:
            traced = trace_samples(new, target, board.compile_sources(target, files, Path(folder)))
            known.update(zip((sample.digest for sample in new), traced, strict=True))
    if file:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(known))
    return [known[sample.digest] for sample in samples]


def fit(
    samples: Sequence[Sample], traced: Sequence[float], kept: Mapping[str, float]
) -> dict[str, float]:
    """The non-negative rates with the least squared relative error, given those that are `kept`."""
    events = sorted({event for sample in samples for event in sample.counts} - set(kept))
    if not events:
        return {}
    counts = np.array([[sample.counts.get(event, 0) for event in events] for sample in samples])
    settled = [sum(n * kept.get(event, 0) for event, n in x.counts.items()) for x in samples]
    shares = counts / np.array(traced)[:, None]
    scale = np.linalg.norm(shares, axis=0)
    solver = LinearRegression(fit_intercept=False, positive=True)
    rates = solver.fit(shares / scale, 1 - np.divide(settled, traced)).coef_ / scale
    return {event: float(f"{rate:.4g}") for event, rate in zip(events, rates, strict=True)}


def relative_errors(
    samples: Sequence[Sample], traced: Sequence[float], target: Target
) -> np.ndarray:
    """Of the table as it stands."""
    return np.divide([costs.cycles(target, sample.counts) for sample in samples], traced) - 1


def _print_errors(samples: Sequence[Sample], errors: np.ndarray, timing: str, worst: int) -> None:
    typical, most, largest = np.percentile(abs(errors), [50, 95, 100])
    print(
        f"{timing}: {len(samples)} calls, median error {typical:.1%}, "
        f"95% within {most:.1%}, worst {largest:.1%}",
        flush=True,
    )
    for index in np.argsort(-abs(errors))[:worst]:
        print(f"  {errors[index]:+.1%} {samples[index].title}")


def main() -> None:
    timings = sorted(TARGET_OF_TIMING)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--timings", nargs="+", choices=timings, default=timings)
    parser.add_argument(
        "--events",
        nargs="*",
        metavar="PREFIX",
        help="fit only the events that start with one of these, and those that have no rate yet",
    )
    parser.add_argument(
        "--operators",
        nargs="+",
        choices=OPERATORS,
        default=(),
        metavar="NAME",
        help="with --events, save time by drawing only these, such as conv2d and linear",
    )
    parser.add_argument(
        "--cache",
        type=Path,
        metavar="FOLDER",
        help="keep the traces here while you work on events; empty it when C or timings change",
    )
    parser.add_argument("--worst", type=int, default=3, help="how many calls to list for each")
    parser.add_argument("--output", type=Path, default=costs.TABLE.resolve(), metavar="FILE")
    options = parser.parse_args()
    if options.operators and options.events is None:
        parser.error("--operators needs --events, which keeps the other operators' rates")
    enter_callers_folder()
    torch.set_num_threads(1)
    for timing in options.timings:
        target, kept = TARGET_OF_TIMING[timing], {}
        samples = list(draw_samples(target, SEEDS, _SAMPLES_AN_EVENT, options.operators))
        if options.events is not None:
            rates, refitted = costs.RATES.get(timing, {}), tuple(options.events)
            kept = {event: rate for event, rate in rates.items() if not event.startswith(refitted)}
            samples = [sample for sample in samples if sample.counts.keys() - kept.keys()]
        traced = _traced(samples, target, options.cache)
        costs.RATES[timing] = kept | fit(samples, traced, kept)
        options.output.write_text(json.dumps(costs.RATES, indent=1, sort_keys=True) + "\n")
        if samples:
            _print_errors(samples, relative_errors(samples, traced, target), timing, options.worst)


if __name__ == "__main__":
    main()
