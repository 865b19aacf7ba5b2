"""Finds the float tensors that stand in for booleans and integers, and so keep a scale of 1."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import takewhile

import torch
from torch import Tensor
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx import GraphModule, Node

from cortex_m.errors import CompileError
from cortex_m.ir import Quantization
from cortex_m.ops import aten
from cortex_m.ops.indexing import FLAGS, WHOLE_NUMBERS
from cortex_m.quantizer import roles
from cortex_m.quantizer.domains import upstream
from cortex_m.quantizer.editing import Calls, evaluate, is_constant, watch
from cortex_m.quantizer.states import StateNodes, replace_state

# In a node's meta: the quantisation that keeps its numbers; an input's two values, if it has so
# few; and the type that it was exported with.
_KEPT, _LEVELS, _WRITTEN_TYPE = "cm_kept", "cm_levels", "cm_written_type"
# With the positions of the operands that must be whole.
_KEEPS_WHOLE = {
    **dict.fromkeys((*aten.MOVEMENT, "sum", "round", "amax", "cat", "float_take"), (0,)),
    **dict.fromkeys(("add", "sub", "mul", "minimum", "maximum"), (0, 1)),
    "linear": (0, 1, 2),
    "float_put": (0, 2),
}
_CASTS, _ORDERINGS = ("to", "_to_copy", "type_as"), ("lt", "le", "gt", "ge")


def _is_cast(node: Node) -> bool:
    return aten.name_of(node) == "_to_copy" and not roles.is_float(node.args[0])


def _is_whole(item: Node | list[Node] | float | None) -> bool:
    if isinstance(item, list):
        return all(map(_is_whole, item))
    if is_constant(item):
        return item is None or not torch.as_tensor(evaluate(item)).double().frac().any()
    assert isinstance(item, Node)
    if aten.name_of(item) not in _KEEPS_WHOLE:
        return _is_cast(item) or _KEPT in item.meta
    positions = _KEEPS_WHOLE[aten.name_of(item)]
    return all(_is_whole(x) for position, x in enumerate(item.args) if position in positions)


def _must_be_exact(node: Node) -> bool:
    """Whether it holds whole numbers that are only on their way to booleans or integers."""

    def goes_on_exactly(user: Node) -> bool:
        is_discrete = torch.is_tensor(user.meta.get("val")) and not roles.is_float(user)
        return user.op != "output" and (is_discrete or _must_be_exact(user))

    return bool(node.users) and _is_whole(node) and all(map(goes_on_exactly, node.users))


def quantization(node: Node) -> Quantization | None:
    """None if it is calibrated like any other."""
    if _KEPT in node.meta:
        return node.meta[_KEPT]
    if _is_cast(node) and node.args[0].meta["val"].dtype == torch.bool:
        return FLAGS
    return WHOLE_NUMBERS if _must_be_exact(node) else None


def input_quantization(placeholder: Node) -> Quantization | None:
    """Of an input that must keep its very numbers."""
    return placeholder.meta.get(_KEPT)


def written_type(node: Node) -> torch.dtype:
    """As the model was written, whether or not an input keeps its very numbers."""
    return node.meta.get(_WRITTEN_TYPE, node.meta["val"].dtype)


def takes_integers(placeholder: Node) -> bool:
    return written_type(placeholder) not in (torch.bool, torch.float32)


def levels_of(placeholder: Node) -> Tensor | None:
    """An input's values, if calibration met no more than two."""
    return placeholder.meta.get(_LEVELS)


def _keeping(dtype: torch.dtype) -> Quantization:
    return FLAGS if dtype == torch.bool else WHOLE_NUMBERS


def _cast_back(placeholder: Node) -> Node:
    """Makes it float. What read it reads the result."""
    given, graph = placeholder.meta["val"], placeholder.graph
    with graph.inserting_after(graph.find_nodes(op="placeholder")[-1]):
        cast = graph.call_function(
            torch.ops.aten._to_copy.default, (placeholder,), {"dtype": given.dtype}
        )
    cast.meta["val"] = given
    placeholder.replace_all_uses_with(cast, lambda user: user is not cast)
    placeholder.meta["val"] = FakeTensorMode().from_tensor(torch.zeros(given.shape))
    return cast


def take_as_float(placeholder: Node) -> None:
    """Makes a boolean or integer input a float one, which the graph then casts back.

    Integers that the model itself only makes float, such as a converter's samples, are then an
    input like any other.
    """
    dtype, cast = placeholder.meta["val"].dtype, _cast_back(placeholder)
    readers = [x for x in cast.users if not aten.name_of(x).startswith("_assert")]
    are_casts = all(aten.name_of(x) in _CASTS and roles.is_float(x) for x in readers)
    placeholder.meta[_WRITTEN_TYPE] = dtype
    if dtype == torch.bool or not are_casts:
        placeholder.meta[_KEPT] = _keeping(dtype)
        return
    for reader in readers:
        reader.replace_input_with(cast, placeholder)


def _downstream(node: Node, through: Callable[[Node], bool]) -> list[Node]:
    """What reads `node`, directly or by way of the nodes that it may go `through`."""
    found = dict.fromkeys(node.users)
    waiting = list(filter(through, found))
    while waiting:
        new = [user for user in waiting.pop().users if user not in found]
        found |= dict.fromkeys(new)
        waiting += filter(through, new)
    return list(found)


