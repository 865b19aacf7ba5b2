"""Walks a quantised graph once, and builds the program that computes it in integers."""

from types import SimpleNamespace
from typing import Any

import torch
from executorch.exir import ExportedProgram
from torch.fx import GraphModule, Node, map_arg
from torch.utils._pytree import tree_leaves, tree_map_only

from cortex_m.errors import CompileError
from cortex_m.ops import aten
from cortex_m.ops.program import Program, Value
from cortex_m.passes.conversion import (  # noqa: F401 - each registers its converters
    convolution,
    elementwise,
    movement,
    normalization,
    pooling,
    sequence,
)
from cortex_m.passes.conversion.boundary import Boundary
from cortex_m.passes.conversion.builder import Builder
from cortex_m.passes.conversion.registry import CONVERTERS
from cortex_m.passes.conversion.values import (
    Constant,
    FloatInput,
    NotConvertible,
    Stored,
    Unavailable,
)
from cortex_m.passes.graphs import constants_of, user_inputs

# These read only their argument's shape.
_SHAPED_LIKE = ("full_like", "zeros_like", "ones_like")


def _fold(node: Node, known: dict[Node, Any]) -> Any:
    """Computes a node whose inputs are all constant, keeping track of quantised weights' scales."""
    op, name = aten.aten_operator(node), aten.name_of(node)
    assert op is not None

    def call(first: Any = None) -> Any:
        args, kwargs = map_arg((node.args, node.kwargs), lambda arg: known[arg].value)
        return op(*args, **kwargs) if first is None else op(first, *args[1:], **kwargs)

    result = call()
    if name in ("dequantize_per_tensor", "dequantize_per_channel"):
        a = map_arg(aten.arguments_of(node), lambda arg: known[arg].value)
        step = torch.as_tensor(a.get("scale", a.get("scales")), dtype=torch.float64)
        if "axis" in a:
            step = step.reshape(-1, *[1] * (result.dim() - 1 - a["axis"] % result.dim()))
        return Constant(result, step.expand(result.shape).contiguous())
    if name in aten.MOVEMENT and (step := known[node.args[0]].step) is not None:
        if torch.is_tensor(result):
            return Constant(result, call(step))
        return [Constant(*pair) for pair in zip(result, call(step), strict=True)]
    return tree_map_only(torch.Tensor, Constant, result)


def _convert_node(builder: Builder, boundary: Boundary, node: Node, known: dict[Node, Any]) -> Any:
    name = aten.name_of(node)
    inputs = [known[arg] for arg in node.all_input_nodes]
    if name == "getitem":
        return inputs[0] if isinstance(inputs[0], Unavailable) else inputs[0][node.args[1]]
    if name.startswith("_assert"):
        return None
    if aten.aten_operator(node) is None:
        raise NotConvertible("control flow must not depend on the data")
    if all(isinstance(x, Constant) for x in inputs):
        return _fold(node, known)
    if name in _SHAPED_LIKE:
        shaped = Constant(torch.zeros(aten.shape_of(node), dtype=node.meta["val"].dtype))
        return _fold(node, {**known, node.args[0]: shaped})

    arguments = SimpleNamespace(**map_arg(aten.arguments_of(node), known.__getitem__))
    for x in inputs:
        if isinstance(x, Unavailable) and x.advice:
            raise NotConvertible(x.advice)
    if name == "quantize_per_tensor":
        return boundary.quantize(node, arguments)
    if name == "dequantize_per_tensor":
        return boundary.dequantize(arguments)
    key = name if name in CONVERTERS or not aten.is_pointwise(node) else "pointwise"
    if key not in CONVERTERS:
        raise NotConvertible("")
    if any(isinstance(x, Unavailable) for x in inputs):
        return Unavailable(None)
    if aten.is_pointwise(node) and (mapped := elementwise.as_function(node, known)) is not None:
        return mapped
    return CONVERTERS[key].convert(builder, node, arguments)


def convert(
    exported: ExportedProgram, module: GraphModule, isa: str, integer_io: bool, nudge_scales: bool
) -> Program:
    if exported.graph_signature.buffers_to_mutate or exported.graph_signature.user_inputs_to_mutate:
        raise CompileError(
            "the model changes a buffer or an input as it runs; pass state in as an argument "
            "and return its new value instead"
        )
    inputs = user_inputs(exported, module)
    known: dict[Node, Any] = {n: Constant(t) for n, t in constants_of(exported, module).items()}
    known.update({node: FloatInput(position) for position, node in enumerate(inputs)})
    program = Program([Value(aten.shape_of(node), node.meta["val"].dtype) for node in inputs])
    builder = Builder(isa, program, nudge_scales)
    boundary = Boundary(builder, inputs, integer_io)

    problems = []
    for node in module.graph.nodes:
        if node.op != "call_function":
            known.setdefault(node, Unavailable(None))
            continue
        # A layer is built when its quantize node is reached, and is blamed on the node before it.
        culprit = node.args[0] if aten.name_of(node) == "quantize_per_tensor" else node
        builder.module = aten.origin_of(culprit)["module"]
        try:
            known[node] = _convert_node(builder, boundary, node, known)
        except NotConvertible as error:
            problems.append((culprit, str(error)))
            known[node] = Unavailable(None)

    results = tree_leaves(module.graph.output_node().args[0])
    for result in results:
        if not isinstance(known.get(result), Stored | Constant) and not problems:
            problems.append((result, "the model's output is not quantised"))
    if problems:
        raise aten.unsupported(problems)
    boundary.finish([known[result] for result in results])
    program.remove_unused_layers()
    return program
