"""Holds instructions, arena and flash to the recorded counts, so that none is lost unnoticed."""

import argparse
import gc
import hashlib
import json
import sys
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

import torch

from cortex_m.bench import models
from cortex_m.bench.measure import measure
from cortex_m.cli.main import enter_callers_folder

RECORDED = Path(__file__).with_name("counts.json")
TOLERANCE = 0.01

_TARGETS = ("cortex-m55", "cortex-m4", "cortex-m0plus")
_COUNTS = ("instructions", "arena", "flash")
_SAMPLES = 8

Row = dict[str, Any]


def _measured(names: list[str]) -> Iterator[tuple[str, Row]]:
    for name, target in product(names, _TARGETS):
        model, data = models.seeded(name, _SAMPLES)
        for budget in dict.fromkeys([None, models.RAM_BUDGETS.get(name)]):
            report, outputs = measure(model, data, target, ram_budget=budget, profile=False)
            digest = hashlib.sha256(b"".join(x.numpy().tobytes() for x in outputs))
            row = {
                "instructions": report["measured"]["instructions"],
                "arena": report["arena_bytes"],
                "flash": report["measured"]["flash_bytes"],
                "outputs": digest.hexdigest()[:16],
            }
            yield f"{name} on {target}" + (f" in {budget} bytes" if budget else ""), row


def losses(recorded: Row, measured: Row, same_bits: bool) -> list[str]:
    found = [
        f"{key} rose from {recorded[key]:,} to {measured[key]:,}"
        for key in _COUNTS
        if measured[key] > recorded[key] * (1 + TOLERANCE)
    ]
    if same_bits and measured["outputs"] != recorded["outputs"]:
        found.append("its outputs changed")
    return found


def main() -> int:
    names = [*models.MLPERF_TINY, *models.OTHERS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=names, default=names)
    parser.add_argument("--record", type=Path, metavar="FILE", help="write the counts instead")
    parser.add_argument(
        "--same-bits",
        action="store_true",
        help="compare the outputs too; calibration's floats, and so these, depend on the host",
    )
    options = parser.parse_args()
    enter_callers_folder()
    torch.set_num_threads(1)
    gc.freeze()  # spares the collector all that torch has imported
    if options.record:
        options.record.write_text(json.dumps(dict(_measured(options.models)), indent=1) + "\n")
        return 0
    recorded, failed = json.loads(RECORDED.read_text()), False
    for title, row in _measured(options.models):
        changes = ", ".join(f"{key} {row[key] / recorded[title][key] - 1:+.2%}" for key in _COUNTS)
        print(f"{title}: {changes}", flush=True)
        for loss in losses(recorded[title], row, options.same_bits):
            print(f"  FAILED: {loss}")
            failed = True
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
