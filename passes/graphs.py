"""Writes a graph as an ExecuTorch program of `cm::` operators."""

import copy
import operator
from collections.abc import Callable
from typing import Any

import torch
from executorch.exir import ExportedProgram
from executorch.exir.dialects._ops import ops as edge_ops
from torch import Tensor
from torch._guards import detect_fake_mode
from torch._subclasses import FakeTensorMode
from torch.export.graph_signature import (
    ExportGraphSignature,
    InputKind,
    InputSpec,
    OutputKind,
    OutputSpec,
    TensorArgument,
)
from torch.fx import GraphModule, Node
from torch.fx.node import map_aggregate

from cortex_m.frontends.dialect import MODULE, PORTS
from cortex_m.frontends.programs import constants_of, user_inputs
from cortex_m.ir import Graph, Layer, TensorType, Value
from cortex_m.ir.values import Shape
from cortex_m.ops import aten
from cortex_m.ops.dialect import SCHEMAS
from cortex_m.ops.movement import Reshape
from cortex_m.passes.dialect_arguments import dialect_arguments
from cortex_m.targets import DEFAULT_TARGET, TARGETS, Target


def packed_for(module: GraphModule) -> Target:
    """A core that has the kernels which a program's operators name."""
    calls = (aten.arguments_of(node) for node in module.graph.nodes if aten.aten_operator(node))
    isas = {a["kernel"].partition("_")[0] for a in calls if "kernel" in a}
    # Helium falls back on one portable kernel, so the cores are tried from the ablest down.
    able = (target for target in reversed(TARGETS.values()) if target.isa in isas)
    return next(able, TARGETS[DEFAULT_TARGET])


def _only_relabels(layer: Layer, graph: Graph) -> bool:
    """`cm::` operators know no scales, and each of their reshapes is a copy."""
    is_same = isinstance(layer.operator, Reshape) and layer.input.shape == layer.output.shape
    return is_same and layer.output not in graph.outputs


def faker_for(module: GraphModule) -> Callable[[Shape, torch.dtype], Tensor]:
    """Makes fake tensors that can mix with `module`'s."""
    values = [node.meta.get("val") for node in module.graph.nodes]
    fake_mode = detect_fake_mode(values) or FakeTensorMode()

    def fake(shape: Shape, dtype: torch.dtype) -> Tensor:
        with fake_mode:
            return torch.empty(shape, dtype=dtype)

    return fake


def copy_placeholders(
    old: GraphModule, graph: torch.fx.Graph, inputs: dict[Node, TensorType]
) -> list[Node]:
    """Copies them all into `graph`, and returns the copies of `inputs`, with their new types."""
    copies = {node: graph.node_copy(node) for node in old.graph.find_nodes(op="placeholder")}
    fake = faker_for(old)
    for node, type_ in inputs.items():
        if type_.dtype != node.meta["val"].dtype:
            copies[node].meta = {"val": fake(*type_)}
    return [copies[node] for node in inputs]


def write_dialect(
    ours: Graph, target: Target, exported: ExportedProgram, old: GraphModule
) -> GraphModule:
    """A graph with `old`'s placeholders, so that the signature holds, and constants as buffers."""
    graph, root = torch.fx.Graph(), torch.nn.Module()
    fake = faker_for(old)
    types = dict(zip(user_inputs(exported, old), (x.type for x in ours.inputs), strict=True))
    inputs = zip(ours.inputs, copy_placeholders(old, graph, types), strict=True)
    nodes: dict[Value | Tensor, Node] = dict(inputs)  # both hash by identity

    def argument(item: Any) -> Any:
        if isinstance(item, Value) and item.data is None:
            return nodes[item]
        tensor = item.data if isinstance(item, Value) else item
        if not torch.is_tensor(tensor):
            return item
        if tensor not in nodes:
            name = f"cm_constant_{len(nodes)}"
            root.register_buffer(name, tensor.contiguous())
            nodes[tensor] = graph.get_attr(name)
            nodes[tensor].meta["val"] = fake(tuple(tensor.shape), tensor.dtype)
        return nodes[tensor]

    for layer in ours.layers:
        if _only_relabels(layer, ours):
            nodes[layer.output] = argument(layer.input)
            continue
        name, arguments = layer.operator.name, dialect_arguments(layer, target)
        args = map_aggregate(tuple(arguments.values()), argument)
        node = graph.call_function(getattr(edge_ops.edge.cm, name).default, args)
        results = tuple(fake(*value.type) for value in layer.outputs)
        if scratch_bytes := SCHEMAS[name].scratch_bytes:
            results += (fake((scratch_bytes(arguments),), torch.uint8),)
        node.meta[MODULE] = layer.module
        node.meta["val"] = results if len(results) > 1 else results[0]
        for index, value in enumerate(layer.outputs):
            nodes[value] = node
            if len(results) > 1:
                nodes[value] = graph.call_function(operator.getitem, (node, index))
                nodes[value].meta["val"] = results[index]

    output = graph.output(tuple(argument(value) for value in ours.outputs))
    output.meta["val"] = tuple(node.meta["val"] for node in output.args[0])
    output.meta[PORTS] = ours.input_ports, ours.output_ports
    return GraphModule(root, graph)


def with_graph(exported: ExportedProgram, module: GraphModule) -> ExportedProgram:
    """`exported` around a graph from one of our passes, holding only the constants that it uses."""
    graph, kept = module.graph, user_inputs(exported, module)
    constants = constants_of(exported, module)
    state, specs = {}, []
    for node in graph.find_nodes(op="placeholder"):
        if node not in kept:
            graph.erase_node(node)
    for node in graph.find_nodes(op="get_attr"):
        if node not in constants:  # a delegate's module
            continue
        with graph.inserting_before(kept[0]):
            placeholder = graph.placeholder(f"b_{node.target}")
        placeholder.target, placeholder.meta = placeholder.name, dict(node.meta)
        node.replace_all_uses_with(placeholder)
        graph.erase_node(node)
        delattr(module, node.target)
        state[node.target] = constants[node]
        specs.append(
            InputSpec(InputKind.BUFFER, TensorArgument(placeholder.name), node.target, True)
        )
    module.recompile()
    specs += [InputSpec(InputKind.USER_INPUT, TensorArgument(node.name), None) for node in kept]
    outputs = [
        OutputSpec(OutputKind.USER_OUTPUT, TensorArgument(node.name), None)
        for node in graph.output_node().args[0]
    ]
    return ExportedProgram(
        root=module,
        graph=graph,
        graph_signature=ExportGraphSignature(specs, outputs),
        state_dict=state,
        range_constraints={},
        module_call_graph=copy.deepcopy(exported.module_call_graph),
        verifiers=[exported.verifier],
    )
