"""Booleans and integers that come from several tensors.

A function of one tensor becomes a table, whatever types it passes through. So an operator on
several is done in float, between casts that end and begin such functions.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule, Node
from torch.utils._pytree import tree_map_only

from cortex_m.ops import aten
from cortex_m.quantizer import roles
from cortex_m.quantizer.domains import is_partial
from cortex_m.quantizer.editing import activations_of, evaluate, is_constant, replace
from cortex_m.quantizer.indexing import is_computed
from cortex_m.quantizer.scale_plan import table_chains
from cortex_m.quantizer.spellings import Replacement
from cortex_m.quantizer.sums import scalar

_COMPARISONS = {name: getattr(torch, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}
_LOGIC: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "and": lambda a, b: torch.minimum(a, b) > 0.5,
    "or": lambda a, b: torch.maximum(a, b) > 0.5,
    "xor": lambda a, b: (a - b).abs() > 0.5,
}
_ARITHMETIC = "add sub mul div minimum maximum cat sum amax".split()


def _as_float(x: Any) -> Any:
    return tree_map_only(
        Tensor, lambda t: t if t.is_floating_point() else _cast(t, torch.float32), x
    )


def _cast(x: Tensor, dtype: torch.dtype) -> Tensor:
    return torch.ops.aten._to_copy(x, dtype=dtype)


def _as_result(y: Tensor, dtype: torch.dtype) -> Tensor:
    return y if dtype.is_floating_point else _cast(y.round(), dtype)


def _is_zero(item: Any) -> bool:
    return scalar(item) == 0


def _blend(node: Node, if_true: Any, if_false: Any) -> Callable[[Tensor, Any, Any], Tensor]:
    dtype, shape = node.meta["val"].dtype, aten.shape_of(node)
    if any(
        is_constant(x) and not torch.as_tensor(evaluate(x)).isfinite().all()
        for x in (if_true, if_false)
    ):
        raise aten.unsupported([(node, "infinity can only mask a softmax, a maximum or a ranking")])
    used = not _is_zero(if_true), not _is_zero(if_false)

    def blend(condition: Tensor, *choices: Any) -> Tensor:
        terms = [
            _as_float(condition.logical_not() if i else condition) * _as_float(choices[i])
            for i in range(2)
            if used[i] or not any(used)
        ]
        y = terms[0] + terms[1] if terms[1:] else terms[0].expand(shape)
        return _as_result(y, dtype)

    return blend


def _in_float(node: Node) -> Replacement | None:
    name, dtype = aten.name_of(node), node.meta["val"].dtype
    types = {x.meta["val"].dtype for x in activations_of(node)}
    if name in _COMPARISONS:
        return lambda a, b: _COMPARISONS[name](_as_float(a) - _as_float(b), 0)
    if name == "where" and len(node.args) == 3:
        return _blend(node, *node.args[1:])
    if name == "masked_fill":
        blend = _blend(node, node.args[2], node.args[0])
        return lambda x, mask, value: blend(mask, value, x)
    logic = _LOGIC.get(name.removeprefix("logical_").removeprefix("bitwise_").strip("_"))
    if logic and types == {torch.bool} == {dtype}:
        return lambda a, b: logic(_as_float(a), _as_float(b))
    if name in ("any", "all") and types == {torch.bool}:
        a, rank = aten.arguments_of(node), len(aten.shape_of(node.args[0]))
        over = list(range(rank)) if a.get("dim") is None else a["dim"], a.get("keepdim", False)
        if name == "any":
            return lambda x, *_: _as_float(x).amax(*over) > 0.5
        return lambda x, *_: _as_float(x.logical_not()).amax(*over) < 0.5
    if name in ("argmax", "float_ranking") and not any(x.is_floating_point for x in types):
        return lambda x, *rest: node.target(_as_float(x), *rest)
    if roles.role_of(node) is roles.Role.TAKE and not dtype.is_floating_point:
        return lambda x, at, *rest: _as_result(
            node.target(_as_float(x), at, *_as_float(rest)), dtype
        )
    is_rounded = node.kwargs.get("rounding_mode") and not dtype.is_floating_point
    if name in _ARITHMETIC and not all(x.is_floating_point for x in types) and not is_rounded:
        keywords = {k: v for k, v in node.kwargs.items() if k != "dtype"}
        target, count = node.target, len(node.args)
        return lambda *given: _as_result(target(*_as_float(given[:count]), **keywords), dtype)
    return None


def _make_finite(branch: Any) -> None:
    """What a choice leaves out may be NaN, as in a guarded division, and zero times that is too."""
    if is_constant(branch) or not (roles.only_user(branch) and aten.is_pointwise(branch)):
        return
    for source in activations_of(branch):
        _make_finite(source)
    if not is_partial(branch):
        return
    if aten.name_of(branch) == "div" and not branch.kwargs.get("rounding_mode"):
        replace(branch, lambda x, by, *_: x * by.reciprocal().nan_to_num(0, 0, 0))
    else:
        count, keywords = len(branch.args), branch.kwargs
        replace(branch, lambda *x: branch.target(*x[:count], **keywords).nan_to_num(0, 0, 0))


def _chosen_from(node: Node) -> tuple[Any, ...]:
    return {"where": node.args[1:], "masked_fill": node.args[:1]}.get(aten.name_of(node), ())


def remove_discrete_operators(model: GraphModule) -> None:
    in_tables, _ = table_chains(nodes := roles.computed_nodes(model.graph))
    for node in nodes:
        for branch in () if node in in_tables else _chosen_from(node):
            _make_finite(branch)
    in_tables, _ = table_chains(nodes := roles.computed_nodes(model.graph))
    for node in nodes:
        if node in in_tables or not torch.is_tensor(node.meta.get("val")):
            continue
        if aten.aten_operator(node) and (replacement := _in_float(node)):
            if all(is_constant(x) or is_computed(x) for x in node.all_input_nodes):
                replace(node, replacement)
