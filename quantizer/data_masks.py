"""Masks that depend on the data, as one for padding does, before a softmax or a maximum."""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule, Node, map_arg

from cortex_m.ops import aten
from cortex_m.ops.float_operators import float_masked_softmax
from cortex_m.ops.indexing import float_lowered
from cortex_m.quantizer import roles
from cortex_m.quantizer.editing import activations_of, evaluate, is_constant, replace
from cortex_m.quantizer.indexing import is_computed
from cortex_m.quantizer.masks import MASKED
from cortex_m.quantizer.sums import scalar
from cortex_m.quantizer.whole_numbers import levels_of

ATEN = torch.ops.aten

_BELOW_ALL = -1e4  # a fill that no maximum is meant to find
_MAXIMA = {"amax", "argmax", "max_pool2d", "float_ranking", "float_take"}


def _lowers(item: Node | float) -> bool:
    return is_constant(item) and bool((torch.as_tensor(evaluate(item)) <= MASKED).all())


def _only_moves(node: Node) -> bool:
    """Whether each element is one of its first argument's."""
    name = aten.name_of(node)
    is_movement = roles.role_of(node) is roles.Role.MOVEMENT and name != "getitem"
    return is_movement or name == "float_take"


def _values(node: Node) -> Tensor | None:
    """What it can hold, if it is a constant, or a function of one tensor of zeros and ones."""
    if is_constant(node):
        return evaluate(node).unique()
    if node.op == "placeholder":
        return levels_of(node)
    if not roles.is_float(node):
        return torch.tensor([0, 1], dtype=node.meta["val"].dtype)
    if _only_moves(node):
        return _values(node.args[0])
    if not aten.is_pointwise(node) or len(activations_of(node)) != 1:
        return None
    given = {x: _values(x) for x in node.all_input_nodes}
    if any(values is None or (is_constant(x) and len(values) > 1) for x, values in given.items()):
        return None
    args, kwargs = map_arg((node.args, node.kwargs), lambda x: given[x].squeeze())  # type: ignore[union-attr]
    return node.target(*args, **kwargs)


def _is_added_mask(item: Node | float) -> bool:
    if not isinstance(item, Node) or not roles.is_float(item):
        return False
    if (values := _values(item)) is not None:
        return bool(((values == 0) | (values <= MASKED)).all())
    if _only_moves(item):
        return _is_added_mask(item.args[0])
    return _is_plain_sum(item) and all(map(_is_added_mask, item.args[:2]))


def _is_plain_sum(node: Node) -> bool:
    return aten.name_of(node) == "add" and aten.arguments_of(node)["alpha"] == 1


def _call(before: Node, target: Any, *args: Any, like: tuple[int, ...]) -> Node:
    """A new node with a boolean result."""
    with before.graph.inserting_before(before):
        node = before.graph.call_function(target, args)
    node.meta["val"] = torch.empty(like, dtype=torch.bool, device="meta")
    node.meta["custom"] = before.meta["custom"]
    return node


def _either(before: Node, first: Node, second: Node) -> Node:
    shape = torch.broadcast_shapes(aten.shape_of(first), aten.shape_of(second))
    return _call(before, ATEN.logical_or.default, first, second, like=shape)


def _hidden_by(mask: Node, softmax: Node) -> Node:
    """An added mask as booleans. Those are moved in its place, as infinity has no scale."""
    shape = aten.shape_of(mask)
    if _only_moves(mask):
        source = _hidden_by(mask.args[0], softmax)
        return _call(softmax, mask.target, source, *mask.args[1:], like=shape)
    if (values := _values(mask)) is None:
        return _either(softmax, *(_hidden_by(x, softmax) for x in mask.args[:2]))
    # Halfway, since an input that is calibrated holds its two values only roughly.
    lowered = values[(values <= MASKED) & values.isfinite()].tolist()
    return _call(softmax, ATEN.le.Scalar, mask, max(lowered, default=MASKED) / 2, like=shape)


def _peeled(node: Node, softmax: Node) -> tuple[Node, Node] | None:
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
    if _is_plain_sum(node):
        for logits, mask in (node.args[:2], node.args[1::-1]):
            if _is_added_mask(mask):
                return logits, _hidden_by(mask, softmax)
    return None


