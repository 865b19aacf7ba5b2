"""Decides which tensors of a canonical graph are quantised, and which of them share a scale."""

import torch
from torch.fx import Graph, Node

from cortex_m.frontends.builder import covering
from cortex_m.ir import Quantization
from cortex_m.ops import aten
from cortex_m.ops.normalization import SOFTMAX_OUTPUT
from cortex_m.ops.sequence import STATES
from cortex_m.quantizer import roles, whole_numbers
from cortex_m.quantizer.editing import activations_of, evaluate, is_constant
from cortex_m.quantizer.roles import Role


def table_chains(nodes: list[Node]) -> tuple[set[Node], set[Node]]:
    """Pointwise nodes that are functions of one quantised tensor; and those that end a chain."""
    scalar = {
        node: all(
            evaluate(item).unique().numel() == 1
            and len(aten.shape_of(item)) <= len(aten.shape_of(node))
            for item in node.all_input_nodes
            if is_constant(item)
        )
        for node in nodes
        if roles.role_of(node) is Role.POINTWISE
    }
    ends = {
        node
        for node in scalar
        if roles.is_clamp(node)
        and roles.only_user(source := node.all_input_nodes[0])
        and source not in scalar
    }
    while True:
        root: dict[Node, Node] = {}
        for node in filter(scalar.get, scalar):
            roots = {
                item if item in ends else root.get(item, item) for item in activations_of(node)
            }
            if len(roots) == 1 and aten.shape_of(first := roots.pop()) == aten.shape_of(node):
                root[node] = first
        escaping = {node for node in root if not all(user in root for user in node.users)}
        if escaping <= ends:
            return set(root), ends
        ends |= escaping


