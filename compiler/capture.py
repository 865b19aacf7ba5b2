"""From an ExportedProgram to a graph of our own: flat, functional, and with static shapes."""

import copy
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from math import prod
from typing import Any

import torch
from torch import nn
from torch._guards import detect_fake_mode
from torch.export import ExportedProgram
from torch.fx import GraphModule, Node
from torch.fx.graph import CodeGen
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from cortex_m.compiler.exporting import CALL_EVAL, Exported, is_converted, leave_training
from cortex_m.errors import CompileError
from cortex_m.ops import aten
from cortex_m.quantizer import states
from cortex_m.quantizer.editing import evaluate
from cortex_m.quantizer.mutation import mutates, settle_hidden_writes
from cortex_m.quantizer.positions import NO_FIXED_SHAPE, has_items, remove_items
from cortex_m.quantizer.states import FloatState
from cortex_m.quantizer.whole_numbers import keep_as_float, take_as_float

MOST_OPERATORS = 20_000


class _WithoutHistory(TorchFunctionMode):
    """A tensor that was computed from parameters, such as a cached weight, refuses a deep copy."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.Tensor.__deepcopy__ and not args[0].is_leaf:
            return args[0].detach().clone()
        return func(*args, **(kwargs or {}))


def _check_inputs(module: GraphModule) -> None:
    for node in module.graph.find_nodes(op="placeholder"):
        if not all(isinstance(size, int) for size in getattr(node.meta.get("val"), "shape", ())):
            raise CompileError(
                f"input {node.name!r} has the dynamic shape {list(aten.shape_of(node))}; export "
                "the model without dynamic_shapes"
            )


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
                raise aten.unsupported([(node, NO_FIXED_SHAPE)])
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


def _ignoring_new_symbols(exported: ExportedProgram) -> AbstractContextManager[None]:
    """After a write torch makes each view again, and with it a symbol for where the view starts."""
    mode = detect_fake_mode([node.meta.get("val") for node in exported.graph.nodes])
    symbols = mode and mode.shape_env
    return symbols.ignore_fresh_unbacked_symbols() if symbols else nullcontext()


def _functionalized(exported: ExportedProgram) -> GraphModule:
    with _WithoutHistory():
        exported = copy.deepcopy(exported)
    settle_hidden_writes(exported.graph_module)
    exported.graph_module.recompile()
    try:
        with _ignoring_new_symbols(exported):
            functional = exported.run_decompositions({})
    except RuntimeError as error:
        if "mutated" not in str(error):
            raise
        raise CompileError(
            "the model changes a tensor of its own that is not a buffer, which its exported form "
            "cannot keep; compile the module itself, or make that tensor a buffer"
        ) from error
    module = functional.module(check_guards=False)
    for node in _final_copies(module):
        node.replace_all_uses_with(node.args[1])
    return module


def _final_copies(module: GraphModule) -> list[Node]:
    """A functional graph ends by copying to each buffer and input that the model changes."""
    return module.graph.find_nodes(op="call_function", target=torch.ops.aten.copy_.default)


def _make_buffers_states(module: GraphModule, names: Mapping[str, str]) -> None:
    for node in _final_copies(module):
        changed, new = node.args[:2]
        module.graph.erase_node(node)
        if changed.op == "get_attr":  # no caller sees a change to an input
            state = FloatState(names.get(changed.target, changed.target), evaluate(changed).clone())
            changed.replace_all_uses_with(states.add_state(module, state, new))
    states.drop_dead_states(module)
    for kept in states.states_of(module):
        if not (dtype := kept.state.initial.dtype).is_floating_point and not dtype.is_complex:
            keep_as_float(module, kept)
        elif dtype != torch.float32:
            raise CompileError(f"the model's state {kept.state.name!r} is {dtype}; use float32")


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
        elif not (node.meta["val"].is_floating_point() or node.meta["val"].is_complex()):
            take_as_float(node)
        elif node.meta["val"].dtype != torch.float32:
            raise CompileError(
                f"input {node.name!r} is {node.meta['val'].dtype}; inputs must be float32, "
                "integers or booleans"
            )
    graph.set_codegen(CodeGen())
    return GraphModule(module, graph)


def capture(exported: Exported) -> tuple[GraphModule, GraphModule]:
    """A graph to work on, and one that stays as the user wrote it, to judge the result by.

    Both take and return flat tuples of tensors. In the first, changing buffers are states.
    """
    module = exported.program.module(check_guards=False)
    with _WithoutHistory():
        module = copy.deepcopy(module)
    if is_converted(module):
        leave_training(module)
    _check_inputs(module)
    if not (reads_numbers := has_items(module)):
        _check(module)
    original = _flattened(copy.deepcopy(module))
    # A `no_grad` or `autocast` block is exported as a graph within the graph.
    has_blocks = any(aten.name_of(node).startswith("wrap_with_") for node in module.graph.nodes)
    if not (has_blocks or reads_numbers or mutates(module)):
        return _flattened(module), original
    module = _functionalized(exported.program)
    if reads_numbers:
        remove_items(module)
    _check(module)
    _make_buffers_states(module := _flattened(module), exported.state_names)
    return module, original
