"""Numbers that a model takes out of its tensors, as in `x[i.item()]` and `x[i : i + 1]`.

Export makes symbols of them. Here they become tensors again, so that every shape is fixed.
"""

import operator
from collections.abc import Callable
from types import EllipsisType
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule, Node, map_arg
from torch.overrides import TorchFunctionMode

from cortex_m.ops import aten
from cortex_m.quantizer.editing import example_shape, replace

ATEN = torch.ops.aten

_OFFSET = "cm_offset"  # of a tensor that is another plus a constant
_SIGNS = {"add": 1, "radd": 1, "sub": -1, "getitem": 0}
_ITEMS = ("item", "_local_scalar_dense")
NO_FIXED_SHAPE = (
    "the shape of its result depends on the data; keep the whole tensor, and mask what is unused"
)


def _is_number(item: Any) -> bool:
    """Whether a subscript or a bound is one integer from the data."""
    if isinstance(item, Tensor):
        return item.dtype in (torch.int32, torch.int64) and item.numel() == 1
    return isinstance(item, torch.SymInt)


def _is_from_data(subscript: Any) -> bool:
    if isinstance(subscript, slice):
        return _is_number(subscript.start) or _is_number(subscript.stop)
    return _is_number(subscript) and not getattr(subscript, "shape", ())


def _has_numbers(given: Any) -> bool:
    """Whether subscripts make a view, at some place that the data sets."""
    subscripts = given if isinstance(given, tuple) else (given,)
    others = [item for item in subscripts if not _is_from_data(item)]
    are_views = all(isinstance(item, int | slice | EllipsisType | None) for item in others)
    return are_views and len(others) < len(subscripts)


def _note_offset(func: Any, args: Any, result: Any) -> None:
    """So that `i : i + 2` is known to have a fixed length."""
    name = getattr(func, "__name__", "").strip("_")
    if name in _SIGNS and len(args) == 2 and isinstance(args[1], int) and _is_number(args[0]):
        setattr(result, _OFFSET, (args[0], args[0]._version, _SIGNS[name] * args[1]))


def _number(item: Any) -> Any:
    if not isinstance(item, Tensor):
        return item
    base, version, offset = getattr(item, _OFFSET, (None, 0, 0))
    is_current = base is not None and (base._version, item._version) == (version, 0)
    return _number(base) + offset if is_current else item.item()


def _sliced(x: Tensor, axis: int, given: slice) -> Tensor:
    start, stop = _number(given.start), _number(given.stop)
    if isinstance(start, torch.SymInt) and isinstance(stop, torch.SymInt):
        torch._check(start >= 0)
        torch._check(stop <= x.shape[axis])
    return ATEN.slice(x, axis, start, stop, given.step or 1)


def _view(x: Tensor, subscripts: tuple[Any, ...]) -> Tensor:
    axis = 0
    for position, item in enumerate(subscripts):
        if item is Ellipsis:
            axis = x.dim() - sum(later is not None for later in subscripts[position + 1 :])
        elif item is None:
            x, axis = x.unsqueeze(axis), axis + 1
        elif isinstance(item, slice):
            x, axis = _sliced(x, axis, item), axis + 1
        else:
            x = x.select(axis, _number(item))
    return x


