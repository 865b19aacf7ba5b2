"""State in a float graph: its last inputs, which take the values of its last outputs, in order."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from torch import Tensor
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx import GraphModule, Node

_KEY = "cm_state"  # in a placeholder's meta


@dataclass(frozen=True, eq=False)
class FloatState:
    """`position` is where a recorded call has it, or else the tensor that has its `elements`."""

    name: str
    initial: Tensor
    position: int = 0
    elements: Tensor | None = None

    def in_call(self, call: Sequence[Tensor]) -> Tensor:
        given = call[self.position]
        return given if self.elements is None else given.flatten()[self.elements]


@dataclass(frozen=True, eq=False)
class StateNodes:
    state: FloatState
    old: Node
    new: Node


def input_nodes(module: GraphModule) -> list[Node]:
    """Those that the model's caller gives."""
    return [node for node in module.graph.find_nodes(op="placeholder") if _KEY not in node.meta]


def states_of(module: GraphModule) -> list[StateNodes]:
    old = [node for node in module.graph.find_nodes(op="placeholder") if _KEY in node.meta]
    results = module.graph.output_node().args[0]
    new = results[len(results) - len(old) :]
    return [StateNodes(x.meta[_KEY], x, y) for x, y in zip(old, new, strict=True)]


def output_nodes(module: GraphModule) -> list[Node]:
    """Those that the model's caller gets."""
    results = module.graph.output_node().args[0]
    return list(results[: len(results) - len(states_of(module))])


def add_state(module: GraphModule, state: FloatState, new: Node) -> Node:
    """Returns its input, which nothing reads yet."""
    graph = module.graph
    with graph.inserting_after(graph.find_nodes(op="placeholder")[-1]):
        node = graph.placeholder("state")
    node.target = node.name
    node.meta = {"val": FakeTensorMode().from_tensor(state.initial), _KEY: state}
    graph.output_node().args = ((*graph.output_node().args[0], new),)
    return node


def replace_state(module: GraphModule, old: Node, initial: Tensor, new: Node) -> None:
    """Gives the state at the input `old` another first value and next one."""
    results, later = list(module.graph.output_node().args[0]), states_of(module)
    results[[x.old for x in later].index(old) - len(later)] = new
    module.graph.output_node().args = (tuple(results),)
    old.meta[_KEY] = replace(old.meta[_KEY], initial=initial)
    module.recompile()


def number_states(module: GraphModule) -> None:
    """Notes their positions as they are now, when calls are about to be recorded."""
    for position, node in enumerate(module.graph.find_nodes(op="placeholder")):
        if _KEY in node.meta:
            node.meta[_KEY] = replace(node.meta[_KEY], position=position)


def drop_dead_states(module: GraphModule) -> None:
    """Those that no output ever depends on."""
    outputs, new_values = output_nodes(module), {x.old: x.new for x in states_of(module)}
    live, waiting = set(), list(outputs)
    while waiting:
        if (node := waiting.pop()) not in live:
            live.add(node)
            waiting += [new_values[node]] if node in new_values else node.all_input_nodes
    kept = [new for old, new in new_values.items() if old in live]
    module.graph.output_node().args = ((*outputs, *kept),)
    module.graph.eliminate_dead_code()
    for old in new_values.keys() - live:
        module.graph.erase_node(old)
    module.recompile()