class ScalePlan:
    """`fixed` maps the quantised tensors to their fixed quantisation, or None if it is observed.

    `in_float` has the nodes that are left as they are: those with `problems`, and those that read
    what cannot be quantised. Their results are quantised only where a supported node reads them.

    The operands of a `cat`, `minimum` or `maximum` take its scale only if it is their one reader,
    so that a coarse scale does not spread back to the others. With `share_always` they all do.
    """

    def __init__(
        self, graph: Graph, fixed_inputs: dict[int, Quantization], share_always: bool = False
    ) -> None:
        self.fixed: dict[Node, Quantization | None] = {}
        self.problems: list[tuple[Node, str]] = []
        self.in_float: set[Node] = set()
        self._leaders: dict[Node, Node] = {}
        self._elders: dict[Node, Node] = {}
        self._share_always = share_always
        self._scale_from: dict[Node, Node] = {}
        self._absorbed: set[Node] = set()

        nodes = roles.computed_nodes(graph)
        self._in_chain, self._chain_ends = table_chains(nodes)
        states = {
            self._moved_from(state): quantization
            for node in nodes
            if roles.role_of(node) is Role.RECURRENT
            for state, quantization in self.states_of(node)
        }
        for position, node in enumerate(graph.find_nodes(op="placeholder")):
            if roles.is_float(node):
                given = fixed_inputs.get(position, states.get(node))
                self._quantize(node, whole_numbers.input_quantization(node) or given)
            else:
                self.in_float.add(node)
        for node in nodes:
            if node not in self._absorbed:
                self._visit(node)
        for node in graph.find_nodes(op="placeholder"):
            if node.users and self.fixed.get(node) is None and self.in_float >= set(node.users):
                self.fixed.pop(node, None)

    @staticmethod
    def states_of(node: Node) -> list[tuple[Node, Quantization]]:
        given = node.args[1 : 3 if aten.name_of(node) == "float_lstm" else 2]
        return [pair for pair in zip(given, STATES, strict=False) if not is_constant(pair[0])]

    @staticmethod
    def _moved_from(node: Node) -> Node:
        while roles.role_of(node) is Role.MOVEMENT:
            node = node.all_input_nodes[0]
        return node

    @classmethod
    def _holds_indices(cls, node: Node) -> bool:
        return roles.role_of(cls._moved_from(node)) is Role.INDEX

    def leader(self, node: Node) -> Node | None:
        """The first quantised tensor with the same scale as `node`, if it has one."""
        leader = self._scale_from.get(node)
        while leader in self._leaders:
            leader = self._leaders[leader]
        return leader

    def family(self, node: Node) -> Node:
        """The first of the tensors that would share `node`'s scale with `share_always`."""
        node = self._scale_from[node]
        while node in self._elders:
            node = self._elders[node]
        return node

    def only_feeds(self, node: Node, reader: Node) -> bool:
        """Whether nothing but `reader` sees the rounding of `node`, or of what keeps its scale."""

        def keeps_scale(user: Node) -> bool:
            role, is_alone = roles.role_of(user), len(activations_of(user)) == 1
            is_shared = self.leader(user) is not None and self.leader(user) is self.leader(node)
            return is_shared or role is Role.MOVEMENT or (role is Role.SAME_SCALE and is_alone)

        return all(
            user is reader or (keeps_scale(user) and self.only_feeds(user, reader))
            for user in node.users
        )

    def makers(self, node: Node) -> list[Node]:
        """`node` and the nodes before it whose results are never stored, as they fuse with it."""
        found = [node]
        for member in found:
            found += [x for x in activations_of(member) if x not in (*self._scale_from, *found)]
        return found

    def is_state(self, node: Node) -> bool:
        fixed = self.fixed.get(self.leader(node))
        return fixed is not None and fixed in STATES

    def _quantize(self, node: Node, fixed: Quantization | None = None) -> None:
        dtype = getattr(node.meta["val"], "dtype", torch.float32)
        if dtype != torch.float32 and node.op != "placeholder":
            self._refuse(node, f"its result is {dtype}; use float32")
            return
        self.fixed[node] = fixed
        self._scale_from[node] = node

    def _refuse(self, node: Node, advice: str) -> None:
        self.problems.append((node, advice))
        self.in_float.add(node)

    def _can_read(self, node: Node, inputs: list[Node]) -> bool:
        """If so, quantises those of a supported node's inputs that were left in float."""
        waiting = [item for item in inputs if item in self.in_float and item not in self.fixed]
        dtypes = {getattr(item.meta.get("val"), "dtype", None) for item in waiting}
        if waiting and (dtypes != {torch.float32} or roles.role_of(node) is Role.MOVEMENT):
            return False
        for item in waiting:
            self._quantize(item)
        return True

    def _visit(self, node: Node) -> None:
        name, role, inputs = aten.name_of(node), roles.role_of(node), activations_of(node)
        numbers = [x for x in inputs if role is not Role.TAKE or x is not node.args[1]]
        is_arithmetic = role not in (None, Role.MOVEMENT) and node not in self._in_chain
        if is_arithmetic and any(map(self._holds_indices, numbers)):
            self._refuse(node, "it cannot take indices; make them float")
            return
        if role is Role.POINTWISE and node not in self._in_chain:
            role = roles.BINARY_ROLES.get(name)
        if role is None:
            self._refuse(node, roles.advice_for(node))
            return
        if not self._can_read(node, inputs):
            self.in_float.add(node)
            return
        if node in self._in_chain:
            if node in self._chain_ends and roles.is_float(node):
                self._quantize(node, whole_numbers.quantization(node))
            elif node in self._chain_ends and not self._is_read_exactly(node):
                self.in_float.add(node)
                if all(map(self._has_role, node.users)):  # or else that user is the cause
                    advice = "its booleans or integers cannot be used so; make them float"
                    self._refuse(node, advice)
            return
        if name == "getitem" and roles.role_of(inputs[0]) is Role.RECURRENT:
            self._quantize(node, (None, *STATES)[node.args[1]])
        elif role is Role.MOVEMENT and inputs[0] in self._scale_from:
            self._scale_from[node] = self._scale_from[inputs[0]]
        elif role is Role.SAME_SCALE:
            self._share(node, inputs)
        elif role is Role.TAKE and numbers:
            self._share(node, numbers)
        elif role is Role.TAKE:  # calibration may not have met every row
            tables = [evaluate(x).flatten() for x in node.all_input_nodes if is_constant(x)]
            if not (held := torch.cat(tables)).isfinite().all():
                self._refuse(node, "no scale holds infinity; keep a mask as booleans, apart")
            else:
                self._quantize(node, whole_numbers.quantization(node) or covering(held))
        elif role in (Role.WEIGHTED, Role.RESCALING):
            last = self._absorb_followers(node)
            self._quantize(last, whole_numbers.quantization(last))
        elif role is Role.SOFTMAX:
            self._quantize(node, SOFTMAX_OUTPUT)

    @staticmethod
    def _has_role(node: Node) -> bool:
        return node.op == "output" or roles.role_of(node) is not None

    def _is_read_exactly(self, node: Node) -> bool:
        """Whether booleans or integers only go where they need no scale."""
        return all(
            user in self._in_chain
            or user.op == "output"
            or roles.role_of(user) in (Role.TAKE, Role.SOFTMAX)
            or (roles.role_of(user) is Role.MOVEMENT and self._is_read_exactly(user))
            for user in node.users
        )

    def _absorb_followers(self, node: Node) -> Node:
        """Extends a layer over its clamp, and the batch normalisation that training keeps apart."""
        user = roles.only_user(node)
        if user and aten.name_of(node).startswith("conv") and aten.name_of(user) == "batch_norm":
            if aten.arguments_of(user)["training"]:
                self._absorbed.add(node := user)
                user = roles.only_user(node)
        if user and roles.is_clamp(user):
            self._absorbed.add(node := user)
            self._chain_ends.add(node)
        return node

    def _share(self, node: Node, inputs: list[Node]) -> None:
        leaders = {self.leader(item) for item in inputs}
        result = node
        if isinstance(node.meta["val"], list | tuple):  # it also returns indices
            result = next((user for user in node.users if user.args[1] == 0), node)
            self._absorbed.add(result)
        kinds = {self.fixed.get(leader) for leader in leaders}
        # A constant operand or padding may lie outside a fixed range.
        adds_values = any(map(is_constant, node.all_input_nodes)) or (
            aten.name_of(node) == "constant_pad_nd" and aten.arguments_of(node)["value"]
        )
        keeps_width = aten.name_of(node) in ("cat", "constant_pad_nd")
        if len(kinds) == 1 and None not in kinds and not adds_values:
            if keeps_width or not self.is_state(inputs[0]):
                self._quantize(result, kinds.pop())
                return
        self._quantize(result, exact := whole_numbers.quantization(result))
        if exact or result in self.in_float:
            return
        observed = [x for x in leaders if x is not None and self.fixed[x] is None]
        eldest, *younger = sorted({result, *map(self.family, observed)})
        self._elders.update(dict.fromkeys(younger, eldest))
        if len(inputs) > 1 and not self._share_always:
            observed = [x for x in observed if x.op != "placeholder" and self.only_feeds(x, node)]
        first, *others = sorted([*observed, result])
        self._leaders.update(dict.fromkeys(others, first))
