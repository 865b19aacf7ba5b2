"""Finds the float tensors that stand in for booleans and integers, and so keep a scale of 1."""

import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx import Node

from cortex_m.ir import Quantization
from cortex_m.ops import aten
from cortex_m.ops.indexing import FLAGS, WHOLE_NUMBERS
from cortex_m.quantizer import roles
from cortex_m.quantizer.editing import evaluate, is_constant

_INPUT_TYPE, _TAKES_INTEGERS = "cm_input_type", "cm_takes_integers"
_KEEPS_WHOLE = "add sub mul sum round".split()


def _is_cast(node: Node) -> bool:
    return aten.name_of(node) == "_to_copy" and not roles.is_float(node.args[0])


def _is_whole(item: Node | float) -> bool:
    if is_constant(item):
        return not torch.as_tensor(evaluate(item)).double().frac().any()
    assert isinstance(item, Node)
    if aten.name_of(item) not in _KEEPS_WHOLE:
        return _is_cast(item)
    return all(map(_is_whole, item.args[: 1 if aten.name_of(item) == "sum" else 2]))


def _must_be_exact(node: Node) -> bool:
    """Whether it holds whole numbers that are only on their way to booleans or integers."""

    def goes_on_exactly(user: Node) -> bool:
        return user.op != "output" and (not roles.is_float(user) or _must_be_exact(user))

    return bool(node.users) and _is_whole(node) and all(map(goes_on_exactly, node.users))


def quantization(node: Node) -> Quantization | None:
    """None if it is calibrated like any other."""
    if _is_cast(node) and node.args[0].meta["val"].dtype == torch.bool:
        return FLAGS
    return WHOLE_NUMBERS if _must_be_exact(node) else None


def take_as_float(placeholder: Node) -> None:
    """Makes a boolean or integer input a float one, which the graph then casts back.

    Integers that the model itself only makes float, such as a converter's samples, are then an
    input like any other.
    """
    given, readers = placeholder.meta["val"], list(placeholder.users)
    readers = [x for x in readers if not aten.name_of(x).startswith("_assert")]
    with placeholder.graph.inserting_after(placeholder.graph.find_nodes(op="placeholder")[-1]):
        cast = placeholder.graph.call_function(
            torch.ops.aten._to_copy.default, (placeholder,), {"dtype": given.dtype}
        )
    cast.meta["val"] = given
    placeholder.replace_all_uses_with(cast, lambda user: user is not cast)
    placeholder.meta["val"] = FakeTensorMode().from_tensor(torch.zeros(given.shape))
    placeholder.meta[_TAKES_INTEGERS] = given.dtype != torch.bool
    are_casts = all(aten.name_of(x) in ("to", "_to_copy") and roles.is_float(x) for x in readers)
    if given.dtype == torch.bool or not are_casts:
        placeholder.meta[_INPUT_TYPE] = given.dtype
        return
    for reader in readers:
        reader.replace_input_with(cast, placeholder)


def takes_integers(placeholder: Node) -> bool:
    """As the model was written, whether or not the input keeps its very numbers."""
    return placeholder.meta.get(_TAKES_INTEGERS, False)


def input_quantization(placeholder: Node) -> Quantization | None:
    """Of an input that must keep its very numbers."""
    if (dtype := placeholder.meta.get(_INPUT_TYPE)) is None:
        return None
    return FLAGS if dtype == torch.bool else WHOLE_NUMBERS
