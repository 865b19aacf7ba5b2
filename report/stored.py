"""Reads and writes an output folder."""

import json
import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any

from cortex_m.errors import CompileError
from cortex_m.report.page import render_page

FORMAT_VERSION = 1

_STAGING = ".cortex_m_staging_"
_REQUIRED = ("name", "target", "arena_bytes", "layers", "inputs", "outputs", "files")


def _is_inside(name: Any) -> bool:
    path = PurePosixPath(str(name))
    return isinstance(name, str) and not path.is_absolute() and ".." not in path.parts


def read_report(folder: Path) -> dict[str, Any]:
    path = folder / "report.json"
    try:
        report = json.loads(path.read_text(encoding="utf-8"))
        if report["format_version"] > FORMAT_VERSION:
            raise CompileError(f"{folder} was written by a later cortex_m; upgrade to open it")
        if all(key in report for key in _REQUIRED) and all(map(_is_inside, report["files"])):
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


def _check_nothing_foreign(folder: Path, files: dict[str, bytes], ours: set[str]) -> None:
    for name, content in files.items():
        path = folder / name
        if name not in ours and path.exists() and (path.is_dir() or path.read_bytes() != content):
            raise CompileError(
                f"{path} exists and is not from an earlier compile; move it, or choose another "
                "output folder"
            )


def _swap(folder: Path, staging: Path, added: list[str], removed: list[str]) -> None:
    """Only renames, and undoes them all if one fails or the user interrupts."""
    moves = [(folder / name, staging / "old" / name) for name in removed]
    moves += [(staging / "new" / name, folder / name) for name in added]
    done = []
    try:
        for source, destination in moves:
            destination.parent.mkdir(parents=True, exist_ok=True)
            done.append((source, destination))
            os.replace(source, destination)
    except BaseException:
        for source, destination in reversed(done):
            if not source.exists():
                os.rename(destination, source)
        raise


def write_folder(folder: Path, files: dict[str, bytes], remove_stale: bool = True) -> None:
    """Replaces what an earlier compile wrote, all or nothing, and touches no other file."""
    try:
        ours = set(read_report(folder)["files"]) if (folder / "report.json").exists() else set()
        _check_nothing_foreign(folder, files, ours)
        folder.mkdir(parents=True, exist_ok=True)
        staging = Path(tempfile.mkdtemp(prefix=_STAGING, dir=folder))
        try:
            for name, content in files.items():
                (staging / "new" / name).parent.mkdir(parents=True, exist_ok=True)
                (staging / "new" / name).write_bytes(content)
            earlier = [
                n for n in sorted(ours) if (folder / n).is_file() and (remove_stale or n in files)
            ]
            _swap(folder, staging, list(files), earlier)
        finally:
            shutil.rmtree(staging, ignore_errors=True)
    except OSError as error:
        raise CompileError(f"cannot write {folder}: {error.strerror or error}") from None
    for name in sorted(ours, reverse=True):
        for parent in list(PurePosixPath(name).parents)[:-1]:
            with suppress(OSError):
                (folder / parent).rmdir()  # only if it is empty now
