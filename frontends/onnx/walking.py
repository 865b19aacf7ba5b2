"""Runs an ONNX graph node by node, under a recorder."""

import inspect
from collections import ChainMap
from collections.abc import MutableMapping
from contextlib import suppress
from dataclasses import replace
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from onnx import AttributeProto, GraphProto, ModelProto, NodeProto, helper
from onnx.reference import ReferenceEvaluator
from torch import Tensor

from cortex_m.errors import CompileError, first_line
from cortex_m.frontends.onnx.control_flow import CONTROL_FLOW
from cortex_m.frontends.onnx.quantized import MOVE_INTEGERS, READ_INTEGERS, Integral
from cortex_m.frontends.onnx.reading import (
    STANDARD_DOMAINS,
    as_tensor,
    opset_of,
    subgraphs,
    torch_type,
)
from cortex_m.frontends.onnx.registry import converter_for
from cortex_m.frontends.recording import Recorder, is_constant
from cortex_m.frontends.values import NotConvertible

Scope = MutableMapping[str, Any]

_OUTSIDE = "cut the model before it with onnx.utils.extract_model, and finish in your own code"
_UNQUANTISED = "compile the float model, or quantise it statically in the QDQ format"
ADVICE = {
    **dict.fromkeys(("NonMaxSuppression", "NonZero", "Unique", "ZipMap"), _OUTSIDE),
    **dict.fromkeys(("DynamicQuantizeLinear", "MatMulInteger", "ConvInteger"), _UNQUANTISED),
}
# On constants, these are left to the `onnx` package's own evaluator.
FOLDED = (
    "BitShift BitwiseAnd BitwiseNot BitwiseOr BitwiseXor BlackmanWindow Compress Det EyeLike "
    "HammingWindow HannWindow Hardmax IsInf MelWeightMatrix NonZero OneHot ReverseSequence "
    "Unique"
).split()
_LARGEST_FOLDED_SIZE, _MOST_NODES = 1 << 18, 50_000


class _Unknown(Exception):
    """The result of a node that was refused, where not even its shape can be told."""


def _name_of(node: NodeProto) -> str:
    return str(node.name or next(filter(None, node.output), node.op_type))


def _reads(node: NodeProto) -> set[str]:
    names = set(node.input)
    for graph in subgraphs(node):
        names = names.union((x.name for x in graph.output), *map(_reads, graph.node))
    return names


def _needed_nodes(graph: GraphProto) -> tuple[list[NodeProto], set[str]]:
    """Those that the outputs depend on, each after those that it reads; and the names read."""
    makers = {name: i for i, node in enumerate(graph.node) for name in node.output if name}
    needs: dict[int, set[int]] = {}
    read = {x.name for x in graph.output}
    waiting = [makers[name] for name in read if name in makers]
    while waiting:
        if (i := waiting.pop()) not in needs:
            names = _reads(graph.node[i])
            needs[i] = {makers[name] for name in names if name in makers}
            waiting += needs[i]
            read |= names
    order = sorted(needs)
    if any(j >= i for i in order for j in needs[i]):  # runtimes forgive that
        order = list(TopologicalSorter({i: sorted(needs[i]) for i in order}).static_order())
    return [graph.node[i] for i in order], read


def _attribute(attribute: AttributeProto) -> Any:
    value = helper.get_attribute_value(attribute)
    if attribute.type == AttributeProto.STRINGS:
        return [item.decode() for item in value]
    if attribute.type == AttributeProto.TENSOR:
        return as_tensor(value)
    return value.decode() if attribute.type == AttributeProto.STRING else value


def _as_tuple(results: Any) -> tuple[Any, ...]:
    return results if isinstance(results, tuple) else (results,)


