"""Splits a state into the parts that the model reads separately, and drops what it never reads.

Models pack many layers' states into one tensor. Apart, each has its own scale and order in memory,
and none is copied out and packed again.
"""

from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule, Node

from cortex_m.ops import aten
from cortex_m.quantizer import states
from cortex_m.quantizer.assignments import is_view, picker
from cortex_m.quantizer.editing import is_constant, replace
from cortex_m.quantizer.states import FloatState, StateNodes
from cortex_m.quantizer.sums import moved, numbered

_MOST_PARTS = 64


def _read_views(state: Node) -> dict[Node, Tensor]:
    """The views of a state that layers read, with their elements' positions in it."""
    positions: dict[Node, Any] = {state: numbered(list(aten.shape_of(state)))}
    views = [state]
    for view in views:
        for user in filter(is_view, view.users):
            whole, is_item = positions[view], aten.name_of(user) == "getitem"
            positions[user] = whole[user.args[1]] if is_item else moved(user, whole)
            views.append(user)
    return {view: positions[view] for view in views if not all(map(is_view, view.users))}


def _parts(views: dict[Node, Tensor]) -> list[tuple[Tensor, list[Node]]]:
    """Views that overlap belong to one part. It takes the shape of any that covers it."""
    groups: list[tuple[Tensor, list[Node]]] = []
    for view, positions in views.items():
        is_met = [bool(torch.isin(positions, own).any()) for own, _ in groups]
        met = [group for group, meets in zip(groups, is_met, strict=True) if meets]
        groups = [group for group, meets in zip(groups, is_met, strict=True) if not meets]
        joined = torch.cat([positions.flatten(), *(own for own, _ in met)]).unique()
        groups.append((joined, [view, *(member for _, members in met for member in members)]))

    def shaped(own: Tensor, members: list[Node]) -> Tensor:
        covering = (views[x] for x in members if views[x].flatten().sort().values.equal(own))
        return next(covering, own)

    return [(shaped(own, members), members) for own, members in groups]


def _nearest_source(node: Node, positions: Tensor, ends: set[Node]) -> tuple[Node, Tensor]:
    """Follows these elements of `node` back through views and joins, while they stay together."""
    while node not in ends:
        if aten.name_of(node) == "cat":
            a, start = aten.arguments_of(node), 0
            parts = []
            for part in a["tensors"]:
                parts.append(numbered(list(aten.shape_of(part))) + start)
                start += parts[-1].numel()
            found = torch.cat(parts, a["dim"]).flatten()[positions]
            holders = [i for i, own in enumerate(parts) if torch.isin(found, own).all()]
            if not holders or is_constant(a["tensors"][holders[0]]):
                break
            node, positions = a["tensors"][holders[0]], found - parts[holders[0]].min()
        elif is_view(node) and aten.name_of(node) != "getitem" and not is_constant(node):
            taken = moved(node, numbered(list(aten.shape_of(node.args[0]))))
            node, positions = node.args[0], taken.flatten()[positions]
        else:
            break
    return node, positions


def _picked(source: Node, positions: Tensor, before: Node) -> Node:
    """These elements of `source`."""
    if positions.equal(numbered(list(aten.shape_of(source)))):
        return source
    graph = source.graph
    with graph.inserting_before(before):
        result = graph.call_function(torch.ops.aten.alias.default, (source,))
        holder = graph.call_function(torch.ops.aten.alias.default, (result,))
    origin = {aten.ORIGIN: aten.origin_of(source)}
    result.meta = {"val": torch.empty(positions.shape, device="meta"), "custom": origin}
    replace(result, picker(positions), [source])
    result = holder.args[0]
    graph.erase_node(holder)
    return result


def _split(module: GraphModule, whole: StateNodes) -> None:
    views, state = _read_views(whole.old), whole.state
    parts = _parts(views)
    is_whole = len(parts) == 1 and parts[0][0].numel() == state.initial.numel()
    if is_whole or len(parts) > _MOST_PARTS or not all(x.numel() for x, _ in parts):
        return
    output = module.graph.output_node()
    substitutes: dict[Node, Node] = {}
    for number, (positions, members) in enumerate(parts):
        name = f"{state.name}, part {number}" if parts[1:] else state.name
        part = FloatState(name, state.initial.flatten()[positions], state.position, positions)
        new = _picked(*_nearest_source(whole.new, positions, set(views)), output)
        old = states.add_state(module, part, new)
        places = torch.zeros(state.initial.numel(), dtype=torch.int64)
        places[positions.flatten()] = torch.arange(positions.numel())
        substitutes |= {view: _picked(old, places[views[view]], view) for view in members}
    for view, substitute in substitutes.items():
        view.replace_all_uses_with(substitute)
    states.drop_dead_states(module)


def split_states(module: GraphModule) -> bool:
    """Works in place on a canonical graph, which needs `refold` if this returns True."""
    given = [x.old for x in states.states_of(module)]
    for node in given:
        for whole in (x for x in states.states_of(module) if x.old is node):
            _split(module, whole)
    return given != [x.old for x in states.states_of(module)]
