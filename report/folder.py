"""Writes an output folder: all or nothing, and never over a file of the user's."""

import json
import os
import shutil
import signal
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import Any

from cortex_m.errors import CompileError
from cortex_m.report.stored import is_inside, read_report, report_files

_STAGING = ".cortex_m_staging_"
_JOURNAL = "names.json"


@contextmanager
def _locked(folder: Path, is_shared: bool = False) -> Iterator[None]:
    """The lock is on the folder itself, so it leaves no file, and ends with a killed process."""
    if sys.platform == "win32":  # which cannot lock a folder
        yield
        return
    import fcntl  # noqa: PLC0415

    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH if is_shared else fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def _our_files(folder: Path) -> set[str]:
    """Those of the last save, and of any that was killed while it moved its files in."""
    names = set(read_report(folder)["files"]) if (folder / "report.json").exists() else set()
    for journal in folder.glob(f"{_STAGING}*/{_JOURNAL}"):
        with suppress(ValueError):  # cut short, so nothing had moved yet
            names.update(filter(is_inside, json.loads(journal.read_text())))
    return names


def _check_nothing_foreign(folder: Path, files: dict[str, bytes], ours: set[str]) -> None:
    for name, content in files.items():
        path = folder / name
        if name not in ours and path.exists() and (path.is_dir() or path.read_bytes() != content):
            raise CompileError(
                f"{path} exists and is not from an earlier compile; move it, or choose another "
                "output folder"
            )


@contextmanager
def _termination_deferred() -> Iterator[None]:
    """Unlike Ctrl-C, SIGTERM raises nothing that could undo a swap."""
    usual = signal.getsignal(signal.SIGTERM)
    if usual is None or threading.current_thread() is not threading.main_thread():
        yield
        return
    received: list[int] = []
    signal.signal(signal.SIGTERM, lambda number, _: received.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, usual)
        if received:
            signal.raise_signal(signal.SIGTERM)


def _move_all(moves: list[tuple[Path, Path]]) -> None:
    """Undoes them all if one fails or the user interrupts."""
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


def _swap(folder: Path, files: dict[str, bytes], earlier: list[str], ours: set[str]) -> None:
    staging = Path(tempfile.mkdtemp(prefix=_STAGING, dir=folder))
    try:
        # Numbered, so that a build of every .c below the folder never picks one up.
        for number, content in enumerate(files.values()):
            (staging / f"new{number}").write_bytes(content)
        (staging / _JOURNAL).write_text(json.dumps([*ours, *files]))
        moves = [(folder / name, staging / f"old{i}") for i, name in enumerate(earlier)]
        _move_all(moves + [(staging / f"new{i}", folder / name) for i, name in enumerate(files)])
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _tidy(folder: Path, ours: set[str]) -> None:
    for abandoned in folder.glob(f"{_STAGING}*"):
        shutil.rmtree(abandoned, ignore_errors=True)
    for name in sorted(ours, reverse=True):
        for parent in list(PurePosixPath(name).parents)[:-1]:
            with suppress(OSError):
                (folder / parent).rmdir()  # only if it is empty now


@contextmanager
def _writing(folder: Path) -> Iterator[None]:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with _locked(folder):
            yield
    except OSError as error:
        raise CompileError(f"cannot write {folder}: {error.strerror or error}") from None


def _replace(folder: Path, files: dict[str, bytes], remove_stale: bool) -> None:
    ours = _our_files(folder)
    _check_nothing_foreign(folder, files, ours)
    replaced = ours if remove_stale else ours & set(files)
    with _termination_deferred():
        _swap(folder, files, sorted(n for n in replaced if (folder / n).is_file()), ours)
        _tidy(folder, ours)


def write_folder(folder: Path, files: dict[str, bytes]) -> None:
    """Replaces what an earlier compile wrote, and touches no other file."""
    with _writing(folder):
        _replace(folder, files, remove_stale=True)


def update_report(folder: Path, report: dict[str, Any]) -> None:
    """Stores what a run added, unless the folder has been given to another model meanwhile."""
    with _writing(folder):
        stored = read_report(folder)
        if any(stored.get(key) != report.get(key) for key in ("name", "files", "pte_sha256")):
            raise CompileError(f"{folder} now holds another model")
        _replace(folder, report_files(report), remove_stale=False)


def read_folder(folder: Path) -> tuple[dict[str, Any], dict[str, bytes]]:
    """The report, and the files that are not made from it. A save in progress is waited for."""
    if not folder.is_dir():
        raise CompileError(f"{folder} is not an output folder: it has no report.json")
    try:
        with _locked(folder, is_shared=True):
            report = read_report(folder)
            names = [name for name in report["files"] if name != "report.html"]
            return report, {name: (folder / name).read_bytes() for name in names}
    except OSError as error:
        raise CompileError(
            f"{error.filename} is missing or unreadable; compile the model again"
        ) from None
