"""Between ExecuTorch's graphs and `Program`."""

import copy
import operator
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
from torch.fx import Graph, GraphModule, Node
from torch.fx.node import map_aggregate

from cortex_m.errors import CompileError
from cortex_m.ops import OPERATORS
from cortex_m.ops.aten import aten_operator
from cortex_m.ops.program import Layer, Program, Value


def constants_of(exported: ExportedProgram, module: GraphModule) -> dict[Node, Tensor]:
    """The tensor behind each node that is a parameter, buffer or constant."""
    stored = {**exported.state_dict, **exported.constants}
    targets = {spec.arg.name: spec.target for spec in exported.graph_signature.input_specs}
    found = {}
    for node in module.graph.nodes:
        if node.op == "get_attr":
            found[node] = operator.attrgetter(node.target)(module)
        elif node.op == "placeholder" and targets.get(node.name) is not None:
            found[node] = stored[targets[node.name]]
    return {node: value.detach() for node, value in found.items() if torch.is_tensor(value)}


def user_inputs(exported: ExportedProgram, module: GraphModule) -> list[Node]:
    names = set(exported.graph_signature.user_inputs)
    return [node for node in module.graph.find_nodes(op="placeholder") if node.name in names]


def read_program(exported: ExportedProgram, module: GraphModule) -> Program:
    constants = constants_of(exported, module)
    known: dict[Node, Any] = {
        node: Value(tuple(node.meta["val"].shape), node.meta["val"].dtype)
        for node in user_inputs(exported, module)
    }
    program = Program(list(known.values()))

    def activation(node: Node) -> Value:
        if node not in known:
            known[node] = Value(
                tuple(constants[node].shape), constants[node].dtype, constants[node]
            )
        return known[node]

    for node in module.graph.nodes:
        op = aten_operator(node)
        if node.target is operator.getitem:
            known[node] = known[node.args[0]][node.args[1]]
        elif op is not None and op.namespace == "cm":
            defined = OPERATORS[op._schema.name.partition("::")[2]]
            arguments = {}
            for name, value in zip(defined.argument_names, node.args, strict=True):
                convert = activation if name in defined.activations else constants.__getitem__
                value = torch.fx.map_arg(value, convert)
                arguments[name] = list(value) if isinstance(value, list) else value
            layer = Layer.create(defined, node.meta.get("cm_module", ""), **arguments)
            layer.probe = node.meta.get("cm_probe")
            program.layers.append(layer)
            known[node] = layer.outputs if len(op._schema.returns) > 1 else layer.outputs[0]
        elif node.op == "output":
            program.outputs = [activation(result) for result in node.args[0]]
            program.input_ports, program.output_ports = node.meta.get("cm_ports", ([], []))
        elif node.op == "call_function":
            raise CompileError(f"{node.target} is not converted: run ConvertToCortexMPass first")
    return program


def write_program(program: Program, exported: ExportedProgram, old: GraphModule) -> GraphModule:
    """A graph with `old`'s placeholders, so that the signature holds, and constants as buffers."""
    graph, root = Graph(), torch.nn.Module()
    values = [node.meta.get("val") for node in old.graph.nodes]
    fake_mode = detect_fake_mode(values) or FakeTensorMode()
    inputs = dict(zip(user_inputs(exported, old), program.inputs, strict=True))
    nodes: dict[Any, Node] = {}

    def fake(shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
        with fake_mode:
            return torch.empty(shape, dtype=dtype)

    for placeholder in old.graph.find_nodes(op="placeholder"):
        node = graph.node_copy(placeholder)
        if value := inputs.get(placeholder):
            nodes[value] = node
            if value.dtype != node.meta["val"].dtype:
                node.meta = {"val": fake(value.shape, value.dtype)}

    def argument(item: Any) -> Any:
        if isinstance(item, Value) and item.data is None:
            return nodes[item]
        tensor = item.data if isinstance(item, Value) else item
        if not torch.is_tensor(tensor):
            return item
        if id(tensor) not in nodes:
            name = f"cm_constant_{len(nodes)}"
            root.register_buffer(name, tensor.contiguous())
            nodes[id(tensor)] = graph.get_attr(name)
            nodes[id(tensor)].meta["val"] = fake(tuple(tensor.shape), tensor.dtype)
        return nodes[id(tensor)]

    for layer in program.layers:
        target = getattr(edge_ops.edge.cm, layer.operator.name).default
        args = map_aggregate(tuple(vars(layer.arguments).values()), argument)
        node = graph.call_function(target, args)
        results = tuple(fake(*type_) for type_ in layer.operator.result_types(layer.arguments))
        node.meta.update(cm_module=layer.module, cm_probe=layer.probe)
        node.meta["val"] = results if len(results) > 1 else results[0]
        for index, value in enumerate(layer.outputs):
            nodes[value] = node
            if len(results) > 1:
                nodes[value] = graph.call_function(operator.getitem, (node, index))
                nodes[value].meta["val"] = results[index]

    output = graph.output(tuple(argument(value) for value in program.outputs))
    output.meta["val"] = tuple(node.meta["val"] for node in output.args[0])
    output.meta["cm_ports"] = program.input_ports, program.output_ports
    return GraphModule(root, graph)


def with_graph(exported: ExportedProgram, module: GraphModule) -> ExportedProgram:
    """`exported` around a graph from `write_program`, holding only the constants that it uses."""
    graph, kept = module.graph, user_inputs(exported, module)
    constants = constants_of(exported, module)
    state, specs = {}, []
    for node in graph.find_nodes(op="placeholder"):
        if node not in kept:
            graph.erase_node(node)
    for node in graph.find_nodes(op="get_attr"):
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