class TensorsAsSubscripts(TorchFunctionMode):
    """Export can slice and select at a symbol, but fails on most subscripts that ask for that."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in (Tensor.__getitem__, Tensor.__setitem__) and _has_numbers(args[1]):
            return self._subscript(*args)
        if func in (Tensor.narrow, torch.narrow) and len(args) == 4 and _is_number(args[2]):
            if isinstance(start := _number(args[2]), torch.SymInt):
                return _sliced(args[0].detach(), args[1], slice(start, start + args[3]))
        result = func(*args, **(kwargs or {}))
        if not kwargs:
            _note_offset(func, args, result)
        return result

    @staticmethod
    def _subscript(x: Tensor, given: Any, value: Any = None) -> Tensor:
        # Autograd would make the view again, with new symbols.
        view = _view(x.detach(), given if isinstance(given, tuple) else (given,))
        if value is None:
            return view
        if not isinstance(value, Tensor):
            return view.fill_(value)
        return view.copy_(value.detach().reshape(value.shape[max(value.dim() - view.dim(), 0) :]))


def has_items(module: GraphModule) -> bool:
    return any(aten.name_of(node) in _ITEMS for node in module.graph.nodes)


def _slice_length(node: Node) -> int | None:
    a = aten.arguments_of(node)
    if not (isinstance(a["start"], Node) and isinstance(a["end"], Node)):
        return None
    span = (a["end"].meta["val"] - a["start"].meta["val"]).node.maybe_as_int()
    return span and len(range(0, span, a["step"]))


def _subscripts(x: Tensor, dim: int, positions: Tensor) -> list[Tensor | None]:
    return [*[None] * (dim % x.dim()), positions]


def _read(x: Tensor, dim: int, start: Tensor, count: int, step: int = 1) -> Tensor:
    positions = start.reshape(1) if count == 1 else start + step * torch.arange(count)
    return ATEN.index(x, _subscripts(x, dim, positions))


def _write(x: Tensor, source: Tensor, dim: int, start: Tensor, _: Any = 0, step: int = 1) -> Tensor:
    count = source.shape[dim]
    positions = start.reshape(1) if count == 1 else start + step * torch.arange(count)
    return ATEN.index_put(x, _subscripts(x, dim, positions), source)


def _on_tensors(node: Node, length: int | None) -> Callable[..., Any] | None:
    """What it does, if its symbols are tensors. It takes the node's own arguments."""
    name, op = aten.name_of(node), aten.aten_operator(node)
    if op is None:
        return getattr(operator, name, None)
    if aten.is_pointwise(node):
        return op.overloadpacket
    if name == "slice" and length:
        return lambda x, dim, start, _, step=1: _read(x, dim, start, length, step)
    if name == "narrow" and isinstance(node.args[3], int):
        return _read
    at_a_position: dict[str, Callable[..., Any]] = {
        "select": lambda x, dim, at: _read(x, dim, at, 1).squeeze(dim),
        "select_scatter": lambda x, source, dim, at: _write(x, source.unsqueeze(dim), dim, at),
        "slice_scatter": _write,
        "scalar_tensor": lambda x, dtype=torch.float32, **_: x.to(dtype),
    }
    return at_a_position.get(name)


def _replace_by(node: Node, function: Callable[..., Any]) -> None:
    def call(*tensors: Tensor) -> Any:
        given = dict(zip(node.all_input_nodes, tensors, strict=True))
        args, kwargs = map_arg((node.args, node.kwargs), given.__getitem__)
        return function(*args, **kwargs)

    replace(node, call, node.all_input_nodes)


def _is_symbol(node: Node) -> bool:
    return isinstance(node.meta.get("val"), torch.SymInt | torch.SymFloat | torch.SymBool)


def remove_items(module: GraphModule) -> None:
    """Of a functional graph."""
    graph = module.graph
    for node in list(graph.nodes):
        if aten.name_of(node).startswith(("_assert_scalar", "sym_constrain_range")):
            graph.erase_node(node)
    graph.eliminate_dead_code()
    lengths = {node: _slice_length(node) for node in graph.nodes if aten.name_of(node) == "slice"}
    symbols = [node for node in graph.nodes if _is_symbol(node)]
    readers = {user for x in symbols if aten.name_of(x) != "sym_size" for user in x.users}
    for node in [node for node in graph.nodes if node.op == "call_function"]:
        name, shape = aten.name_of(node), getattr(node.meta.get("val"), "shape", ())
        if name in _ITEMS:
            _replace_by(node, lambda x: x.reshape(()))
        elif name == "sym_size":
            size = example_shape(node.args[0])[node.args[1]]
            for user in list(node.users):
                user.args = map_arg(user.args, lambda x, n=node, size=size: size if x is n else x)
            graph.erase_node(node)
        elif node in readers:
            if not (function := _on_tensors(node, lengths.get(node))):
                raise aten.unsupported([(node, NO_FIXED_SHAPE)])
            _replace_by(node, function)
        elif not all(isinstance(size, int) for size in shape):
            _replace_by(node, node.target)
    module.recompile()
