"""Assignments to part of a tensor, at constant positions.

Each is first spelled as a pick from its old and new elements, joined. What a chain of them leaves
is then built once from the tensors that its elements come from, so that nothing is copied only to
be overwritten, and a part that is read back is never copied at all.
"""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule, Node
from torch.utils._pytree import tree_leaves

from cortex_m.ops import aten
from cortex_m.quantizer import roles
from cortex_m.quantizer.editing import evaluate, is_constant, replace
from cortex_m.quantizer.indexing import (
    assignment_by_data,
    elements_at,
    is_computed,
    scatter_by_data,
)
from cortex_m.quantizer.spellings import Replacement, rule
from cortex_m.quantizer.sums import moved, numbered

_MOST_PARTS = 16

# An assignment, once it is functional, is a copy and a scatter.
rule("copy")(lambda node: lambda x, source, _: source.to(x.dtype).expand(x.shape))
rule("fill")(lambda node: lambda x, value: torch.zeros(x.shape, dtype=x.dtype) + value)


@rule("select_scatter")
def _assign_element(node: Node) -> Replacement:
    def as_slice(x: Tensor, source: Tensor, dim: int, index: int) -> Tensor:
        start = index % x.shape[dim]
        return x.slice_scatter(source.unsqueeze(dim), dim, start, start + 1)

    return as_slice


@rule("slice_scatter")
def _assign_slice(node: Node) -> Replacement:
    a, shape = aten.arguments_of(node), aten.shape_of(node)
    picks = torch.arange(shape[a["dim"]])
    written = picks[a["start"] : a["end"] : a["step"]]
    written.copy_(len(picks) + torch.arange(len(written)))
    return lambda x, source, dim, *_: torch.cat([x, source], dim).index_select(dim, picks)


def picker(elements: Tensor) -> Callable[[Tensor], Tensor]:
    """It reads no values when it is called, and so can be traced."""
    flat, shape = elements.flatten(), elements.shape
    is_in_order = torch.equal(flat, torch.arange(len(flat)))

    def pick(x: Tensor) -> Tensor:
        is_whole = is_in_order and len(flat) == x.numel()
        return (x if is_whole else x.flatten().index_select(0, flat)).reshape(shape)

    return pick


def _numbered_like(node: Node) -> Tensor:
    return numbered(list(aten.shape_of(node)))


@rule("gather")
def _read_elements(node: Node) -> Replacement | None:
    a = aten.arguments_of(node)
    if not is_constant(a["index"]):
        return (lambda *given: elements_at(*given[:3])) if is_computed(a["index"]) else None
    pick = picker(_numbered_like(a["self"]).gather(a["dim"], evaluate(a["index"])))
    return lambda x, *_: pick(x)


@rule("index_copy", "index_add", "index_fill")
def _assign_rows(node: Node) -> Replacement:
    def assign(x: Tensor, dim: int, index: Tensor, new: Any, alpha: float = 1) -> Tensor:
        new = new if torch.is_tensor(new) else torch.full((), new, dtype=x.dtype)
        indices, adds = [*[None] * (dim % x.dim()), index], aten.name_of(node) == "index_add"
        return torch.ops.aten.index_put(x, indices, new if alpha == 1 else new * alpha, adds)

    return assign


@rule("index_put", "scatter", "scatter_add")
def _assign_elements(node: Node) -> Replacement | None:
    a = aten.arguments_of(node)
    if not all(map(is_constant, a.get("indices", ()))):
        return assignment_by_data(node)
    if is_computed(a.get("index")):
        return scatter_by_data(node)
    values, old = a.get("values", a.get("src")), _numbered_like(node)
    where = a.get("indices") or [a.get("index")]
    if values is None or a.get("reduce") or not all(map(is_constant, where)):
        return None
    indices, new = list(map(evaluate, where)), _numbered_like(values)
    if "indices" in a:
        targets = torch.ops.aten.index(old, indices)
        new = new.expand(targets.shape)
    else:
        targets = old.gather(a["dim"], indices[0])
        new = new[tuple(map(slice, targets.shape))]
    adds = a.get("accumulate") or aten.name_of(node) == "scatter_add"
    if adds and len(targets.unique()) < targets.numel():
        return None
    picks = old.flatten().index_put((targets.flatten(),), old.numel() + torch.arange(new.numel()))
    read_new, read_old, position = picker(new), picker(targets), list(a.values()).index(values, 1)

    def assign(*arguments: Any) -> Tensor:
        x, written = arguments[0], read_new(arguments[position])
        written = written + read_old(x) if adds else written
        return torch.cat([x.flatten(), written.flatten()]).index_select(0, picks).reshape(x.shape)

    return assign


