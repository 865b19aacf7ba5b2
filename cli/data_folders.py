"""Which of a folder's files are its data."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

from cortex_m.cli.array_files import ARRAY_SUFFIXES
from cortex_m.cli.csv_files import TABLE_SUFFIXES
from cortex_m.cli.media_files import PICTURE_SUFFIXES, SOUND_SUFFIXES
from cortex_m.compiler.samples import LABEL_NAMES
from cortex_m.errors import CompileError

_KINDS = (ARRAY_SUFFIXES + TABLE_SUFFIXES, PICTURE_SUFFIXES, SOUND_SUFFIXES)


def warn(message: str) -> None:
    print(f"cortex-m: warning: {message}", file=sys.stderr)


def has_suffix(path: Path, suffixes: tuple[str, ...]) -> bool:
    return path.suffix.lower() in suffixes


def _entries(folder: Path) -> list[Path]:
    """With 2 before 10, and without what operating systems leave."""
    return sorted(
        (p for p in folder.iterdir() if not re.fullmatch(r"\..*|__MACOSX|Thumbs\.db", p.name)),
        key=lambda p: [int(x) if i % 2 else x for i, x in enumerate(re.split(r"(\d+)", p.name))],
    )


def _walk(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    if folder.resolve() not in above:  # a link may lead back up
        for entry in _entries(folder):
            yield from _walk(entry, (*above, folder.resolve())) if entry.is_dir() else [entry]


def files_of(path: Path) -> list[Path]:
    """A folder's own arrays and tables; or, at any depth, its files of the commonest kind."""
    if not path.is_dir():
        return [path]
    own = [p for p in _entries(path) if has_suffix(p, _KINDS[0])]
    if any(has_suffix(p, ARRAY_SUFFIXES) and p.stem.lower() not in LABEL_NAMES for p in own):
        return own
    found = list(_walk(path))
    arrays, *media = ([p for p in found if has_suffix(p, kind)] for kind in _KINDS)
    files = max(own or arrays, *media, key=len)
    if not files:
        state = f"holds only files such as {found[0].name}" if found else "is empty"
        raise CompileError(f"{path} {state}; use .npy, .npz, .pt, .csv, .wav or pictures")
    if others := sorted(set(found) - set(files)):
        warn(f"{len(others):,} of the files in {path} are not read as data, such as {others[0]}")
    return files


def split_name(path: Path) -> tuple[Path, str | None]:
    """`file.npz:name` names an array of a file, and `file.csv:name` a column."""
    if path.exists() or ":" not in path.name:
        return path, None
    stem, _, name = path.name.rpartition(":")
    return path.parent / stem, name
