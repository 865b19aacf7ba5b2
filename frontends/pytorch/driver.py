"""Walks a quantised graph once, and builds the graph that computes it in integers."""

from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.fx import GraphModule, Node, map_arg
from torch.utils._pytree import tree_leaves, tree_map_only

from cortex_m.errors import CompileError
from cortex_m.frontends.builder import Builder
from cortex_m.frontends.programs import constants_of, user_inputs
from cortex_m.frontends.pytorch.boundary import Boundary
from cortex_m.frontends.pytorch.choices import Choices
from cortex_m.frontends.pytorch.elementwise import as_function
from cortex_m.frontends.pytorch.indexing import exactly
from cortex_m.frontends.pytorch.registry import CONVERTERS
from cortex_m.frontends.values import (
    Constant,
    FloatInput,
    Mapped,
    NotConvertible,
    Stored,
    Unavailable,
)
from cortex_m.ir import Graph, InvalidGraph, Value
from cortex_m.ops import aten
from cortex_m.ops.indexing import FLAGS, LONGEST_AXIS, WHOLE_NUMBERS

# These read only their argument's shape.
_SHAPED_LIKE = ("full_like", "zeros_like", "ones_like")


def _dequantized(result: torch.Tensor, a: dict[str, Any]) -> Constant:
    step, zero_point = a.get("scale", a.get("scales")), a.get("zero_point", a.get("zero_points"))
    step = torch.as_tensor(step, dtype=torch.float64)
    zero_point = torch.as_tensor(0 if zero_point is None else zero_point).int()
    if "axis" in a:
        along_axis = (-1, *[1] * (result.dim() - 1 - a["axis"] % result.dim()))
        step, zero_point = step.reshape(along_axis), zero_point.reshape(along_axis)
    dtype = torch.int16 if a["input"].dtype == torch.int16 else torch.int8
    return Constant(
        result, a["input"].int() - zero_point, step.expand(result.shape).contiguous(), dtype
    )


def _fold(node: Node, known: dict[Node, Any]) -> Any:
    """Computes a node whose inputs are all constant, keeping track of quantised weights' scales."""
    op, name = aten.aten_operator(node), aten.name_of(node)
    assert op is not None

    def call(first: Any = None) -> Any:
        args, kwargs = map_arg((node.args, node.kwargs), lambda arg: known[arg].value)
        return op(*args, **kwargs) if first is None else op(first, *args[1:], **kwargs)

    result = call()
    if name in ("dequantize_per_tensor", "dequantize_per_channel"):
        return _dequantized(result, map_arg(aten.arguments_of(node), lambda arg: known[arg].value))
    if name in aten.MOVEMENT and (source := known[node.args[0]]).step is not None:
        if torch.is_tensor(result):
            return source.moved(call)
        moved = zip(result, call(source.integers), call(source.step), strict=True)
        return [Constant(*parts, source.dtype) for parts in moved]
    return tree_map_only(torch.Tensor, Constant, result)


def _convert_node(
    builder: Builder, boundary: Boundary, choices: Choices, node: Node, known: dict[Node, Any]
) -> Any:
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

    given = map_arg(aten.arguments_of(node), known.__getitem__)
    arguments = SimpleNamespace(**choices.arguments_of(node, given))
    for x in inputs:
        if isinstance(x, Unavailable) and x.advice:
            raise NotConvertible(x.advice)
    if name == "quantize_per_tensor":
        return boundary.quantize(node, arguments)
    if name == "dequantize_per_tensor":
        return boundary.dequantize(node, arguments)
    key = name if name in CONVERTERS or not aten.is_pointwise(node) else "pointwise"
    if key not in CONVERTERS:
        raise NotConvertible("")
    if any(isinstance(x, Unavailable) for x in inputs):
        return Unavailable(None)
    if aten.is_pointwise(node) and (mapped := as_function(node, known)) is not None:
        return mapped
    return CONVERTERS[key](builder, node, arguments)


def convert(
    exported: ExportedProgram,
    module: GraphModule,
    *,
    integer_io: bool,
    nudge_scales: bool = False,
    choices: Choices | None = None,
) -> Graph:
    """With `nudge_scales`, an add's output scale may grow a little to reach its fast kernel."""
    if exported.graph_signature.buffers_to_mutate or exported.graph_signature.user_inputs_to_mutate:
        raise CompileError(
            "the model changes a buffer or an input as it runs; pass state in as an argument "
            "and return its new value instead"
        )
    inputs = user_inputs(exported, module)
    known: dict[Node, Any] = {n: Constant(t) for n, t in constants_of(exported, module).items()}
    known.update({node: FloatInput(position) for position, node in enumerate(inputs)})
    graph = Graph([Value(aten.shape_of(node), node.meta["val"].dtype) for node in inputs])
    choices = choices or Choices()
    builder = Builder(graph, nudge_scales, choices.state_format, bool(choices.states))
    boundary = Boundary(builder, inputs, integer_io, choices)

    problems = []
    for node in module.graph.nodes:
        if node.op != "call_function":
            known.setdefault(node, Unavailable(None))
            continue
        # A layer is built when its quantize node is reached, and is blamed on the node before it.
        culprit = node.args[0] if aten.name_of(node) == "quantize_per_tensor" else node
        builder.module = aten.origin_of(culprit)["module"]
        try:
            known[node] = _convert_node(builder, boundary, choices, node, known)
        except (NotConvertible, InvalidGraph) as error:
            problems.append((culprit, str(error)))
            known[node] = Unavailable(None)

    results = tree_leaves(module.graph.output_node().args[0])
    for result in results:
        if integer_io and isinstance(x := known.get(result), Mapped):
            if not x.values.is_floating_point():
                to = FLAGS if x.values.dtype == torch.bool else WHOLE_NUMBERS
                known[result] = replace(exactly(builder, x, to, LONGEST_AXIS), is_index=True)
        if not isinstance(known.get(result), Stored | Constant) and not problems:
            problems.append((result, "the model's output is not quantised"))
    if problems:
        raise aten.unsupported(problems)
    boundary.finish([known[result] for result in results])
    return builder.finish()
