"""report.json and report.html, as an output folder stores them."""

import json
from numbers import Real
from pathlib import Path, PurePosixPath
from typing import Any

from cortex_m.errors import CompileError
from cortex_m.report import summary
from cortex_m.report.page import render_page
from cortex_m.targets import TARGETS, VARIANTS

FORMAT_VERSION = 2

_REQUIRED = ("name", "target", "arena_bytes", "layers", "inputs", "outputs", "files")
# What a run reads, in a report of any format.
_PORT = {"shape": [int], "dim_order": [int], "dtype": str, "is_index": bool}
_TYPES = {
    "name": str,
    "target": str,
    "arena_bytes": int,
    "pte_bytes": int,
    "layers": [{"name": str, "kernel": str, "macs": int}],
    "inputs": [{"name": str, **_PORT}],
    "outputs": [_PORT],
}
_TYPES_IF_GIVEN = {"state_bytes": int, "estimated_cycles": Real, "data": dict}
_DATA_TYPES = {
    "columns": dict,
    "sample_rate": int,
    "value_range": (Real, Real),
    "subfolders": [str],
}


def is_inside(name: Any) -> bool:
    if not isinstance(name, str) or "\0" in name:
        return False
    path = PurePosixPath(name)
    return not path.is_absolute() and ".." not in path.parts


def damaged_report(folder: Path) -> CompileError:
    return CompileError(
        f"{folder / 'report.json'} is damaged or not ours; compile the model into an empty folder"
    )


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
    raise damaged_report(folder)


def _has_types(item: Any, types: Any) -> bool:
    if isinstance(types, dict):
        return isinstance(item, dict) and all(_has_types(item.get(k), types[k]) for k in types)
    if isinstance(types, list):
        return isinstance(item, list) and all(_has_types(part, types[0]) for part in item)
    if isinstance(types, tuple):
        return (
            isinstance(item, list) and len(item) == len(types) and all(map(_has_types, item, types))
        )
    return isinstance(item, types)


def _has_types_if_given(item: dict[str, Any], types: dict[str, Any]) -> bool:
    return all(_has_types(item[key], types[key]) for key in types if key in item)


def check_report(folder: Path, report: dict[str, Any]) -> None:
    """Refuses one that could not be run, summarised or saved again."""
    if not (
        _has_types(report, _TYPES)
        and _has_types_if_given(report, _TYPES_IF_GIVEN)
        and _has_types_if_given(report.get("data", {}), _DATA_TYPES)
        and report["inputs"]
        and report["outputs"]
        and report["target"] in TARGETS | VARIANTS
        and f"{report['name']}.c" in report["files"]
    ):
        raise damaged_report(folder)
    try:
        summary.of_compile(report)
        render_page(report)
    except Exception as error:
        raise damaged_report(folder) from error


def report_files(report: dict[str, Any]) -> dict[str, bytes]:
    return {
        "report.html": render_page(report).encode(),
        "report.json": (json.dumps(report, indent=1) + "\n").encode(),
    }
