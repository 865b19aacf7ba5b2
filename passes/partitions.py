"""Finds the parts of a quantised edge program that the delegate can run.

A node is *exact* if its value is a quantised tensor's: a dequantize, or a view of one. Only there
can a partition end, or another begin, without changing a bit. All the other operators between two
such places form a *stretch*, which runs in integers whole or not at all.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch.export import ExportGraphSignature
from torch.export.graph_signature import InputKind, InputSpec, TensorArgument
from torch.fx import Graph, GraphModule, Node

from cortex_m.frontends.pytorch import convert
from cortex_m.ops import aten

QUANTIZE, DEQUANTIZE = "quantize_per_tensor", "dequantize_per_tensor"
_NOT_QUANTISED = "what it reads or writes is not quantised"


def is_view(node: Node) -> bool:
    return aten.name_of(node) in (*aten.MOVEMENT, "getitem")


def dequantize_behind(node: Node) -> Node:
    """Of an exact node."""
    return node if aten.name_of(node) == DEQUANTIZE else dequantize_behind(node.args[0])


@dataclass
class Partitions:
    """`numbers` has the partition of each node that is taken, and `reasons` why some are not."""

    numbers: dict[Node, int] = field(default_factory=dict)
    reasons: dict[Node, str] = field(default_factory=dict)


@dataclass(frozen=True)
class _Excerpt:
    """What the front end reads of an ExportedProgram. Its constants are its module's attributes."""

    graph_signature: ExportGraphSignature
    state_dict: dict[str, Tensor] = field(default_factory=dict)
    constants: dict[str, Tensor] = field(default_factory=dict)