def _keeps_elements_apart(node: Node) -> bool:
    return aten.is_pointwise(node) or aten.name_of(node) in (*aten.MOVEMENT, *_CASTS, "getitem")


def keep_numbers(module: GraphModule, kept: StateNodes) -> None:
    """Of a state that is read as a float, and whose next value is boolean or integer."""
    graph = module.graph
    readers = _downstream(kept.old, lambda x: not roles.is_float(x))
    wraps = {x for x in readers if aten.name_of(x) in ("remainder", "fmod")}
    if wraps and not wraps & {kept.new, *upstream([kept.new])}:
        raise CompileError(
            f"the model's state {kept.state.name!r} has 16 bits, and would stop counting at "
            "32,767; keep the remainder itself, as in count = (count + 1) % n"
        )
    with graph.inserting_before(graph.output_node()):
        cast = torch.ops.aten._to_copy.default
        new = graph.call_function(cast, (kept.new,), {"dtype": torch.float})
    new.meta["val"] = kept.old.meta["val"]
    new.meta[_KEPT] = kept.old.meta[_KEPT] = _keeping(kept.new.meta["val"].dtype)
    replace_state(module, kept.old, kept.state.initial.float(), new)


def keep_as_float(module: GraphModule, kept: StateNodes) -> None:
    """Holds a boolean or integer state as a float one with the same numbers."""
    cast = _cast_back(kept.old)
    keep_numbers(module, replace(kept, new=cast) if kept.new is kept.old else kept)


def _combines_integers(node: Node) -> bool:
    """Whether it does more with integers than a table of one input could, as in indexing."""
    if aten.name_of(node).startswith("_assert"):
        return False
    integers = [
        x
        for x in node.all_input_nodes
        if not is_constant(x) and torch.is_tensor(x.meta.get("val")) and not roles.is_float(x)
    ]
    if aten.name_of(node) in aten.MOVEMENT:
        return any(x is not node.args[0] for x in integers)
    return bool(integers) and not _keeps_elements_apart(node)


def _makes_integers(node: Node) -> bool:
    is_cast = aten.name_of(node) in _CASTS and roles.is_float(node.args[0])
    return is_cast and node.meta["val"].dtype in (torch.int32, torch.int64)


def round_whole_indices(module: GraphModule, calls: Calls) -> None:
    """Rounds floats that are cast to indices and were always whole, as a column of categories is.

    Once quantised, a 3 may be 2.99, which the cast would make 2.
    """
    casts = [
        node
        for node in filter(_makes_integers, roles.computed_nodes(module.graph))
        if any(map(_combines_integers, _downstream(node, _keeps_elements_apart)))
        and any(x.op == "placeholder" and _KEPT not in x.meta for x in upstream([node]))
    ]
    if not (whole := {node.args[0] for node in casts}):
        return

    def see(node: Node, values: Tensor) -> None:
        if node in whole and values.frac().any():
            whole.remove(node)

    watch(module, takewhile(lambda _: whole, calls), see)
    for cast in (node for node in casts if node.args[0] in whole):
        with module.graph.inserting_before(cast):
            rounded = module.graph.call_function(torch.ops.aten.round.default, cast.args[:1])
        rounded.meta = cast.meta | {"val": cast.args[0].meta["val"]}
        cast.update_arg(0, rounded)
    module.recompile()


def _implied(placeholder: Node, values: Tensor, is_integer: bool) -> Quantization | None:
    """For a float input that has only held whole numbers, from what the model does with it."""
    readers = _downstream(placeholder, _keeps_elements_apart)
    if any(map(_makes_integers, readers)):
        if any(map(_combines_integers, readers)):
            return WHOLE_NUMBERS
        # This is only a function of each element, and a wider port would break released firmware.
        return FLAGS if values.abs().max() <= FLAGS.limits[1] else None
    comparisons = [x for x in readers if aten.name_of(x) in ("eq", "ne", *_ORDERINGS)]
    is_mask = len(values) == 2 and values.tolist() == [0, 1]
    if not (is_integer and (comparisons or is_mask)):
        return None
    if values.abs().max() <= FLAGS.limits[1]:
        return FLAGS
    # A threshold works on rounded values too, and a wider port would break released firmware.
    are_thresholds = all(
        aten.name_of(x) in _ORDERINGS and len(x.all_input_nodes) == 1 for x in comparisons
    )
    return None if are_thresholds else WHOLE_NUMBERS


def note_values(placeholder: Node, calls: Iterable[Tensor], is_integer: bool) -> float:
    """Learns what an input holds. Returns how far that reaches, if it keeps its own numbers."""
    values = torch.zeros(0)
    for x in calls:
        values = torch.cat([values, x.flatten()]).unique()
        if len(values) > 2 and values.frac().any() and _KEPT not in placeholder.meta:
            return 0
        if len(values) > 3:
            values = values[[0, 1, -1]]
    if len(values) <= 2:
        placeholder.meta[_LEVELS] = values
    is_integer |= takes_integers(placeholder)
    if _KEPT not in placeholder.meta and not values.frac().any():
        if implied := _implied(placeholder, values, is_integer):
            placeholder.meta[_KEPT] = implied
    return float(values.abs().max()) if _KEPT in placeholder.meta else 0
