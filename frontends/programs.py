"""The inputs and constants of an ExportedProgram."""

import operator

import torch
from torch import Tensor
from torch.export import ExportedProgram
from torch.fx import GraphModule, Node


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
