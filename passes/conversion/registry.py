"""The table of converters."""

from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

from torch.fx import Node

from cortex_m.passes.conversion.builder import Builder

Convert = Callable[[Builder, Node, SimpleNamespace], Any]


@dataclass(frozen=True)
class Converter:
    """`convert` gets the node's arguments by their ATen names. The texts make docs/operators.md."""

    convert: Convert
    written_as: str
    runs_as: str
    notes: str


CONVERTERS: dict[str, Converter] = {}


def converter(
    *names: str, written_as: str, runs_as: str, notes: str = ""
) -> Callable[[Convert], Convert]:
    def register(convert: Convert) -> Convert:
        CONVERTERS.update(dict.fromkeys(names, Converter(convert, written_as, runs_as, notes)))
        return convert

    return register
