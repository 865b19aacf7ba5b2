"""The differential tests at length: prints each failure's seed, and counts what ran."""

import argparse
import math
import tempfile
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import torch

from cortex_m.compiler.console import progress
from cortex_m.targets import TARGETS
from cortex_m.tests import layer_cases, support
from cortex_m.tests.random_graphs import RandomSpellings, check_graph
from cortex_m.tests.random_imports import check_onnx, check_tflite
from cortex_m.tests.random_states import check_state
from cortex_m.tests.random_streams import check_streams

_LAYERS_A_SEED = 500


class Suite(NamedTuple):
    """`check` takes a seed, and runs `each` cases. `count` is how many a `--size` of 1 has."""

    check: Callable[[int], object]
    count: int
    each: int = 1


def check_layers(seed, folder):
    target = TARGETS[support.ONE_TARGET_PER_ISA[seed % 3]]
    cases = layer_cases.random_cases(seed, target, _LAYERS_A_SEED)
    results = layer_cases.run_on_board(cases, target, [support.kernel_archive(target.name)], folder)
    layer_cases.assert_as_expected(cases, results)


def check_four_bits(seed):
    if seed % 5 == 0:
        check_state(seed, weight_bits=4)
    elif seed % 5 == 1:
        check_streams(seed, on_device=True, weight_bits=4)
    else:
        check_graph(seed, seed % 2 == 0, seed % 4 == 1, regions=seed % 7 == 0, weight_bits=4)


def in_a_folder(check):
    def run(seed):
        with tempfile.TemporaryDirectory() as folder:
            check(seed, Path(folder))

    return run


SUITES = {
    "layers": Suite(in_a_folder(check_layers), 100_000, _LAYERS_A_SEED),
    "graphs": Suite(lambda seed: check_graph(seed, seed % 4 == 0), 500),
    "widths": Suite(lambda seed: check_graph(seed, seed % 4 == 0, wide=True), 300),
    "spellings": Suite(lambda seed: check_graph(seed, False, seed % 2, RandomSpellings), 500),
    "states": Suite(check_state, 300),
    "streams": Suite(lambda seed: check_streams(seed, on_device=True), 200),
    "regions": Suite(lambda seed: check_graph(seed, seed % 2, seed % 4 == 0, regions=True), 200),
    "four-bits": Suite(check_four_bits, 300),
    "tflite": Suite(in_a_folder(check_tflite), 1_000),
    "onnx": Suite(in_a_folder(check_onnx), 300),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=float, default=1, help="multiplies each suite's count")
    parser.add_argument("--only", nargs="+", choices=SUITES, default=list(SUITES))
    parser.add_argument(
        "--seed", type=int, default=1_000, help="the first; CI uses those below 1,000"
    )
    options = parser.parse_args()
    torch.set_num_threads(1)
    has_failed = False
    for name in options.only:
        (check, count, each), failures = SUITES[name], 0
        seeds = range(options.seed, options.seed + math.ceil(options.size * count / each))
        for seed in progress(seeds, name):
            try:
                check(seed)
            except Exception:
                failures += 1
                print(f"{name}, seed {seed}: {traceback.format_exc(-3)[-1500:]}", flush=True)
        print(f"{name}: {len(seeds) * each:,} run, {failures} seeds failed", flush=True)
        has_failed |= failures > 0
    return int(has_failed)


if __name__ == "__main__":
    raise SystemExit(main())