def _fill_of(node: Node) -> tuple[Node, Node, float, bool] | None:
    """If it fills a tensor with a huge number: that tensor, the mask, the number, and whether the
    mask marks what is filled."""
    name, forms = aten.name_of(node), []
    if name == "masked_fill":
        forms = [(*node.args, True)]
    elif name == "where" and len(node.args) == 3:
        mask, if_true, if_false = node.args
        forms = [(if_false, mask, if_true, True), (if_true, mask, if_false, False)]
    for x, mask, fill, marks in forms:
        if is_constant(x) or not is_constant(fill) or not roles.is_float(node):
            continue
        value, *others = torch.as_tensor(evaluate(fill)).unique().tolist()
        if abs(value) >= -MASKED and not others and aten.shape_of(x) == aten.shape_of(node):
            return x, mask, value, marks
    return None


def _on(node: Node, source: Node, x: Tensor) -> Tensor:
    """What `node` would make of `x` in the place of `source`."""
    args, kwargs = map_arg((node.args, node.kwargs), lambda n: x if n is source else scalar(n))
    return node.target(*args, **kwargs)


def _readers(node: Node) -> set[str]:
    """Their names, past any movement."""
    return {
        name
        for user in node.users
        for name in (
            _readers(user) if aten.name_of(user) in aten.MOVEMENT else [aten.name_of(user)]
        )
    }


def _path_to_maximum(fill: Node) -> list[Node] | None:
    """The reshapes and functions by which a filled tensor reaches what can take a mask."""
    path, node = [], fill
    while _readers(node) - _MAXIMA and {aten.name_of(user) for user in node.users} != {"softmax"}:
        user = roles.only_user(node)
        if user is None or not torch.is_tensor(user.meta.get("val")):
            return None
        others = [x for x in user.all_input_nodes if x is not node]
        is_function = aten.is_pointwise(user) and None not in map(scalar, others)
        if not (is_function or (aten.name_of(user) in aten.MOVEMENT and not others)):
            return None
        path.append(node := user)
    return path


def _sink_fill(fill: Node) -> None:
    """Brings it next to its softmax, or makes it the least number for a maximum."""
    if not (found := _fill_of(fill)) or (path := _path_to_maximum(fill)) is None:
        return
    (source, mask, value, marks), last = found, [fill, *path][-1]
    steps = list(zip(path, [fill, *path], strict=False))
    for step, before in steps:
        value = float(_on(step, before, torch.tensor(value))) if aten.is_pointwise(step) else value
    readers = _readers(last)
    is_softmax = readers == {"softmax"}
    is_low = value <= (MASKED if is_softmax else _BELOW_ALL)
    if not is_low or readers <= {"float_take"} or (is_softmax and is_constant(mask)):
        return

    def masked(x: Tensor, given: Tensor) -> Tensor:
        hidden = given if marks else given.logical_not()
        for step, before in steps:
            if not aten.is_pointwise(step):
                hidden = _on(step, before, hidden.expand(x.shape))
            x = _on(step, before, x)
        if is_softmax:
            return x.masked_fill(hidden, value)
        return float_lowered(x, hidden, bool(readers & {"argmax", "float_ranking"}))

    if is_constant(mask) or is_computed(mask):
        replace(last, masked, [source, mask])


def _refuse_fill(log_softmax: Node) -> None:
    """The fill reaches its result, and would hide from the accuracy check that the rest is lost."""
    logits = log_softmax.args[0]
    while _only_moves(logits):
        logits = logits.args[0]
    fills = [found[2]] if (found := _fill_of(logits)) else []
    if _is_plain_sum(logits):
        added = [_values(x) for x in logits.args[:2] if _is_added_mask(x)]
        fills = [float(values.min()) for values in added if values is not None]
    if (lowest := min(fills, default=0)) <= _BELOW_ALL:
        advice = f"no integer scale holds both a mask of {lowest:g} and the other results"
        raise aten.unsupported([(log_softmax, f"{advice}; use softmax, or fill with about -30")])


def remove_data_masks(model: GraphModule) -> None:
    for node in roles.computed_nodes(model.graph):
        if not node._erased:
            _sink_fill(node)
    model.graph.eliminate_dead_code()
    for softmax in roles.computed_nodes(model.graph):
        if aten.name_of(softmax) == "log_softmax":
            _refuse_fill(softmax)
        if aten.name_of(softmax) != "softmax":
            continue
        (logits, dim), hidden = softmax.args[:2], None
        while (found := _peeled(logits, softmax)) and not is_constant(found[0]):
            if aten.shape_of(found[0]) != aten.shape_of(softmax):
                break
            logits, hidden = found[0], _either(softmax, hidden, found[1]) if hidden else found[1]
        if hidden and is_computed(hidden):
            replace(softmax, partial(float_masked_softmax, dim=dim), [logits, hidden])
