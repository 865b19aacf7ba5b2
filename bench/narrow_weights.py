"""What 4-bit weights save and cost, on the trained MLPerf Tiny models.

The data folder is accuracy.py's. Flash is the linker's, and cycles are estimated from QEMU's trace.
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import torch

from cortex_m.bench.accuracy import score, split, trained
from cortex_m.bench.measure import compile_quietly
from cortex_m.cli.main import enter_callers_folder
from cortex_m.compiler.simulation import simulate
from cortex_m.report.summary import table

BUDGETS = {"keyword_spotting": 32_000, "image_classification": 68_000, "anomaly_detection": 190_000}
_COLUMNS = ["model", "weight_bits", "4-bit layers", "flash", "arena", "cycles", "dB", "score"]


def _row(folder: Path, name: str, target: str, **options: Any) -> list[object]:
    model, calibration = trained(folder, name), split(folder, name, "calibration")[0]
    inputs, labels = split(folder, name, "test")
    compiled = compile_quietly(model, calibration, target, **options)
    with tempfile.TemporaryDirectory() as output:
        simulate(compiled, compiled.save(output), compiled.encode(inputs[:2]), profile=True)
    report, outputs = compiled.report, compiled(inputs)
    return [
        sum(str(layer["weights"]).startswith("int4") for layer in report["layers"]),
        report["measured"]["flash_bytes"],
        report["arena_bytes"],
        report["measured"]["estimated_cycles"],
        report["outputs"][0]["snr_db"],
        f"{score(name, inputs, outputs, labels)} of {score(name, inputs, model(inputs), labels)}",
    ]


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--models", nargs="+", choices=BUDGETS, default=list(BUDGETS))
    parser.add_argument("--target", default="cortex-m55")
    settings = ["8", "auto", "4"]
    parser.add_argument("--weight-bits", nargs="+", choices=settings, default=settings)
    parser.add_argument("--flash-budget", type=int, metavar="BYTES", help="for auto")
    options = parser.parse_args()
    enter_callers_folder()
    rows: list[list[object]] = [[*_COLUMNS]]
    for name in options.models:
        budget = options.flash_budget or BUDGETS[name]
        for bits in options.weight_bits:
            chosen: dict[str, Any] = {"weight_bits": bits, "flash_budget": budget}
            if bits != "auto":
                chosen = {"weight_bits": int(bits)}
            rows.append([name, bits, *_row(options.folder, name, options.target, **chosen)])
    print(table(rows, left=2))


if __name__ == "__main__":
    main()
