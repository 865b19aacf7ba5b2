"""Constant masks. Minus infinity has no int8 scale, so a softmax takes its mask as an argument."""

import torch
from torch import Tensor
from torch.fx import GraphModule, Node, map_arg

from cortex_m.ops import aten
from cortex_m.ops.float_operators import float_masked_softmax
from cortex_m.quantizer import roles
from cortex_m.quantizer.editing import (
    activations_of,
    evaluate,
    example_shape,
    is_constant,
    replace,
    zeros_for,
)

# A logit that is lowered by this much more than another in its row counts as masked.
MASKED = -100.0

_RESHAPES = ("reshape", "flatten", "unflatten", "squeeze", "unsqueeze")
# With constants elsewhere, these are `x * gain + shift` of the argument at one of these positions.
_AFFINE_IN = {
    **dict.fromkeys(("add", "sub", "mul"), (0, 1)),
    **dict.fromkeys(("div", "masked_fill"), (0,)),
    **dict.fromkeys(_RESHAPES, (0,)),
    "where": (1, 2),
}


def _affine_source(node: Node) -> Node | None:
    sources = activations_of(node)
    if len(sources) != 1 or node.args.count(sources[0]) != 1 or node.kwargs.get("rounding_mode"):
        return None
    if node.args.index(sources[0]) not in _AFFINE_IN.get(aten.name_of(node), ()):
        return None
    return sources[0] if sources[0].meta["val"].numel() == node.meta["val"].numel() else None


def _run(chain: list[Node], x: Tensor) -> Tensor:
    for node in chain:
        if aten.name_of(node) in _RESHAPES:
            x = x.reshape(example_shape(node))
            continue
        values = {n: evaluate(n) if is_constant(n) else x for n in node.all_input_nodes}
        args, kwargs = map_arg((node.args, node.kwargs), values.__getitem__)
        x = node.target(*args, **kwargs)
    return x


def _compact(tensor: Tensor) -> Tensor:
    """The smallest tensor that broadcasts to this one."""
    for axis in range(tensor.dim()):
        if torch.allclose(tensor, first := tensor.narrow(axis, 0, 1).expand_as(tensor), atol=0):
            tensor = first.narrow(axis, 0, 1)
    return tensor.contiguous()


def _take_mask(softmax: Node) -> None:
    """Finds the mask by running what leads up to the softmax, however that is spelled."""
    chain: list[Node] = []
    source, dim = softmax.args[:2]
    while earlier := _affine_source(source):
        chain.insert(0, source)
        source = earlier
    if not chain:
        return
    zeros = zeros_for(source).double()
    shift = _run(chain, zeros)
    if shift.amax(dim).isneginf().any():
        raise aten.unsupported([(softmax, "its mask hides a whole row; leave a position in each")])
    gain, shift = _run(chain, zeros + 1) - shift, shift - shift.amax(dim, keepdim=True)
    masked = shift <= MASKED
    if not masked.any():
        return
    gain = _compact(gain.masked_fill(masked, gain[~masked][0]).float())
    shift, mask = _compact(shift.masked_fill(masked, 0).float()), _compact(masked)
    scales, shifts = bool((gain != 1).any()), bool(shift.any())
    shape = [size if isinstance(size, int) else -1 for size in aten.shape_of(softmax)]

    def masked_softmax(x: Tensor) -> Tensor:
        x = x.reshape(shape)
        x = x * gain if scales else x
        return float_masked_softmax(x + shift if shifts else x, mask, dim)

    replace(softmax, masked_softmax, [source])


def _drop_if_idle(node: Node) -> None:
    """A mask that hides nothing, as that of a batch with no padding."""
    name, shape = aten.name_of(node), aten.shape_of(node)

    def spread(x: Tensor) -> Tensor:
        return x if x.shape == shape else x.expand(shape)

    if name == "masked_fill" and is_constant(node.args[1]) and not evaluate(node.args[1]).any():
        replace(node, lambda x, *_: spread(x))
    elif name == "where" and len(node.args) == 3 and is_constant(node.args[0]):
        choices = evaluate(node.args[0]).unique().tolist()
        kept = node.args[1 if choices[0] else 2]
        if len(choices) == 1 and not is_constant(kept) and roles.is_float(kept):
            replace(node, spread, [kept])


def remove_masks(model: GraphModule) -> None:
    for node in roles.computed_nodes(model.graph):
        if aten.name_of(node) in ("masked_fill", "where"):
            _drop_if_idle(node)
    for node in roles.computed_nodes(model.graph):
        if aten.name_of(node) == "softmax":
            _take_mask(node)
    model.graph.eliminate_dead_code()
    for node in roles.computed_nodes(model.graph):
        if aten.name_of(node) == "masked_fill" and all(map(is_constant, node.args[1:])):
            replace(node, lambda x, mask, value: x * ~mask + mask * value)
