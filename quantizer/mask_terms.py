"""Tells a mask apart from the logits that it is added to, or filled into."""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx import Node, map_arg

from cortex_m.ops import aten
from cortex_m.quantizer import roles
from cortex_m.quantizer.editing import activations_of, evaluate, is_constant, replace
from cortex_m.quantizer.masks import MASKED
from cortex_m.quantizer.whole_numbers import levels_of

ATEN = torch.ops.aten

BELOW_ALL = -1e4  # a fill that no maximum is meant to find


def _lowers(item: Node | float) -> bool:
    return is_constant(item) and bool((torch.as_tensor(evaluate(item)) <= MASKED).all())


def only_moves(node: Node) -> bool:
    """Whether each element is one of its first argument's."""
    name = aten.name_of(node)
    is_movement = roles.role_of(node) is roles.Role.MOVEMENT and name != "getitem"
    return is_movement or name == "float_take"


def values_of(node: Node) -> Tensor | None:
    """What it can hold, if it is a constant, or a function of one tensor of zeros and ones."""
    if is_constant(node):
        return evaluate(node).unique()
    if node.op == "placeholder":
        return levels_of(node)
    if not roles.is_float(node):
        return torch.tensor([0, 1], dtype=node.meta["val"].dtype)
    if only_moves(node):
        return values_of(node.args[0])
    if not aten.is_pointwise(node) or len(activations_of(node)) != 1:
        return None
    given = {x: values_of(x) for x in node.all_input_nodes}
    if any(values is None or (is_constant(x) and len(values) > 1) for x, values in given.items()):
        return None
    args, kwargs = map_arg((node.args, node.kwargs), lambda x: given[x].squeeze())  # type: ignore[union-attr]
    return node.target(*args, **kwargs)


def _hide_or_keep(added: Tensor) -> bool:
    return bool(((added == 0) | (added <= MASKED)).all())


def is_added_mask(item: Node | float) -> bool:
    if not isinstance(item, Node) or not roles.is_float(item):
        return False
    if (values := values_of(item)) is not None:
        return _hide_or_keep(values)
    if only_moves(item):
        return is_added_mask(item.args[0])
    return is_plain_sum(item) and all(map(is_added_mask, item.args[:2]))


def is_plain_sum(node: Node) -> bool:
    return aten.name_of(node) == "add" and aten.arguments_of(node)["alpha"] == 1


def add_instead_of_subtracting(node: Node) -> None:
    """As in `logits - 1e9 * padding`."""
    if aten.name_of(node) != "sub" or aten.arguments_of(node)["alpha"] != 1:
        return
    mask = node.args[1]
    values = None if is_constant(mask) or not roles.is_float(mask) else values_of(mask)
    if values is not None and values.any() and _hide_or_keep(-values):
        replace(node, lambda x, lowering, _: x + lowering.neg())


def _call(
    before: Node, target: Any, *args: Any, like: tuple[int, ...], dtype: torch.dtype = torch.bool
) -> Node:
    with before.graph.inserting_before(before):
        node = before.graph.call_function(target, args)
    node.meta["val"] = FakeTensorMode().from_tensor(torch.empty(like, dtype=dtype))
    node.meta["custom"] = before.meta["custom"]
    return node


def either(before: Node, first: Node, second: Node) -> Node:
    shape = torch.broadcast_shapes(aten.shape_of(first), aten.shape_of(second))
    return _call(before, ATEN.logical_or.default, first, second, like=shape)


def hidden_by(mask: Node, softmax: Node) -> Node:
    """An added mask as booleans. Those are moved in its place, as infinity has no scale."""
    shape = aten.shape_of(mask)
    if only_moves(mask):
        source = hidden_by(mask.args[0], softmax)
        return _call(softmax, mask.target, source, *mask.args[1:], like=shape)
    if (values := values_of(mask)) is None:
        return either(softmax, *(hidden_by(x, softmax) for x in mask.args[:2]))
    # Halfway, since an input that is calibrated holds its two values only roughly.
    lowered = values[(values <= MASKED) & values.isfinite()].tolist()
    return _call(softmax, ATEN.le.Scalar, mask, max(lowered, default=MASKED) / 2, like=shape)


def _split_bias(node: Node, softmax: Node) -> tuple[Node, Node] | None:
    """A term of the logits without its mask, and what that hides. It may be a row of a table."""
    shape = aten.shape_of(node)
    call = partial(_call, softmax, like=shape)
    if is_constant(node):
        if not (evaluate(node) <= BELOW_ALL).any():
            return None
        hidden = call(ATEN.le.Scalar, node, BELOW_ALL)
        return call(ATEN.masked_fill.Scalar, node, hidden, 0, dtype=torch.float32), hidden
    if not only_moves(node):
        found = peeled(node, softmax)
        return found if found and isinstance(found[0], Node) else None
    if not (found := _split_bias(node.args[0], softmax)):
        return None

    def move(part: Node) -> Node:
        whole, dtype = aten.shape_of(node.args[0]), part.meta["val"].dtype
        spread = call(ATEN.expand.default, part, list(whole), like=whole, dtype=dtype)
        return call(node.target, spread, *node.args[1:], dtype=dtype)

    return move(found[0]), move(found[1])


def _peeled_from_a_term(total: Node, softmax: Node) -> tuple[Node, Node] | None:
    terms = list(total.args[:2])
    if aten.arguments_of(total)["alpha"] != 1 or not all(isinstance(x, Node) for x in terms):
        return None
    for position in (0, 1) if aten.name_of(total) == "add" else (0,):
        if found := _split_bias(terms[position], softmax):
            terms[position], hidden = found
            shape = torch.broadcast_shapes(*map(aten.shape_of, terms))
            return _call(softmax, total.target, *terms, like=shape, dtype=torch.float32), hidden
    return None


def peeled(node: Node, softmax: Node) -> tuple[Node, Node] | None:
    """The logits and what is hidden, if `node` masks them."""
    name = aten.name_of(node)
    if name == "masked_fill" and _lowers(node.args[2]):
        return node.args[0], node.args[1]
    if name == "where" and len(node.args) == 3:
        condition, if_true, if_false = node.args
        if _lowers(if_true):
            return if_false, condition
        if _lowers(if_false):
            shape = aten.shape_of(condition)
            return if_true, _call(softmax, ATEN.logical_not.default, condition, like=shape)
    if is_plain_sum(node):
        for logits, mask in (node.args[:2], node.args[1::-1]):
            if is_added_mask(mask):
                return logits, hidden_by(mask, softmax)
    return _peeled_from_a_term(node, softmax) if name in ("add", "sub") else None
