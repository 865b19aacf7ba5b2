"""report.json and report.html, as an output folder stores them."""

import json
from pathlib import Path, PurePosixPath
from typing import Any

from cortex_m.errors import CompileError
from cortex_m.report.page import render_page

FORMAT_VERSION = 2

_REQUIRED = ("name", "target", "arena_bytes", "layers", "inputs", "outputs", "files")


def is_inside(name: Any) -> bool:
    path = PurePosixPath(str(name))
    return isinstance(name, str) and not path.is_absolute() and ".." not in path.parts


def read_report(folder: Path) -> dict[str, Any]:
    path = folder / "report.json"
    try:
        report = json.loads(path.read_text(encoding="utf-8"))
        if report["format_version"] > FORMAT_VERSION:
            raise CompileError(f"{folder} was written by a later cortex_m; upgrade to open it")
        if all(key in report for key in _REQUIRED) and all(map(is_inside, report["files"])):
            return report
    except OSError:
        raise CompileError(f"{folder} is not an output folder: it has no report.json") from None
    except (ValueError, KeyError, TypeError):
        pass
    raise CompileError(f"{path} is damaged or not ours; compile the model into an empty folder")


def report_files(report: dict[str, Any]) -> dict[str, bytes]:
    return {
        "report.html": render_page(report).encode(),
        "report.json": (json.dumps(report, indent=1) + "\n").encode(),
    }