class Walker:
    """`problems` has the advice for each node that was refused, by its operator and name."""

    def __init__(self, model: ModelProto, path: Path, recorder: Recorder) -> None:
        self.problems: dict[tuple[str, str], str] = {}
        self._path, self._recorder, self._opset = path, recorder, opset_of(model)
        self._context = onnx.checker.C.CheckerContext()
        self._context.ir_version = onnx.IR_VERSION
        self._context.opset_imports = dict.fromkeys(STANDARD_DOMAINS, self._opset)
        self._nodes_run = 0

    def _inconsistent(self, place: str, error: Exception) -> CompileError:
        return CompileError(f"{self._path} is inconsistent at {place}: {first_line(error)}")

    def run(self, graph: GraphProto, scope: Scope) -> list[Any]:
        """The graph's outputs. `scope` has its inputs, and gets all that it computes."""
        place = "its graph"
        try:
            nodes, read = _needed_nodes(graph)
            own = {x.name for x in graph.input}
            for tensor in graph.initializer:
                place = f"the tensor {tensor.name!r}"
                if tensor.name in read and not (tensor.name in own and tensor.name in scope):
                    scope[tensor.name] = as_tensor(tensor)
            for node in nodes:
                place = f"the {node.op_type} node {_name_of(node)!r}"
                self._visit(node, scope, read)
            place = "its outputs"
            return [self._value(x.name, scope) for x in graph.output]
        except CompileError:
            raise
        except Exception as error:  # whatever torch or a converter makes of nonsense
            raise self._inconsistent(place, error) from error

    @staticmethod
    def _value(name: str, scope: Scope) -> Any:
        if name not in scope:
            raise ValueError(f"nothing computes {name!r}")
        return scope[name]

    def _count_node(self) -> None:
        self._nodes_run += 1
        if self._nodes_run > _MOST_NODES:
            raise CompileError(f"{self._path} runs more than {_MOST_NODES:,} nodes")

    def _visit(self, node: NodeProto, scope: Scope, read: set[str]) -> None:
        self._count_node()
        inputs = [self._value(name, scope) if name else None for name in node.input]
        wanted = max(i for i, name in enumerate(node.output) if name and name in read) + 1
        self._recorder.origin = {
            "operator": node.op_type,
            "module": _name_of(node),
            "part": "node",
            "source": "",
        }
        try:
            results = self._converted(node, inputs, scope, wanted)
            if len(results) < wanted:
                raise NotConvertible(f"its output {node.output[wanted - 1]!r} is not supported")
        except NotConvertible as refusal:
            domain = "" if node.domain in STANDARD_DOMAINS else f"{node.domain}."
            self.problems[f"{domain}{node.op_type}", _name_of(node)] = str(refusal)
            results = self._stand_ins(node, inputs)
        scope.update(zip(node.output, results, strict=False))

    def _converted(
        self, node: NodeProto, inputs: list[Any], scope: Scope, wanted: int
    ) -> tuple[Any, ...]:
        kind = node.op_type
        convert = converter_for(kind, self._opset)
        is_known = convert or kind in (*FOLDED, *CONTROL_FLOW)
        if node.domain not in STANDARD_DOMAINS or not is_known:
            raise NotConvertible(ADVICE.get(kind, _UNQUANTISED if "QLinear" in str(kind) else ""))
        if kind not in CONTROL_FLOW and onnx.defs.has(kind, self._opset):
            onnx.checker.check_node(node, self._context)
        is_blind = any(isinstance(x, _Unknown) for x in inputs)
        if kind in FOLDED and not convert:
            if is_blind or not all(isinstance(x, Tensor | None) and is_constant(x) for x in inputs):
                raise NotConvertible(ADVICE.get(kind, "its inputs must be constant"))
            return self._folded(node, inputs)
        if is_blind:
            return (_Unknown(),) * len(node.output)
        attributes = {x.name: _attribute(x) for x in node.attribute}
        if convert is None:
            return self._control_flow(node, inputs, attributes, scope)
        if inspect.isfunction(convert) and "output_count" in inspect.signature(convert).parameters:
            attributes["output_count"] = len(node.output) if kind == "Split" else wanted
        if kind in READ_INTEGERS or not any(isinstance(x, Integral) for x in inputs):
            return _as_tuple(convert(*inputs, **attributes))
        return self._of_integers(kind, convert, inputs, attributes)

    def _control_flow(
        self, node: NodeProto, inputs: list[Any], attributes: dict[str, Any], scope: Scope
    ) -> tuple[Any, ...]:
        def run_body(graph: GraphProto, *given: Any) -> list[Any]:
            self._count_node()
            own = dict(zip((x.name for x in graph.input), given, strict=True))
            results = self.run(graph, ChainMap(own, scope))
            if any(isinstance(x, _Unknown) for x in results):
                raise _Unknown
            return results

        try:
            return tuple(CONTROL_FLOW[node.op_type](run_body, *inputs, **attributes))
        except _Unknown as unknown:
            return (unknown,) * len(node.output)

    @staticmethod
    def _of_integers(
        kind: str, convert: Any, inputs: list[Any], attributes: dict[str, Any]
    ) -> tuple[Any, ...]:
        first, *others = inputs
        if not any(isinstance(x, Integral) for x in others):
            if kind in MOVE_INTEGERS:
                moved = _as_tuple(convert(first.real, *others, **attributes))
                return tuple(replace(first, real=x) for x in moved)
            if kind == "Cast":
                return (convert(first.read_as(1.0, 0), **attributes),)
        raise NotConvertible("8-bit and 16-bit integers can only be moved, cast and dequantised")

    def _folded(self, node: NodeProto, inputs: list[Any]) -> tuple[Any, ...]:
        given = {name: x.numpy() for name, x in zip(node.input, inputs, strict=True) if name}
        sizes = [abs(int(x.item())) for x in given.values() if x.size == 1 and x.dtype.kind == "i"]
        if max(sizes, default=0) > _LARGEST_FOLDED_SIZE:
            raise ValueError(f"a size of {max(sizes)} is too large")
        results = ReferenceEvaluator(node, opsets={"": self._opset}).run(None, given)
        return tuple(as_tensor(onnx.numpy_helper.from_array(np.asarray(x))) for x in results)

    def _stand_ins(self, node: NodeProto, inputs: list[Any]) -> tuple[Any, ...]:
        """Results of the right shapes, if ONNX can tell them: the nodes after it are then tried."""
        results: dict[str, Any] = {name: _Unknown() for name in node.output}
        given = {name: x for name, x in zip(node.input, inputs, strict=True) if name}
        if subgraphs(node) or not all(isinstance(x, Tensor) for x in given.values()):
            return tuple(results[name] for name in node.output)
        with suppress(Exception):
            onnx.checker.check_node(node, self._context)
            protos = {
                name: onnx.numpy_helper.from_array(
                    (x if is_constant(x) else torch.zeros(x.shape, dtype=x.dtype)).numpy(), name
                )
                for name, x in given.items()
            }
            types = {
                k: helper.make_tensor_type_proto(x.data_type, x.dims) for k, x in protos.items()
            }
            data = {name: x for name, x in protos.items() if is_constant(given[name])}
            schema = onnx.defs.get_schema(node.op_type, self._opset)
            for name, found in onnx.shape_inference.infer_node_outputs(
                schema, node, types, data
            ).items():
                shape = [size.dim_value for size in found.tensor_type.shape.dim]
                if shape and all(shape):
                    results[name] = self._recorder.stand_in(
                        shape, torch_type(found.tensor_type.elem_type)
                    )
        return tuple(results[name] for name in node.output)
