"""Progress on a terminal, and silence from the libraries underneath."""

import logging
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from tqdm import tqdm

Item = TypeVar("Item")


def progress(items: Iterable[Item], label: str) -> Iterable[Item]:
    """Shows a bar once a step has taken half a second, if standard error is a terminal."""
    return tqdm(items, label, leave=False, delay=0.5, disable=None)


@contextmanager
def counter(label: str) -> Iterator[Callable[[], object]]:
    """Counts steps whose number is not known ahead, as `progress` would show them."""
    with tqdm(desc=label, bar_format="{desc}: {n}", leave=False, disable=None) as bar:
        yield bar.update


@contextmanager
def stage(label: str) -> Iterator[None]:
    """Names a step that has no count to show."""
    on_terminal = sys.stderr is not None and sys.stderr.isatty()
    with tqdm(desc=label, bar_format="{desc}...", leave=False, disable=not on_terminal):
        yield


@contextmanager
def quiet_libraries() -> Iterator[None]:
    level = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(level)