class _Search:
    def __init__(self, graph: Graph, constants: Mapping[Node, Tensor]) -> None:
        self._graph = graph
        self._values = constants
        self._constant = set(constants)
        self._computed: list[Node] = []
        self.reasons: dict[Node, str] = {}
        for node in graph.nodes:
            if node.op != "call_function":
                continue
            op = aten.aten_operator(node)
            is_pure = op and torch.Tag.nondeterministic_seeded not in op.tags
            if (is_pure or is_view(node)) and self._constant.issuperset(node.all_input_nodes):
                self._constant.add(node)
            else:
                self._computed.append(node)

    def _activations(self, node: Node) -> list[Node]:
        return [item for item in node.all_input_nodes if item not in self._constant]

    def _exact(self) -> set[Node]:
        exact: set[Node] = set()
        for node in self._computed:
            sources = self._activations(node)
            if node in self.reasons or len(sources) != 1 or sources[0] in self.reasons:
                continue
            if (aten.name_of(node) == DEQUANTIZE and aten.name_of(sources[0]) == QUANTIZE) or (
                is_view(node) and sources[0] in exact and sources[0] is node.args[0]
            ):
                exact.add(node)
        return exact

    def _stretches(self, exact: set[Node]) -> list[list[Node]]:
        inner = [n for n in self._computed if n not in exact and aten.name_of(n) != QUANTIZE]
        leader = {node: node for node in inner}

        def find(node: Node) -> Node:
            while leader[node] is not node:
                leader[node] = leader[leader[node]]
                node = leader[node]
            return node

        for node in inner:
            for source in filter(leader.__contains__, node.all_input_nodes):
                leader[find(source)] = find(node)
        stretches = defaultdict(list)
        for node in inner:
            stretches[find(node)].append(node)
        return list(stretches.values())

    def _is_enclosed(self, stretch: list[Node], exact: set[Node]) -> bool:
        members = set(stretch)
        for node in stretch:
            is_index = getattr(node.meta.get("val"), "dtype", None) == torch.int64
            reads_exact = all(x in members or x in exact for x in self._activations(node))
            is_quantised = all(
                user in members
                or (aten.name_of(user) == QUANTIZE and user not in self.reasons)
                or (user.op == "output" and is_index)
                for user in node.users
            )
            if node in self.reasons or not (reads_exact and is_quantised):
                return False
        return True

    def units(self) -> dict[Node, Node]:
        """The nodes that could be taken. Those that map to the same one must stay together."""
        exact = self._exact()
        unit = {
            node: stretch[0]
            for stretch in self._stretches(exact)
            if self._is_enclosed(stretch, exact)
            for node in stretch
        }
        for node in self._computed:
            source = next(iter(self._activations(node)), node)
            if aten.name_of(node) == QUANTIZE and node not in self.reasons:
                if exact.issuperset(node.users):
                    unit[node] = node if source in exact else unit.get(source, node)
                else:
                    self.reasons[node] = "its integers are used as they are"
            elif node in exact:
                is_part = aten.name_of(node) in (DEQUANTIZE, "getitem")
                unit[node] = unit.get(source, node) if is_part else node
        return unit

    def numbered(self, unit: Mapping[Node, Node]) -> dict[Node, int]:
        """Numbers grow wherever a path comes back from outside, so no partition awaits itself."""
        level: dict[Node, int] = defaultdict(int)
        settled = False
        while not settled:
            settled = True
            for node in self._computed:
                for source in self._activations(node):
                    least = level[unit.get(source, source)] + (node in unit and source not in unit)
                    if least > level[unit.get(node, node)]:
                        level[unit.get(node, node)], settled = least, False
        return {node: level[leader] for node, leader in unit.items()}

    def claim_constants(self, numbers: dict[Node, int]) -> None:
        """A computed constant goes with its readers, and cannot be in two places."""
        for node in reversed(self._graph.nodes):
            if node not in self._constant or node in self._values:
                continue
            places = {numbers.get(user) for user in node.users}
            if len(places) == 1 and (number := places.pop()) is not None:
                numbers[node] = number
                continue
            for reader in self._readers(node):
                if reader in numbers:
                    self.reasons[reader] = "it shares a constant with another part of the model"

    def _readers(self, node: Node) -> list[Node]:
        if node not in self._constant:
            return [node]
        return [reader for user in node.users for reader in self._readers(user)]

    def try_converting(self, taken: Mapping[Node, int]) -> None:
        """Records what the front end refuses, on a copy of the nodes that are taken."""
        graph = Graph()
        attributes: dict[str, Tensor] = {}
        copies: dict[Node, Node] = {}
        read = {source for node in taken for source in node.all_input_nodes}
        for node in (node for node in self._graph.nodes if node in read and node not in taken):
            if node in self._values:
                attributes[name := f"constant{len(attributes)}"] = self._values[node]
                copies[node] = graph.get_attr(name)
            else:
                copies[node] = graph.placeholder(f"input{len(copies)}")
            copies[node].meta = dict(node.meta)
        for node in filter(taken.__contains__, self._graph.nodes):
            copies[node] = graph.node_copy(node, copies.__getitem__)
        graph.output([copies[n] for n in taken if not all(user in taken for user in n.users)])
        inputs = [
            InputSpec(InputKind.USER_INPUT, TensorArgument(node.name), None)
            for node in graph.find_nodes(op="placeholder")
        ]
        excerpt: Any = _Excerpt(ExportGraphSignature(inputs, []))
        try:
            convert(excerpt, GraphModule(attributes, graph), integer_io=True)
        except aten.Unsupported as refusal:
            originals = {copy: node for node, copy in copies.items()}
            for copy, advice in refusal.problems:
                # A quantize that is refused is blamed on the node before it.
                node = originals[copy]
                is_own = node in taken and aten.name_of(node) != DEQUANTIZE
                for blamed in [node] if is_own else filter(taken.__contains__, node.users):
                    for reader in self._readers(blamed):
                        self.reasons[reader] = advice or "there is no integer kernel for it"

    def explain(self, taken: Mapping[Node, int]) -> dict[Node, str]:
        """Views are left out unless they are the cause, and so is what is already delegated."""
        return {
            node: aten.origin_of(node).get("advice") or self.reasons.get(node, _NOT_QUANTISED)
            for node in self._computed
            if node not in taken
            and aten.name_of(node) not in ("executorch_call_delegate", DEQUANTIZE)
            and (node in self.reasons or not is_view(node))
        }


def find_partitions(graph: Graph, constants: Mapping[Node, Tensor]) -> Partitions:
    """`constants` has the placeholders that never change."""
    search = _Search(graph, constants)
    while True:
        refused = len(search.reasons)
        numbers = search.numbered(search.units())
        search.claim_constants(numbers)
        if numbers and len(search.reasons) == refused:
            search.try_converting(numbers)
        if len(search.reasons) == refused:
            return Partitions(numbers, search.explain(numbers))
