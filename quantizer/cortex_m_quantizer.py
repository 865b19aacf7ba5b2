"""The PT2E quantizer."""

import math
import traceback
import warnings

import torch
from torch.fx import GraphModule, Node
from torchao.quantization.pt2e.quantizer import (
    QuantizationAnnotation,
    Quantizer,
    SharedQuantizationSpec,
)
from torchao.quantization.pt2e.quantizer.quantizer import Q_ANNOTATION_KEY

from cortex_m.errors import CompileError, UnsupportedWarning
from cortex_m.ops import aten
from cortex_m.ops.arithmetic import Quantization
from cortex_m.quantizer import roles, specs
from cortex_m.quantizer.canonicalize import canonicalize
from cortex_m.quantizer.editing import activations_of
from cortex_m.quantizer.roles import Role
from cortex_m.quantizer.scale_plan import ScalePlan
from cortex_m.quantizer.torchao_patches import Lease, lease_until_converted

WEIGHT_SCHEMES = ("per-tensor", "per-channel")


def _is_per_channel(weights: str) -> bool:
    if weights not in WEIGHT_SCHEMES:
        raise CompileError(f"unknown weights {weights!r}; choose from {', '.join(WEIGHT_SCHEMES)}")
    return weights == "per-channel"


def _called_for_training() -> bool:
    """PT2E does not tell a quantizer, and plain observers would train with no rounding at all."""
    return any(
        frame.f_code.co_name == "prepare_qat_pt2e" for frame, _ in traceback.walk_stack(None)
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
    """Asymmetric int8 activations and symmetric int8 weights, for all that can run in integers.

    It serves `prepare_pt2e` and `prepare_qat_pt2e` alike; `is_qat` overrides which it assumes.
    Biases stay float until conversion, which knows how large each may be. With `robust_ranges`
    off, a range is the observed minimum to maximum. Other operators stay in float, with an
    UnsupportedWarning.
    """

    def __init__(
        self, weights: str = "per-tensor", *, is_qat: bool | None = None, robust_ranges: bool = True
    ) -> None:
        super().__init__()
        self._per_channel = {"": _is_per_channel(weights)}
        self._is_qat = is_qat
        self._robust_ranges = robust_ranges
        self._fixed_inputs: dict[int, Quantization] = {}
        self._patches = Lease("prepare_pt2e")

    def set_module_weights(self, module: str, weights: str) -> "CortexMQuantizer":
        """Sets the scheme for the module at this path, and those inside it."""
        self._per_channel[module] = _is_per_channel(weights)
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

    def _governing(self, node: Node) -> list[str]:
        path = aten.origin_of(node)["module"] + "."
        return [name for name in self._per_channel if not name or path.startswith(name + ".")]

    def is_per_channel(self, node: Node) -> bool:
        return self._per_channel[max(self._governing(node), key=len)]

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
        named = {
            name for node in roles.computed_nodes(model.graph) for name in self._governing(node)
        }
        if unknown := sorted(set(self._per_channel) - named - {""}):
            raise CompileError(f"weights are set for {unknown[0]!r}, but no such module is run")
        inputs = len(model.graph.find_nodes(op="placeholder"))
        if unknown_inputs := sorted(set(self._fixed_inputs) - set(range(inputs))):
            raise CompileError(f"cannot fix input {unknown_inputs[0]}: the model has {inputs}")

    def annotate(self, model: GraphModule) -> GraphModule:
        plan = ScalePlan(model.graph, self._fixed_inputs)
        self._check_settings(model)
        _warn_of_float(plan.problems)
        lease_until_converted(model)
        is_qat = _called_for_training() if self._is_qat is None else self._is_qat

        def weight_edges(node: Node, weights: tuple, axis: int) -> dict[Node, object]:
            channel_axis = axis if self.is_per_channel(node) else None
            return {weight: specs.weight_spec(is_qat, channel_axis) for weight in weights}

        calls: list[int] = []

        def observed() -> object:
            return specs.activation_spec(is_qat, self._robust_ranges, calls)

        for node, fixed in plan.fixed.items():
            leader = plan.leader(node)
            if leader is not node:
                _annotation(node).output_qspec = SharedQuantizationSpec(leader)
            else:
                _annotation(node).output_qspec = specs.fixed_spec(fixed) if fixed else observed()

        for node in roles.computed_nodes(model.graph):
            if node in plan.in_float:
                continue
            role, inputs = roles.role_of(node), activations_of(node)
            edges: dict[Node, object] = {}
            if role is Role.RECURRENT:
                inputs = inputs[:1]
            if role is not Role.MOVEMENT and not plan.is_wide(node):
                edges.update({item: observed() for item in inputs if plan.is_wide(item)})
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
