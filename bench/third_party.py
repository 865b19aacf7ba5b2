"""Compiles other people's models, and prints each one's agreement, instructions, flash and RAM.

The folder has tflite/ and onnx/: see docs/benchmarks.md.
"""

import argparse
from pathlib import Path

import torch

from cortex_m.bench import third_party_onnx, third_party_tflite
from cortex_m.bench.third_party_rows import HEADINGS
from cortex_m.cli.main import enter_callers_folder
from cortex_m.report.summary import table
from cortex_m.targets import DEFAULT_TARGET, TARGETS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--targets", nargs="+", choices=TARGETS, default=[DEFAULT_TARGET])
    parser.add_argument("--only", nargs="+", default=[""], help="parts of the files' names")
    parser.add_argument(
        "--samples",
        type=Path,
        metavar="FOLDER",
        help="has NAME.npy for each float NAME.tflite, which otherwise gets noise",
    )
    parser.add_argument(
        "--trained",
        type=Path,
        metavar="FOLDER",
        help="//bench:accuracy's data, to compare the MLPerf files with the same models in PyTorch",
    )
    options = parser.parse_args()
    enter_callers_folder()
    torch.set_num_threads(1)

    def files(kind: str) -> list[Path]:
        found = sorted(options.folder.glob(f"{kind}/*.{kind}"))
        return [path for path in found if any(part in path.name for part in options.only)]

    for target in options.targets:
        rows = [*third_party_tflite.rows(files("tflite"), target, options.samples)]
        rows += third_party_onnx.rows(files("onnx"), target)
        print(
            target, table([HEADINGS, *(row.cells() for row in rows)], left=2), sep="\n", flush=True
        )
        if options.trained:
            pairs = third_party_tflite.against_pytorch(files("tflite"), target, options.trained)
            print(table([["File", "Instructions", "From PyTorch", "Difference"], *pairs]))


if __name__ == "__main__":
    main()
