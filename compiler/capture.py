"""From an ExportedProgram to a graph of our own: flat, functional, and with static shapes."""

import copy
from math import prod

import torch
from torch import nn
from torch.export import ExportedProgram
from torch.fx import GraphModule
from torch.fx.graph import CodeGen
from torch.utils._pytree import tree_leaves

from cortex_m.compiler.exporting import CALL_EVAL, is_converted, leave_training
from cortex_m.compiler.samples import Inputs
from cortex_m.errors import CompileError
from cortex_m.ops import aten
from cortex_m.quantizer.mutation import expose_aliases, mutates

MOST_OPERATORS = 20_000


def _check(module: GraphModule) -> None:
    if len(module.graph.nodes) > MOST_OPERATORS:
        raise CompileError(f"the model has more than {MOST_OPERATORS:,} operators and constants")
    for node in module.graph.nodes:
        a = aten.arguments_of(node) if aten.aten_operator(node) else {}
        drops = a.get("train") and (a.get("p") or a.get("dropout"))
        if drops or (a.get("training") and a.get("running_mean") is not None):
            hint = ", and give F.dropout training=self.training" if drops else ""
            raise CompileError(f"{CALL_EVAL}, before exporting it{hint}")
        if a.get("training"):
            raise aten.unsupported([(node, "batch normalisation needs track_running_stats=True")])
        for value in filter(torch.is_tensor, tree_leaves(node.meta.get("val"))):
            if not all(isinstance(size, int) for size in value.shape):
                if node.op != "placeholder":
                    raise aten.unsupported([(node, "the shape of its result depends on the data")])
                raise CompileError(
                    f"input {node.name!r} has the dynamic shape {list(value.shape)}; export the "
                    "model without dynamic_shapes"
                )
            if prod(value.shape) > aten.MOST_ELEMENTS or (
                node.op == "placeholder" and not value.numel()
            ):
                raise CompileError(
                    f"tensor {node.name!r} has shape {list(value.shape)}; the limit is from 1 to "
                    f"{aten.MOST_ELEMENTS:,} elements"
                )
    for name, tensor in [*module.named_parameters(), *module.named_buffers()]:
        is_mask = not isinstance(tensor, nn.Parameter) and "running_" not in name
        if tensor.isnan().any() or (tensor.isinf().any() and not is_mask):
            raise CompileError(f"the model's {name} holds NaN or infinity")


def _functionalized(exported: ExportedProgram) -> GraphModule:
    exported = copy.deepcopy(exported)
    expose_aliases(exported.graph_module)
    exported.graph_module.recompile()
    remedy = "as it runs; pass that state in as an argument, and return its new value"
    try:
        functional = exported.run_decompositions({})
    except RuntimeError as error:
        if "mutated" not in str(error):
            raise
        raise CompileError(f"the model changes a tensor of its own {remedy}") from error
    if changed := functional.graph_signature.buffers_to_mutate.values():
        raise CompileError(f"the model changes {', '.join(changed)} {remedy}")
    module = functional.module(check_guards=False)
    for node in module.graph.find_nodes(op="call_function", target=torch.ops.aten.copy_.default):
        node.replace_all_uses_with(node.args[1])  # writes an input back; no caller sees that
        module.graph.erase_node(node)
    return module


def _flattened(module: GraphModule) -> GraphModule:
    graph = module.graph
    output = graph.output_node()
    output.args = (tuple(x for x in tree_leaves(output.args[0]) if isinstance(x, torch.fx.Node)),)
    if not output.args[0]:
        raise CompileError("the model returns no tensor")
    for position, result in enumerate(output.args[0]):
        if 0 in (shape := list(aten.shape_of(result))):
            raise CompileError(f"output {position} is empty, with shape {shape}; do not return it")
    for node in graph.find_nodes(op="placeholder"):
        if not torch.is_tensor(node.meta.get("val")) and not node.users:
            graph.erase_node(node)  # a flag or number, which export has already fixed
        elif node.meta["val"].dtype != torch.float32:
            raise CompileError(
                f"input {node.name!r} is {node.meta['val'].dtype}; inputs must be float32"
            )
    graph.set_codegen(CodeGen())
    return GraphModule(module, graph)


def capture(exported: ExportedProgram) -> tuple[GraphModule, GraphModule]:
    """A graph to work on, and one that stays as the user wrote it, to judge the result by.

    Both take and return flat tuples of tensors.
    """
    module = copy.deepcopy(exported.module(check_guards=False))
    if is_converted(module):
        leave_training(module)
    _check(module)
    original = _flattened(copy.deepcopy(module))
    # A `no_grad` or `autocast` block is exported as a graph within the graph.
    has_blocks = any(aten.name_of(node).startswith("wrap_with_") for node in module.graph.nodes)
    if has_blocks or mutates(module):
        _check(module := _functionalized(exported))
    return _flattened(module), original


def inputs_of(graph: GraphModule) -> Inputs:
    return {node.target: aten.shape_of(node) for node in graph.graph.find_nodes(op="placeholder")}
