"""From a program of `cm::` operators back to a graph."""

import operator
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.fx import GraphModule, Node

from cortex_m.errors import CompileError
from cortex_m.frontends.programs import constants_of, user_inputs
from cortex_m.ir import Graph, Value, verify
from cortex_m.ops.aten import aten_operator
from cortex_m.ops.dialect import SCHEMAS, read_layer

# Keys in a node's `meta`, for what the operators' own arguments do not hold.
MODULE, PORTS = "cm_module", "cm_ports"


def read_dialect(exported: ExportedProgram, module: GraphModule) -> Graph:
    constants = constants_of(exported, module)
    known: dict[Node, Any] = {
        node: Value(tuple(node.meta["val"].shape), node.meta["val"].dtype)
        for node in user_inputs(exported, module)
    }
    graph = Graph(list(known.values()))

    def activation(node: Node) -> Value:
        if node not in known:
            data = constants[node]
            known[node] = Value(tuple(data.shape), data.dtype, data=data)
        return known[node]

    for node in module.graph.nodes:
        op = aten_operator(node)
        if node.target is operator.getitem:
            known[node] = known[node.args[0]][node.args[1]]
        elif op is not None and op.namespace == "cm":
            name = op._schema.name.removeprefix("cm::")
            schema, arguments = SCHEMAS[name], {}
            for key, given in zip(schema.names, node.args, strict=True):
                convert = activation if key in schema.activations else constants.__getitem__
                arguments[key] = torch.fx.map_arg(given, convert)
            layer = read_layer(name, arguments)
            layer.module = node.meta.get(MODULE, "")
            graph.layers.append(layer)
            known[node] = layer.outputs if len(op._schema.returns) > 1 else layer.output
        elif node.op == "output":
            graph.outputs = [activation(result) for result in node.args[0]]
            graph.input_ports, graph.output_ports = node.meta.get(PORTS, ([], []))
        elif node.op == "call_function":
            raise CompileError(f"{node.target} is not converted: run ConvertToCortexMPass first")
    return verify(graph)
