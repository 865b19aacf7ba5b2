"""Writes a package: whole or not at all, and never over a file of the user's."""

import os
import stat
import tempfile
import zipfile
from pathlib import Path

from cortex_m.errors import CompileError

_MARK = b"Written by cortex-m package."


def _is_ours(path: Path) -> bool:
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return archive.comment == _MARK


def write_archive(path: Path, files: dict[str, bytes]) -> None:
    """The same files give the same bytes."""
    if path.exists() and not _is_ours(path):
        raise CompileError(f"{path} exists and is not an earlier package; move it, or pass -o")
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".cortex_m_", dir=path.parent) as staging:
        staged = Path(staging, path.name)
        with zipfile.ZipFile(staged, "w") as archive:
            archive.comment = _MARK
            for name, content in files.items():
                entry = zipfile.ZipInfo(name)
                entry.external_attr = (stat.S_IFREG | 0o644) << 16
                archive.writestr(entry, content, zipfile.ZIP_DEFLATED)
        os.replace(staged, path)
