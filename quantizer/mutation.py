"""Turns in-place operators into plain ones, where nothing can tell the difference."""

import torch
from torch.fx import GraphModule, Node

from cortex_m.ops import aten

_DROPOUTS = [
    f"{kind}dropout{in_place}"
    for kind in ("", "feature_", "alpha_", "feature_alpha_")
    for in_place in ("", "_")
]


def _is_view(node: Node) -> bool:
    op = aten.aten_operator(node)
    aliases = op is not None and any(result.alias_info for result in op._schema.returns)
    return aliases or aten.name_of(node) == "getitem"


def _seen_later(written: Node, by: Node) -> bool:
    """Whether anything after `by` reads the memory of `written`, other than through `by`."""
    while _is_view(written) and written.all_input_nodes:
        written = written.all_input_nodes[0]
    pending = [written]
    while pending:
        for user in pending.pop().users:
            if user > by:
                return True
            if user is not by and _is_view(user):
                pending.append(user)
    return written.op == "get_attr"


def _expose_aliases(model: GraphModule) -> None:
    """A dropout that drops nothing returns its very input, but torch.export takes it for a copy."""
    for node in model.graph.nodes:
        if aten.name_of(node) in _DROPOUTS and not all(node.args[1:]):
            node.target, node.args = torch.ops.aten.alias.default, node.args[:1]


def _renormalise_at_once(table: Node) -> None:
    """An embedding's `max_norm` shrinks rows in place, as they are first read.

    If no other row is ever read, all of them may as well be shrunk from the start.
    """
    views = [user for user in table.users if aten.name_of(user) == "detach"]
    writes = [user for view in views for user in view.users]
    reads = [user for user in table.users if user not in views]
    if {aten.name_of(node) for node in writes} != {"embedding_renorm_"}:
        return
    rows, settings = {node.args[1] for node in writes}, {node.args[2:] for node in writes}
    are_lookups = (aten.name_of(x).startswith("embedding") and x.args[1] in rows for x in reads)
    if len(settings) > 1 or not all(are_lookups):
        return
    ((most, power),) = settings
    with table.graph.inserting_before(min(table.users)):
        shrunk = table.graph.call_function(torch.ops.aten.renorm.default, (table, power, 0, most))
    shrunk.meta = dict(writes[0].meta)
    for node in reads:
        node.replace_input_with(table, shrunk)
    for node in writes:
        table.graph.erase_node(node)


def settle_hidden_writes(model: GraphModule) -> None:
    """What must be done before any functionalisation, ours or torch's."""
    _expose_aliases(model)
    for node in list(model.graph.nodes):
        _renormalise_at_once(node)


def remove_mutation(model: GraphModule) -> None:
    settle_hidden_writes(model)
    for node in list(model.graph.nodes):
        op, name = aten.aten_operator(node), aten.name_of(node)
        if op is None or not op._schema.is_mutable or not name.endswith("_"):
            continue
        functional = getattr(getattr(torch.ops.aten, name[:-1], None), op._overloadname, None)
        if functional is not None and not _seen_later(node.all_input_nodes[0], node):
            node.target = functional


def mutates(model: GraphModule) -> bool:
    """Whether the graph writes to a tensor in a way that only a full functionalisation undoes."""
    remove_mutation(model)
    operators = filter(None, map(aten.aten_operator, model.graph.nodes))
    return any(op._schema.is_mutable for op in operators)
