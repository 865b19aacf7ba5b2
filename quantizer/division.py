"""A tensor that is divided by another is multiplied by its reciprocal, which a table gives."""

from torch.fx import GraphModule

from cortex_m.ops import aten
from cortex_m.quantizer import roles
from cortex_m.quantizer.editing import is_constant, replace
from cortex_m.quantizer.scale_plan import table_chains


def remove_divisions(model: GraphModule) -> None:
    """One whose operands are functions of the same tensor is part of that tensor's table."""
    nodes = roles.computed_nodes(model.graph)
    in_tables, _ = table_chains(nodes)
    for node in nodes:
        if aten.name_of(node) in ("div", "true_divide") and node not in in_tables:
            if not is_constant(node.args[1]) and not node.kwargs.get("rounding_mode"):
                replace(node, lambda x, divisor, *_: x * divisor.reciprocal())