def _is_assignment(node: Node) -> bool:
    if aten.name_of(node) != "index_select" or not is_constant(node.args[2]):
        return False
    joined, picks = node.args[0], evaluate(node.args[2])
    if aten.name_of(joined) != "cat" or not roles.only_user(joined):
        return False
    return len(picks.unique()) == len(picks) < aten.shape_of(joined)[node.args[1]]


def is_view(node: Node) -> bool:
    mover = node.args[0] if aten.name_of(node) == "getitem" else node
    return aten.name_of(mover) in aten.MOVEMENT and roles.role_of(mover) is roles.Role.MOVEMENT


class _Origins:
    """Numbers the elements of the tensors that assignments read."""

    def __init__(self) -> None:
        self.sources: list[Node] = []
        self._starts, self._found = [0], dict[Node, Any]()

    def of(self, node: Node) -> Any:
        if node not in self._found:
            self._found[node] = self._follow(node)
        return self._found[node]

    def _follow(self, node: Node) -> Any:
        if is_constant(node) or not is_view(node):
            self.sources.append(node)
            self._starts.append(self._starts[-1] + math.prod(aten.shape_of(node)))
            return _numbered_like(node) + self._starts[-2]
        if aten.name_of(node) == "getitem":
            return self.of(node.args[0])[node.args[1]]
        if _is_assignment(node):
            a = aten.arguments_of(node.args[0])
            return moved(node, torch.cat(list(map(self.of, a["tensors"])), a["dim"]))
        return moved(node, self.of(node.args[0]))

    def owners(self, elements: Tensor) -> Tensor:
        return torch.bucketize(elements.contiguous(), torch.tensor(self._starts), right=True) - 1

    def builder(self, elements: Tensor) -> Callable[[dict[int, Tensor]], Tensor]:
        """It takes the sources by their numbers."""
        owners = self.owners(elements)
        if len(used := owners.unique().tolist()) == 1:
            pick = picker(elements - self._starts[used[0]])
            return lambda sources: pick(sources[used[0]])
        for axis in range(owners.dim()):
            slabs = owners.movedim(axis, 0).reshape(owners.shape[axis], -1)
            cuts = (slabs.diff(dim=0).any(1).nonzero().flatten() + 1).tolist()
            if 0 < len(cuts) < _MOST_PARTS:
                parts = list(map(self.builder, elements.tensor_split(cuts, axis)))
                return lambda sources, axis=axis: torch.cat([f(sources) for f in parts], axis)  # type: ignore[misc]
        parts = [self.builder(elements[owners == owner]) for owner in used]
        restore = picker(owners.flatten().argsort(stable=True).argsort().reshape(owners.shape))
        return lambda sources: restore(torch.cat([part(sources) for part in parts]))


def resolve_assignments(model: GraphModule) -> None:
    values = tree_leaves([node.meta.get("val") for node in model.graph.nodes])
    if not all(isinstance(size, int) for x in values for size in getattr(x, "shape", ())):
        return  # training may vary the batch
    assigned: dict[Node, None] = {}
    for node in roles.computed_nodes(model.graph):
        if _is_assignment(node) or (is_view(node) and node.args[0] in assigned):
            assigned[node] = None
    inner = {*assigned, *(node.args[0] for node in assigned if _is_assignment(node))}
    origins = _Origins()
    for node in assigned:  # in order, so that no question has far to look
        origins.of(node)
    for node in assigned:
        if set(node.users) <= inner or not (elements := origins.of(node)).numel():
            continue
        used, build = origins.owners(elements).unique().tolist(), origins.builder(elements)
        replace(
            node,
            lambda *given, used=used, build=build: build(dict(zip(used, given, strict=True))),
            [origins.sources[i] for i in used],
        )
