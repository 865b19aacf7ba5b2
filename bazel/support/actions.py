"""What `cortex_m_model` and `cortex_m_test` run. The one argument is a JSON file from defs.bzl."""

import json
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

from cortex_m.cli.main import main


def compile_model(arguments: list[str], folder: str, copies: dict[str, str]) -> int:
    status = main([*arguments, "--output", folder, "--quiet"])
    for name, path in copies.items() if status == 0 else ():
        shutil.copyfile(Path(folder, name), path)
    return status


def test_model(
    arguments: list[str], folder: str, limits: dict[str, Any], cmsis_nn: list[str]
) -> int:
    with tempfile.TemporaryDirectory() as work:
        copy = shutil.copytree(folder, Path(work, "model"), copy_function=shutil.copyfile)
        copy.chmod(0o755)
        for file in map(Path, cmsis_nn):
            link = Path(work, "cmsis_nn", *(part for part in file.parts if part != ".."))
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(file.absolute())
        if cmsis_nn:
            arguments = [*arguments, "--cmsis-nn", f"{work}/cmsis_nn"]
        if status := main(["run", str(copy), *arguments]):
            return status
        report = json.loads((copy / "report.json").read_text())
    measured = {**report["measured"], "ram_bytes": report["arena_bytes"] + report["state_bytes"]}
    broken = False
    for key, limit in limits.items():
        bound, _, quantity = key.partition("_")
        value = measured[quantity]
        if limit and value is None:
            print(f"FAILED: {key} needs labels, a label_column, or a folder for each class")
            broken = True
        elif limit and (value > float(limit) if bound == "max" else value < float(limit)):
            print(f"FAILED: {quantity} is {value}, and {key} is {limit}")
            broken = True
    return int(broken)


if __name__ == "__main__":
    request = json.loads(Path(sys.argv[1]).read_text(encoding="utf-8"))
    sys.exit(test_model(**request) if "limits" in request else compile_model(**request))
