"""Writes a schedule as an ExecuTorch program of one call of the delegate."""

import operator

import torch
from executorch.exir import ExportedProgram
from executorch.exir.delegate import executorch_call_delegate
from executorch.exir.lowered_backend_module import LoweredBackendModule
from torch.fx import GraphModule

from cortex_m.codegen.blob import write_blob
from cortex_m.frontends.dialect import PORTS
from cortex_m.frontends.programs import user_inputs
from cortex_m.ir import Port, TensorType
from cortex_m.ops.host_runtime import BACKEND_ID
from cortex_m.passes.graphs import copy_placeholders, faker_for
from cortex_m.passes.reference_program import reference_program
from cortex_m.schedule.statements import Schedule

_LOWERED = "lowered_module_0"


def is_delegated(module: GraphModule) -> bool:
    """Whether it only calls our delegate."""
    calls = [node for node in module.graph.nodes if node.op == "call_function"]
    calls = [node for node in calls if node.target is not operator.getitem]
    return bool(calls) and all(
        node.target is executorch_call_delegate
        and getattr(module, node.args[0].target).backend_id == BACKEND_ID
        for node in calls
    )


def _as_in_pytorch(port: Port) -> TensorType:
    return TensorType(port.shape, torch.int64 if port.is_index else torch.float32)


def write_delegate_call(
    schedule: Schedule, integer_io: bool, exported: ExportedProgram, old: GraphModule
) -> GraphModule:
    """A graph with `old`'s placeholders. Given floats, the delegate itself converts them."""
    ours, graph, fake = schedule.graph, torch.fx.Graph(), faker_for(old)
    inputs = user_inputs(exported, old)
    if integer_io:
        input_types = [value.type for value in ours.inputs]
        output_types = [value.type for value in ours.outputs]
    else:
        input_types = [_as_in_pytorch(port) for port in ours.input_ports]
        output_types = [_as_in_pytorch(port) for port in ours.output_ports]
    # Each region is one more result, so that ExecuTorch plans it.
    regions = [TensorType((size,), torch.uint8) for size in schedule.regions.values()]
    result_types = [*output_types, *regions]

    root = torch.nn.Module()
    reference = reference_program(ours, integer_io, input_types, result_types)
    root.add_module(_LOWERED, LoweredBackendModule(reference, BACKEND_ID, write_blob(schedule), []))

    arguments = copy_placeholders(old, graph, dict(zip(inputs, input_types, strict=True)))
    call = graph.call_function(executorch_call_delegate, (graph.get_attr(_LOWERED), *arguments))
    call.meta["val"] = [fake(*type_) for type_ in result_types]
    results = [graph.call_function(operator.getitem, (call, i)) for i in range(len(output_types))]
    for node, value in zip(results, call.meta["val"], strict=False):
        node.meta["val"] = value
    output = graph.output(tuple(results))
    output.meta["val"] = tuple(node.meta["val"] for node in results)
    output.meta[PORTS] = (ours.input_ports, ours.output_ports) if integer_io else ([], [])
    return GraphModule(root, graph)
