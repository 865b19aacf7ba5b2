"""The differential tests at length: prints each failure's seed, and counts what ran."""

import argparse
import tempfile
import traceback
from pathlib import Path

import torch

from cortex_m.compiler.console import progress
from cortex_m.targets import TARGETS
from cortex_m.tests import layer_cases, support
from cortex_m.tests.random_graphs import check_graph
from cortex_m.tests.random_streams import check_streams

_BATCH = 500


def check_layers(seed):
    target = TARGETS[support.ONE_TARGET_PER_ISA[seed % 3]]
    cases = layer_cases.random_cases(seed, target, _BATCH)
    with tempfile.TemporaryDirectory() as folder:
        results = layer_cases.run_on_board(
            cases, target, [support.kernel_archive(target.name)], Path(folder)
        )
    layer_cases.assert_as_expected(cases, results)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layers", type=int, default=100_000)
    parser.add_argument("--graphs", type=int, default=1_000)
    parser.add_argument("--streams", type=int, default=300)
    parser.add_argument(
        "--seed", type=int, default=1_000, help="the first; CI uses those below 1,000"
    )
    options = parser.parse_args()
    torch.set_num_threads(1)
    failures = 0
    suites = (
        ("layers", check_layers, options.layers, _BATCH),
        ("graphs", lambda seed: check_graph(seed, streamable=seed % 4 == 0), options.graphs, 1),
        ("streams", check_streams, options.streams, 1),
    )
    for name, check, count, each in suites:
        seeds = range(options.seed, options.seed + -(-count // each))
        for seed in progress(seeds, name):
            try:
                check(seed)
            except Exception:
                failures += 1
                print(f"{name}, seed {seed}: {traceback.format_exc(-3)[-1500:]}", flush=True)
        print(f"{len(seeds) * each:,} {name} run, {failures} failures so far", flush=True)
    return int(failures > 0)


if __name__ == "__main__":
    raise SystemExit(main())
