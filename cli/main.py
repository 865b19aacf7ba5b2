"""Runs a command. Nothing here imports torch, so that --help answers at once."""

import importlib
import json
import os
import sys
from collections.abc import Sequence

from cortex_m.cli.flag_values import byte_count
from cortex_m.cli.flags import SWITCHES, build_parser
from cortex_m.errors import CompileError
from cortex_m.targets import DEFAULT_TARGET, find_target

__all__ = ["SWITCHES", "build_parser", "byte_count", "enter_callers_folder", "main"]


def enter_callers_folder() -> None:
    """`bazel run` starts elsewhere, and gives the tools' paths from there."""
    if folder := os.environ.pop("BUILD_WORKING_DIRECTORY", None):
        for variable in ("CORTEX_M_ARM_GCC", "CORTEX_M_QEMU"):
            if os.sep in os.environ.get(variable, ""):
                os.environ[variable] = os.path.abspath(os.environ[variable])
        os.chdir(folder)


def main(arguments: Sequence[str] | None = None) -> int:
    options = build_parser().parse_args(arguments)
    enter_callers_folder()
    try:
        find_target(getattr(options, "target", DEFAULT_TARGET))
        report, text = importlib.import_module(f"cortex_m.cli.{options.command}").execute(options)
    except (CompileError, OSError) as error:
        print(f"cortex-m: error: {error}", file=sys.stderr)
        if options.json:
            print(json.dumps({"error": str(error)}))
        return 1
    except KeyboardInterrupt:
        print("cortex-m: interrupted", file=sys.stderr)
        return 130
    if options.json or not options.quiet:
        print(json.dumps(report, indent=1) if options.json else text)
    return 0
