"""Readies a graph that came with its roundings, as a QDQ file does, for conversion.

Other tools leave in float what their runtime has no integer kernel for. Those tensors are
calibrated, and every scale that was given stays.
"""

import copy

import torch
from torch.fx import Graph, GraphModule, Node

from cortex_m.errors import CompileError
from cortex_m.ir import Quantization
from cortex_m.ops import aten
from cortex_m.ops.normalization import SOFTMAX_OUTPUT, WIDE_SOFTMAX_OUTPUT
from cortex_m.quantizer import roles
from cortex_m.quantizer.canonicalize import canonicalize
from cortex_m.quantizer.editing import Calls, watch
from cortex_m.quantizer.observers import RangeObserver
from cortex_m.quantizer.scale_plan import ScalePlan

_QUANTIZED = torch.ops.quantized_decomposed


def _plan_between_roundings(model: GraphModule) -> ScalePlan:
    """Of a copy in which each rounded tensor is an input, and each that gets rounded an output."""
    graph: Graph = copy.deepcopy(model).graph
    output = graph.output_node()
    for node in roles.computed_nodes(graph):
        if aten.name_of(node) == "dequantize_per_tensor":
            node.op, node.target, node.args = "placeholder", node.name, ()
        elif aten.name_of(node) == "quantize_per_tensor":
            output.args = ((*output.args[0], node.args[0]),)
            node.op, node.target, node.args = "placeholder", node.name, ()
    rebuilt = Graph(graph.owning_module)
    rebuilt.output(rebuilt.graph_copy(graph, {}))
    return ScalePlan(rebuilt, {})


def _gets_rounded(node: Node) -> bool:
    """Whether all that reads a node, or its reshapes, is a rounding."""
    return all(
        aten.name_of(user) == "quantize_per_tensor"
        or (roles.role_of(user) is roles.Role.MOVEMENT and _gets_rounded(user))
        for user in node.users
    )


def _keeps_scale(node: Node) -> bool:
    if roles.role_of(node) is not roles.Role.SAME_SCALE:
        return False
    return len(node.all_input_nodes) == 1


def _round(node: Node, to: Quantization) -> None:
    readers = [user for user in node.users if aten.name_of(user) != "quantize_per_tensor"]
    settings = to.scale, to.zero_point, *to.limits, to.dtype
    with node.graph.inserting_before(min(readers)):
        integers = node.graph.call_function(
            _QUANTIZED.quantize_per_tensor.default, (node, *settings)
        )
        real = node.graph.call_function(
            _QUANTIZED.dequantize_per_tensor.default, (integers, *settings)
        )
    integers.meta["val"] = torch.empty(aten.shape_of(node), dtype=to.dtype, device="meta")
    real.meta["val"] = node.meta["val"]
    for reader in readers:
        reader.replace_input_with(node, real)


def complete_scales(model: GraphModule, calls: Calls | None) -> None:
    """Tensors that the file left in float take 16 bits, to add little to its own errors."""
    plan = _plan_between_roundings(canonicalize(model))
    if plan.problems:
        raise aten.unsupported(plan.problems)
    stored = {node.name: fixed for node, fixed in plan.fixed.items()}
    gaps = [
        node
        for node in model.graph.nodes
        if node.name in stored
        and not aten.name_of(node).endswith("quantize_per_tensor")
        and not (_gets_rounded(node) or _keeps_scale(node))
    ]
    observers = {node: RangeObserver(torch.int16) for node in gaps if stored[node.name] is None}
    if observers and calls is None:
        module = aten.origin_of(next(iter(observers)))["module"]
        raise CompileError(
            f"the model is quantised only in part: {repr(module) if module else 'an input'} has no "
            "scale. Give calibration data for what it leaves in float"
        )
    if observers and calls is not None:
        watch(model, calls, lambda node, x: observers[node](x) if node in observers else None)
    for node in gaps:
        fixed = stored[node.name]
        fixed = WIDE_SOFTMAX_OUTPUT if fixed == SOFTMAX_OUTPUT else fixed
        _round(node, fixed or observers[node].observed().quantization(torch.int16))
    model.recompile()
