"""The table of converters."""

from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

from torch.fx import Node

from cortex_m.frontends.builder import Builder
from cortex_m.ir import Operator

# It gets the node's arguments by their ATen names.
Convert = Callable[[Builder, Node, SimpleNamespace], Any]

CONVERTERS: dict[str, Convert] = {}
# What each operator of a float graph will become, which tells the quantizer how to scale it.
EXPORTED_AS: dict[str, type[Operator]] = {}


def converter(
    *names: str, to: type[Operator] | None = None, exported_as: Sequence[str] = ()
) -> Callable[[Convert], Convert]:
    """`names` are the edge dialect's. `exported_as` has those before `to_edge`, if they differ."""

    def register(convert: Convert) -> Convert:
        CONVERTERS.update(dict.fromkeys(names, convert))
        if to:
            EXPORTED_AS.update(dict.fromkeys(exported_as or names, to))
        return convert

    return register
