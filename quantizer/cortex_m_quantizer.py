"""The PT2E quantizer."""

import math
import traceback
import warnings
from collections import defaultdict
from collections.abc import Collection, Iterable

import torch
from torch.fx import GraphModule, Node
from torchao.quantization.pt2e.quantizer import (
    QuantizationAnnotation,
    Quantizer,
    SharedQuantizationSpec,
)
from torchao.quantization.pt2e.quantizer.quantizer import Q_ANNOTATION_KEY

from cortex_m.errors import CompileError, UnsupportedWarning
from cortex_m.ir import Quantization
from cortex_m.ops import aten
from cortex_m.ops.normalization import SOFTMAX_OUTPUT, WIDE_SOFTMAX_OUTPUT
from cortex_m.quantizer import roles, specs
from cortex_m.quantizer.canonicalize import canonicalize
from cortex_m.quantizer.editing import activations_of
from cortex_m.quantizer.observers import RangeObserver
from cortex_m.quantizer.roles import Role
from cortex_m.quantizer.scale_plan import ScalePlan
from cortex_m.quantizer.torchao_patches import Lease, lease_until_converted

WEIGHT_SCHEMES = ("per-tensor", "per-channel")
WIDTHS = {"int8": torch.int8, "int16": torch.int16}


def _width(activations: str) -> torch.dtype:
    if activations not in WIDTHS:
        raise CompileError(f"unknown activations {activations!r}; choose from {', '.join(WIDTHS)}")
    return WIDTHS[activations]


def _is_per_channel(weights: str) -> bool:
    if weights not in WEIGHT_SCHEMES:
        raise CompileError(f"unknown weights {weights!r}; choose from {', '.join(WEIGHT_SCHEMES)}")
    return weights == "per-channel"


def _called_for_training() -> bool:
    """PT2E does not tell a quantizer, and plain observers would train with no rounding at all."""
    return any(
        frame.f_code.co_name == "prepare_qat_pt2e" for frame, _ in traceback.walk_stack(None)
    )


def enclosing(modules: Iterable[str], node: Node) -> list[str]:
    """Those of these module paths that hold `node`, the outermost first. All are within "".

    The name of an ONNX node is such a path, with slashes.
    """
    path = aten.origin_of(node)["module"] + "."
    holds = (name for name in modules if not name or path.startswith((name + ".", name + "/")))
    return sorted(holds, key=len)


def check_modules(model: GraphModule, modules: Collection[str], setting: str) -> None:
    run = {name for node in roles.computed_nodes(model.graph) for name in enclosing(modules, node)}
    if unknown := sorted(set(modules) - run - {""}):
        raise CompileError(
            f"{setting} are set for {unknown[0]!r}, but no such module is run. One that folds into "
            "a layer, as batch normalisation does, goes by that layer's name"
        )


def _annotation(node: Node) -> QuantizationAnnotation:
    return node.meta.setdefault(Q_ANNOTATION_KEY, QuantizationAnnotation(_annotated=True))


def _require_float32(inputs: list[Node]) -> None:
    for node in inputs:
        value = node.meta.get("val")
        if node.users and not (torch.is_tensor(value) and value.dtype == torch.float32):
            kind = getattr(value, "dtype", type(value).__name__)
            raise CompileError(f"input {node.name!r} is {kind}; inputs must be float32 tensors")


def _warn_of_float(problems: list[tuple[Node, str]]) -> None:
    for node, advice in problems:
        # Whatever refuses the node later sees only what it was decomposed into.
        origin = {**aten.origin_of(node), "advice": advice}
        node.meta["custom"] = {**node.meta.get("custom", {}), aten.ORIGIN: origin}
    if problems:
        warnings.warn(
            f"{aten.unsupported(problems)}\nThis stays in float. CortexMPartitioner leaves it to "
            "ExecuTorch's other kernels; `compile` and ConvertToCortexMPass refuse it.",
            UnsupportedWarning,
            stacklevel=4,
        )


