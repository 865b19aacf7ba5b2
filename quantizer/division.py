"""A tensor that is divided by another is multiplied by its reciprocal, which a table gives."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.fx import GraphModule, Node

from cortex_m.ops import aten
from cortex_m.quantizer import roles
from cortex_m.quantizer.editing import is_constant, replace
from cortex_m.quantizer.scale_plan import table_chains
from cortex_m.quantizer.spellings import Replacement

_ROUNDINGS: dict[str, Callable[[Tensor], Tensor]] = {"floor": torch.floor, "trunc": torch.trunc}
_REMAINDERS = {"remainder": "floor", "fmod": "trunc"}


def _as_product(node: Node) -> Replacement | None:
    name = aten.name_of(node)
    rounding = {**_REMAINDERS, "floor_divide": "floor"}.get(name, node.kwargs.get("rounding_mode"))
    if name in ("div", "true_divide") and not rounding:
        return None if is_constant(node.args[1]) else lambda x, by, *_: x * by.reciprocal()
    if not (rounding and roles.is_float(node)):  # a rounded reciprocal could miss an integer
        return None

    def divide(x: Tensor, by: Tensor, *_: object) -> Tensor:
        quotient = _ROUNDINGS[rounding](x * (1 / by))
        return x - quotient * by if name in _REMAINDERS else quotient

    return divide


def remove_divisions(model: GraphModule) -> None:
    """One whose operands are functions of the same tensor is part of that tensor's table."""
    nodes = roles.computed_nodes(model.graph)
    in_tables, _ = table_chains(nodes)
    for node in nodes:
        if node not in in_tables and (replacement := _as_product(node)):
            replace(node, replacement)
