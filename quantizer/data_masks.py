"""Masks that depend on the data, as one for padding does, before a softmax or a maximum."""

from functools import partial

import torch
from torch import Tensor
from torch.fx import GraphModule, Node, map_arg

from cortex_m.ops import aten
from cortex_m.ops.float_operators import float_masked_softmax
from cortex_m.ops.indexing import float_lowered
from cortex_m.quantizer import roles
from cortex_m.quantizer.editing import evaluate, is_constant, replace
from cortex_m.quantizer.indexing import is_computed
from cortex_m.quantizer.mask_terms import (
    BELOW_ALL,
    add_instead_of_subtracting,
    either,
    hidden_by,
    is_added_mask,
    is_plain_sum,
    only_moves,
    peeled,
    values_of,
)
from cortex_m.quantizer.masks import MASKED
from cortex_m.quantizer.sums import scalar

_NO_OFFSET = -1e9  # what is added may be a sensor's offset, unless it is as low as this
_MAXIMA = {"amax", "argmax", "max_pool2d", "float_ranking", "float_take"}


def _fill_of(node: Node) -> tuple[Node, Node, float, bool] | None:
    """If it fills a tensor with a huge number: that tensor, the mask, the number, and whether the
    mask marks what is filled."""
    name, forms = aten.name_of(node), []
    if name == "masked_fill":
        forms = [(*node.args, True)]
    elif name == "where" and len(node.args) == 3:
        mask, if_true, if_false = node.args
        forms = [(if_false, mask, if_true, True), (if_true, mask, if_false, False)]
    elif is_plain_sum(node):
        for x, added in (node.args[:2], node.args[1::-1]):
            values = values_of(added) if is_added_mask(added) else None
            if values is not None and values.any() and not is_added_mask(x):
                forms = [(x, hidden_by(added, node), float(values[values < 0].max()), True)]
    for x, mask, fill, marks in forms:
        if is_constant(x) or not is_constant(fill) or not roles.is_float(node):
            continue
        value, *others = torch.as_tensor(evaluate(fill)).unique().tolist()
        if abs(value) >= -MASKED and not others and aten.shape_of(x) == aten.shape_of(node):
            return x, mask, value, marks
    return None


def _on(node: Node, source: Node, x: Tensor) -> Tensor:
    """What `node` would make of `x` in the place of `source`."""

    def operand(item: Node) -> Tensor:
        return x if item is source else torch.tensor(scalar(item), dtype=item.meta["val"].dtype)

    args, kwargs = map_arg((node.args, node.kwargs), operand)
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
    below_all = _NO_OFFSET if is_plain_sum(fill) else BELOW_ALL
    is_low = value <= (MASKED if is_softmax else below_all)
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
    while only_moves(logits):
        logits = logits.args[0]
    if is_plain_sum(logits):  # its lowest value counts here, where `_fill_of` gives its mildest
        added = [values_of(x) for x in logits.args[:2] if is_added_mask(x)]
        fills = [float(values.min()) for values in added if values is not None]
    else:
        fills = [found[2]] if (found := _fill_of(logits)) else []
    if (lowest := min(fills, default=0)) <= BELOW_ALL:
        advice = f"no integer scale holds both a mask of {lowest:g} and the other results"
        raise aten.unsupported([(log_softmax, f"{advice}; use softmax, or fill with about -30")])


def remove_data_masks(model: GraphModule) -> None:
    for node in roles.computed_nodes(model.graph):
        add_instead_of_subtracting(node)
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
        while (found := peeled(logits, softmax)) and not is_constant(found[0]):
            if aten.shape_of(found[0]) != aten.shape_of(softmax):
                break
            logits, hidden = found[0], either(softmax, hidden, found[1]) if hidden else found[1]
        if hidden and is_computed(hidden):
            replace(softmax, partial(float_masked_softmax, dim=dim), [logits, hidden])
