"""Rewrites an exported float graph into the annotator's form, keeping what it computes."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch._decomp import core_aten_decompositions, decomposition_table
from torch.fx import GraphModule, Node

from cortex_m.ops import aten
from cortex_m.quantizer import roles, scans  # noqa: F401 - registers its rules
from cortex_m.quantizer.assignments import resolve_assignments
from cortex_m.quantizer.complex_numbers import remove_complex_numbers
from cortex_m.quantizer.data_masks import remove_data_masks
from cortex_m.quantizer.discrete import remove_discrete_operators
from cortex_m.quantizer.division import remove_divisions
from cortex_m.quantizer.editing import is_constant, replace
from cortex_m.quantizer.folding import fold_affine_maps
from cortex_m.quantizer.masks import remove_masks
from cortex_m.quantizer.mutation import remove_mutation
from cortex_m.quantizer.normalization import fuse_layer_norms
from cortex_m.quantizer.phases import cancel_phases
from cortex_m.quantizer.spellings import RULES
from cortex_m.quantizer.squares import fuse_sums_of_squares

_DONE = "cm_canonical"
_MOST_ROUNDS = 12
_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd


def _record_origins(model: GraphModule) -> None:
    for node in model.graph.nodes:
        if node.op == "call_function":
            custom = node.meta.get("custom", {})
            node.meta["custom"] = {**custom, aten.ORIGIN: aten.origin_of(node)}


def _decomposition(node: Node) -> Callable[..., Any] | None:
    op = aten.aten_operator(node)
    if op is None or op._schema.is_mutable or aten.name_of(node) in roles.ADVICE:
        return None
    if op.has_kernel_for_dispatch_key(_COMPOSITE):
        decompose: Any = op
    elif op in core_aten_decompositions():
        decompose = decomposition_table.get(op)
    else:
        return None
    schema = op._schema.arguments

    def call(*values: Any) -> Any:
        pairs = list(zip(schema, values, strict=True))
        keywords = {argument.name: value for argument, value in pairs if argument.kwarg_only}
        return decompose(
            *(value for argument, value in pairs if not argument.kwarg_only), **keywords
        )

    return call if decompose else None


def _respell(model: GraphModule) -> None:
    settled: set[Node] = set()
    for _ in range(_MOST_ROUNDS):
        nodes = [node for node in roles.computed_nodes(model.graph) if node not in settled]
        nodes += [n for n in model.graph.nodes if aten.name_of(n).startswith("new_") and n.users]
        settled.update(nodes)
        for node in dict.fromkeys(nodes):
            name = aten.name_of(node)
            if node._erased or aten.aten_operator(node) is None:
                continue
            if name.startswith("_assert_tensor"):
                model.graph.erase_node(node)
            elif replacement := RULES.get(name, lambda _: None)(node):
                replace(node, replacement)
            elif roles.role_of(node) is None and (decomposition := _decomposition(node)):
                try:
                    replace(node, decomposition, decompose=True)
                except (RuntimeError, NotImplementedError, TypeError, AttributeError):
                    continue  # it stays as it is, and is reported as unsupported


def _flatten_linear_inputs(model: GraphModule) -> None:
    """On a matrix, `to_edge` keeps a linear layer and its bias together."""

    def on_rows(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        y = F.linear(x.reshape(-1, x.shape[-1]), weight, bias)
        return y.reshape(*x.shape[:-1], len(weight))

    for node in roles.computed_nodes(model.graph):
        if aten.name_of(node) == "linear" and len(aten.shape_of(node)) != 2:
            replace(node, on_rows)


def _hoist_clamps(model: GraphModule) -> None:
    """Moves a ReLU ahead of the reshapes and max pooling before it, so that it can fuse."""
    for clamp in filter(roles.is_clamp, roles.computed_nodes(model.graph)):
        passed, source = [], clamp.all_input_nodes[0]
        while roles.only_user(source) and aten.name_of(source) in (
            *"reshape flatten squeeze unsqueeze permute transpose pixel_shuffle".split(),
            "max_pool2d",
        ):
            passed.append(source)
            source = source.all_input_nodes[0]
        if passed and roles.only_user(source) and source.op == "call_function":
            clamp.replace_all_uses_with(passed[0])
            passed[-1].replace_input_with(source, clamp)
            clamp.replace_input_with(passed[0], source)
            clamp.meta["val"] = source.meta["val"]
            source.append(clamp)


def _tidy(model: GraphModule) -> None:
    model.graph.eliminate_dead_code()
    for node in model.graph.nodes:
        node.meta.pop("cm_constant", None)
    for node in model.graph.nodes:  # in order, so that no later question has far to look
        is_constant(node)


def _finish(model: GraphModule) -> None:
    _tidy(model)
    for node in roles.computed_nodes(model.graph):
        # Names the tensor, so that its integer counterpart can be compared with it.
        origin = {**aten.origin_of(node), "tensor": node.name}
        node.meta["custom"] = {**node.meta.get("custom", {}), aten.ORIGIN: origin}
    model.meta[_DONE] = True
    model.recompile()


def canonicalize(model: GraphModule) -> GraphModule:
    """Works in place on the graph, and leaves the parameters that it was given as they are."""
    if model.meta.get(_DONE):
        return model
    _record_origins(model)
    for step in (
        remove_mutation,
        cancel_phases,
        remove_complex_numbers,
        _respell,
        remove_data_masks,
        remove_masks,
        remove_discrete_operators,
        resolve_assignments,
        fuse_layer_norms,
        remove_divisions,
        fuse_sums_of_squares,
        fold_affine_maps,
        _flatten_linear_inputs,
        _hoist_clamps,
    ):
        _tidy(model)
        step(model)
    _finish(model)
    return model


def refold(model: GraphModule) -> None:
    """Makes a canonical graph canonical again, after affine maps were put into it."""
    _tidy(model)
    fold_affine_maps(model)
    _finish(model)