class CortexMQuantizer(Quantizer):
    """Symmetric int8 weights, and activations in asymmetric int8 or symmetric int16.

    It serves `prepare_pt2e` and `prepare_qat_pt2e` alike; `is_qat` overrides which it assumes.
    Biases stay float until conversion, which knows how large each may be. With `robust_ranges`
    off, an int8 range is the observed minimum to maximum. Operators that cannot run in integers
    stay in float, with an UnsupportedWarning.
    """

    def __init__(
        self,
        weights: str = "per-tensor",
        *,
        is_qat: bool | None = None,
        robust_ranges: bool = True,
        activations: str = "int8",
    ) -> None:
        super().__init__()
        self._per_channel = {"": _is_per_channel(weights)}
        self._widths = {"": _width(activations)}
        self._is_qat = is_qat
        self._robust_ranges = robust_ranges
        self._fixed_inputs: dict[int, Quantization] = {}
        self._patches = Lease("prepare_pt2e")

    def set_module_weights(self, module: str, weights: str) -> "CortexMQuantizer":
        """Sets the scheme for the module at this path, and those inside it."""
        self._per_channel[module] = _is_per_channel(weights)
        return self

    def set_module_activations(self, module: str, activations: str) -> "CortexMQuantizer":
        """Sets the width of what the module at this path, and those inside it, compute."""
        self._widths[module] = _width(activations)
        return self

    def set_input(self, position: int, scale: float, zero_point: int) -> "CortexMQuantizer":
        """Fixes an input's quantisation, instead of calibrating it."""
        if not (math.isfinite(scale) and scale > 0 and zero_point in range(-128, 128)):
            raise CompileError(
                f"input {position} needs a scale above 0 and a whole zero point from -128 to 127, "
                f"not {scale} and {zero_point}"
            )
        self._fixed_inputs[position] = Quantization(float(scale), int(zero_point))
        return self

    def is_per_channel(self, node: Node) -> bool:
        return self._per_channel[enclosing(self._per_channel, node)[-1]]

    def _width_of(self, nodes: Iterable[Node]) -> torch.dtype:
        """The innermost module's that holds one of these nodes. Among equals, the wider."""
        modules = {name for node in nodes for name in enclosing(self._widths, node)}
        return self._widths[max(modules, key=lambda name: (len(name), self._widths[name].itemsize))]

    def transform_for_annotation(self, model: GraphModule) -> GraphModule:
        return canonicalize(model)

    def check(self, model: GraphModule) -> ScalePlan:
        """Raises one CompileError for all that a canonical graph has and cannot run in integers."""
        plan = ScalePlan(model.graph, self._fixed_inputs)
        if plan.problems:
            raise aten.unsupported(plan.problems)
        self._check_settings(model)
        _require_float32(model.graph.find_nodes(op="placeholder"))
        return plan

    def _check_settings(self, model: GraphModule) -> None:
        check_modules(model, self._per_channel, "weights")
        check_modules(model, self._widths, "activations")
        inputs = len(model.graph.find_nodes(op="placeholder"))
        if unknown_inputs := sorted(set(self._fixed_inputs) - set(range(inputs))):
            raise CompileError(f"cannot fix input {unknown_inputs[0]}: the model has {inputs}")

    def annotate(self, model: GraphModule) -> GraphModule:
        is_qat = _called_for_training() if self._is_qat is None else self._is_qat
        # Training's observers cannot compare their ranges, and it learns to live with one scale.
        plan = ScalePlan(model.graph, self._fixed_inputs, share_always=is_qat)
        self._check_settings(model)
        _warn_of_float(plan.problems)
        lease_until_converted(model)

        def weight_edges(node: Node, weights: tuple, axis: int) -> dict[Node, object]:
            channel_axis = axis if self.is_per_channel(node) else None
            return {weight: specs.weight_spec(is_qat, channel_axis) for weight in weights}

        calls: list[int] = []
        families: dict[Node, list[RangeObserver]] = defaultdict(list)

        def observed(dtype: torch.dtype, family: list[RangeObserver]) -> object:
            if is_qat:
                return specs.trained_spec(dtype)
            return specs.observed_spec(dtype, self._robust_ranges, calls, family)

        inputs = model.graph.find_nodes(op="placeholder")
        makers: dict[Node | None, list[Node]] = defaultdict(list)
        for node in plan.fixed:
            makers[plan.leader(node)] += plan.makers(node)
        for node, fixed in plan.fixed.items():
            if (leader := plan.leader(node)) is not node:
                _annotation(node).output_qspec = SharedQuantizationSpec(leader)
                continue
            dtype = self._width_of(makers[node])
            if (fixed, dtype) == (SOFTMAX_OUTPUT, torch.int16) and node not in inputs:
                fixed = WIDE_SOFTMAX_OUTPUT
            _annotation(node).output_qspec = (
                specs.fixed_spec(fixed) if fixed else observed(dtype, families[plan.family(node)])
            )

        for node in roles.computed_nodes(model.graph):
            if node in plan.in_float:
                continue
            role, inputs = roles.role_of(node), activations_of(node)
            edges: dict[Node, object] = {}
            if role is Role.RECURRENT:
                inputs = inputs[:1]
            is_narrow = not plan.is_state(node) and self._width_of([node]) == torch.int8
            if role is not Role.MOVEMENT and is_narrow:
                edges.update({x: observed(torch.int8, []) for x in inputs if plan.is_state(x)})
            if role is Role.WEIGHTED:
                # Training's fusion expects the input first and the weight second.
                if not edges:
                    edges[inputs[0]] = SharedQuantizationSpec(plan.leader(inputs[0]))
                axis = int(aten.name_of(node) in roles.TRANSPOSED_CONVOLUTIONS)
                edges.update(weight_edges(node, node.args[1:2], axis))
            elif role is Role.RECURRENT:
                edges.update(weight_edges(node, node.args[-5:-3], 0))
            if edges:
                _annotation(node).input_qspec_map = edges
        return model

    def validate(self, model: GraphModule) -> None:
        _require_float32(list(filter(roles.is_float, model.graph.find_nodes(op="placeholder"))))
