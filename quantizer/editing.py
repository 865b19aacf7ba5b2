"""Reading and changing a float graph."""

import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._subclasses.fake_tensor import FakeTensor
from torch.fx import GraphModule, Node, map_arg
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils._pytree import tree_leaves

from cortex_m.errors import CompileError
from cortex_m.ops import aten

Calls = Iterable[Sequence[Tensor]]

_CONSTANT = "cm_constant"
_OWN = "cm_value_"  # export confuses a constant with any node of the same name
_INHERITED = ("nn_module_stack", "stack_trace", "source_fn_stack", "torch_fn", "custom")


def is_constant(item: Any) -> bool:
    """Whether an argument is the same for every input of the model."""
    if not isinstance(item, Node):
        return True
    if _CONSTANT not in item.meta:
        op = aten.aten_operator(item)
        random = op is not None and torch.Tag.nondeterministic_seeded in op.tags
        reads_no_values = aten.name_of(item).startswith(("new_", "sym_size"))
        inputs = [] if reads_no_values else item.all_input_nodes
        item.meta[_CONSTANT] = (
            item.op != "placeholder" and not random and all(map(is_constant, inputs))
        )
    return item.meta[_CONSTANT]


def activations_of(node: Node) -> list[Node]:
    return [item for item in node.all_input_nodes if not is_constant(item)]


def evaluate(item: Any) -> Any:
    """The value of a constant argument."""
    if not isinstance(item, Node):
        return item
    if item.op == "get_attr":
        return operator.attrgetter(item.target)(item.graph.owning_module).detach()
    if aten.name_of(item).startswith("sym_size"):
        raise CompileError(
            "the model computes values from a dynamic size; export it without dynamic_shapes"
        )
    if not is_constant(item):  # only its type is read
        return zeros_for(item)
    args, kwargs = map_arg((item.args, item.kwargs), evaluate)
    return item.target(*args, **kwargs)


def add_constant(beside: Node, value: Tensor, trainable: bool = False) -> Node:
    module = beside.graph.owning_module
    assert module is not None
    name = next(n for i in range(1 << 30) if not hasattr(module, n := f"{_OWN}{i}"))
    if trainable:
        module.register_parameter(name, torch.nn.Parameter(value.float().contiguous()))
    else:
        module.register_buffer(name, value)
    with beside.graph.inserting_before(beside):
        node = beside.graph.get_attr(name)
    node.meta["val"] = torch.empty_like(value.float() if trainable else value, device="meta")
    return node


def set_weights(layer: Node, weight: Tensor, bias: Tensor | None) -> None:
    """Gives a convolution or linear layer parameters of its own. The old ones are not changed."""
    arguments, module = list(aten.arguments_of(layer).values()), layer.graph.owning_module
    old = arguments[1:3]
    arguments[1] = add_constant(layer, weight, trainable=True)
    arguments[2] = None if bias is None else add_constant(layer, bias, trainable=True)
    layer.args, layer.kwargs = tuple(arguments), {}
    for node in filter(None, old):
        if node.op == "get_attr" and not node.users:
            layer.graph.erase_node(node)
            if node.target.startswith(_OWN):
                delattr(module, node.target)


def _is_symbolic(value: Any) -> bool:
    return any(isinstance(size, torch.SymInt) for size in getattr(value, "shape", [value]))


def example_shape(node: Node) -> list[int]:
    """The shape that the model was exported with, even if training may vary the batch."""
    return [size if isinstance(size, int) else size.node.hint for size in aten.shape_of(node)]


def zeros_for(node: Node) -> Tensor:
    return torch.zeros(example_shape(node), dtype=node.meta["val"].dtype)


def _trace(function: Callable[..., Any], sources: list[Node], decompose: bool) -> GraphModule:
    values = [node.meta["val"] for node in sources]
    if not any(map(_is_symbolic, values)):
        return make_fx(function, pre_dispatch=not decompose)(*map(zeros_for, sources))
    everything = (node.meta.get("val") for node in sources[0].graph.nodes)
    mode = next(v.fake_mode for v in everything if isinstance(v, FakeTensor) and _is_symbolic(v))
    examples = [
        value if _is_symbolic(value) else mode.from_tensor(zeros_for(node), static_shapes=True)
        for node, value in zip(sources, values, strict=True)
    ]
    with mode:
        return make_fx(function, pre_dispatch=not decompose)(*examples)


def replace(
    node: Node,
    compute: Callable[..., Any],
    inputs: Sequence[Node] | None = None,
    decompose: bool = False,
) -> None:
    """Puts the operators that `compute` calls in `node`'s place.

    `compute` gets the node's own arguments in schema order, or else `inputs`. With `decompose`,
    composite operators are taken apart as they are traced.
    """
    sources = list(node.all_input_nodes if inputs is None else inputs)
    arguments = list(aten.arguments_of(node).values()) if inputs is None else sources

    def traced(*tensors: Tensor) -> list[Tensor]:
        given = dict(zip(sources, tensors, strict=True))
        return tree_leaves(compute(*map_arg(arguments, given.__getitem__)))

    traced_module = _trace(traced, sources, decompose)
    traced_module.graph.eliminate_dead_code()
    copies = dict(zip(traced_module.graph.find_nodes(op="placeholder"), sources, strict=True))
    inherited = {key: node.meta[key] for key in _INHERITED if key in node.meta}
    for part in traced_module.graph.nodes:
        if part.op == "get_attr":
            copies[part] = add_constant(node, getattr(traced_module, part.target))
        elif part.op == "call_function":
            with node.graph.inserting_before(node):
                copies[part] = node.graph.node_copy(part, copies.__getitem__)
            copies[part].meta = {"val": part.meta.get("val"), **inherited}

    results = tree_leaves(traced_module.graph.output_node().args[0])
    if isinstance(node.meta.get("val"), list | tuple):
        for item in list(node.users):
            item.replace_all_uses_with(copies[results[item.args[1]]])
            node.graph.erase_node(item)
    else:
        node.replace_all_uses_with(copies[results[0]])
    node.graph.erase_node(node)


def watch(model: GraphModule, calls: Calls, see: Callable[[Node, Any], None]) -> None:
    """Runs the float model on each call's flat arguments, showing `see` every node's result.

    fx's Interpreter would take longer over a small layer than the layer does.
    """
    inputs = model.graph.find_nodes(op="placeholder")
    steps: list[Node] = []
    constants: dict[Node, Any] = {}

    def run(node: Node, known: dict[Node, Any]) -> Any:
        if node.op == "get_attr":
            return operator.attrgetter(node.target)(model)
        args, kwargs = map_arg((node.args, node.kwargs), known.__getitem__)
        function = model.get_submodule(node.target) if node.op == "call_module" else node.target
        return function(*args, **kwargs)

    with torch.no_grad():
        for node in (x for x in model.graph.nodes if x.op not in ("placeholder", "output")):
            if all(x in constants for x in node.all_input_nodes):
                constants[node] = run(node, constants)
            else:
                steps.append(node)
        last_readers = {x: node for node in steps for x in node.all_input_nodes}
        spent = {n: [x for x in n.all_input_nodes if last_readers[x] is n] for n in steps}
        for arguments in calls:
            known = constants | dict(zip(inputs, arguments, strict=True))
            for node, given in known.items():
                see(node, given)
            for node in steps:
                known[node] = run(node, known)
                see(node, known[node])
                for operand in spent[node]:
                    del known[operand]
