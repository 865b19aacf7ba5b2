"""The ways to rank, and to read and write at positions that depend on the data."""

import math
from functools import reduce
from typing import Any

import torch
from torch import Tensor
from torch.fx import Node
from torch.utils._pytree import tree_map_only

from cortex_m.ops import aten
from cortex_m.ops.indexing import float_put, float_ranking, float_take
from cortex_m.quantizer import roles
from cortex_m.quantizer.editing import activations_of, evaluate, is_constant
from cortex_m.quantizer.spellings import Replacement, rule

_MAX_OF_BAG = 2  # of the modes sum, mean and max


def is_computed(positions: Any) -> bool:
    """From float inputs. Those that are still integers stay with ExecuTorch's own kernels."""
    if is_constant(positions):
        return False
    return roles.is_float(positions) or any(map(is_computed, activations_of(positions)))


def _rows_at(x: Tensor, dim: int, positions: Tensor) -> Tensor:
    """The axis `dim` gives way to those of `positions`."""
    dim, moved = dim % x.dim(), x.movedim(dim, 0)
    rows = float_take(moved.reshape(1, len(moved), -1), positions.reshape(1, -1))
    rows, own = rows.reshape(*positions.shape, *moved.shape[1:]), range(positions.dim())
    return rows.movedim(list(own), [dim + axis for axis in own]) if dim else rows


def elements_at(x: Tensor, dim: int, positions: Tensor) -> Tensor:
    for axis in set(range(x.dim())) - {dim % x.dim()}:
        x = x.narrow(axis, 0, positions.shape[axis])
    x, positions = x.transpose(dim, -1), positions.transpose(dim, -1)
    found = float_take(x.reshape(-1, x.shape[-1], 1), positions.reshape(-1, positions.shape[-1]))
    return found.reshape(positions.shape).transpose(dim, -1)


@rule("embedding")
def _embedding(node: Node) -> Replacement | None:
    if is_constant(node.args[1]):
        return lambda x, ids, *_: x.index_select(0, ids.flatten()).reshape(aten.shape_of(node))
    return (lambda table, ids, *_: _rows_at(table, 0, ids)) if is_computed(node.args[1]) else None


@rule("index_select")
def _index_select(node: Node) -> Replacement | None:
    if not is_computed(node.args[2]):
        return None
    return lambda x, dim, positions: _rows_at(x, dim, positions.reshape(-1))


def are_computed(indices: list[Node | None]) -> bool:
    """Whether these are integer subscripts, some of which come from the data."""
    given = list(filter(None, indices))
    are_known = all(is_constant(x) or is_computed(x) for x in given)
    are_integers = all(x.meta["val"].dtype in (torch.int32, torch.int64) for x in given)
    return are_known and are_integers and not all(map(is_constant, given))


class _Subscripts:
    """Those of `x[i, :, j]`, as `positions` along the one `axis` of `rows`."""

    def __init__(self, x: Tensor, indices: list[Tensor | None]) -> None:
        given = {axis: index for axis, index in enumerate(indices) if index is not None}
        axes, self._shape = list(given), x.shape
        self.axis = axes[0] if axes[-1] - axes[0] < len(axes) else 0
        others = [axis for axis in range(x.dim()) if axis not in given]
        self._order = [*others[: self.axis], *axes, *others[self.axis :]]
        self.rows = x.permute(self._order).flatten(self.axis, self.axis + len(axes) - 1)
        long_axes = [axis for axis in axes if x.shape[axis] > 1] or axes[:1]
        positions = given[long_axes[0]]  # a negative one still counts from the end
        for axis in long_axes[1:]:
            index, size = given[axis], x.shape[axis]
            positions = positions * size + torch.where(index < 0, index + size, index)
        self.positions = positions.expand(torch.broadcast_tensors(*given.values())[0].shape)

    def read(self) -> Tensor:
        return _rows_at(self.rows, self.axis, self.positions)

    def written(self, new: Tensor) -> Tensor:
        before, after = self.rows.shape[: self.axis], self.rows.shape[self.axis + 1 :]
        shape = *before, *self.positions.shape, *after
        new = new.reshape(new.shape[-len(shape) :] if shape else ()).expand(shape)
        positions = self.positions.reshape(*[1] * len(before), -1, *[1] * len(after))
        rows = float_put(self.rows, positions, new.reshape(*before, -1, *after), self.axis)
        back = [self._order.index(axis) for axis in range(len(self._order))]
        return rows.reshape([self._shape[axis] for axis in self._order]).permute(back)


@rule("index")
def _index(node: Node) -> Replacement | None:
    return (lambda x, at: _Subscripts(x, at).read()) if are_computed(node.args[1]) else None


def _where_masked(node: Node) -> Replacement | None:
    """`x[mask] = y`, if `y` is the same wherever it goes."""
    given = [(axis, index) for axis, index in enumerate(node.args[1]) if index is not None]
    (axis, mask), rank = given[0], len(aten.shape_of(node))
    after = rank - axis - len(aten.shape_of(mask))
    leading = aten.shape_of(node.args[2])[: -after or None]
    if given[1:] or mask.meta["val"].dtype != torch.bool or math.prod(leading) > 1:
        return None

    def choose(x: Tensor, indices: list[Tensor], new: Tensor, adds: bool) -> Tensor:
        condition = indices[axis][(..., *[None] * after)] if after else indices[axis]
        return torch.where(condition, x + new if adds else new, x)

    return choose if is_computed(mask) else None


def assignment_by_data(node: Node) -> Replacement | None:
    """Of an `index_put`."""
    if not are_computed(node.args[1]):
        return _where_masked(node)
    may_repeat = any(x.meta["val"].numel() > 1 for x in filter(None, node.args[1]))
    if may_repeat and aten.arguments_of(node)["accumulate"]:
        return None

    def assign(x: Tensor, indices: list[Tensor | None], new: Tensor, adds: bool) -> Tensor:
        at = _Subscripts(x, indices)
        return at.written(at.read() + new if adds else new)

    return assign


def scatter_by_data(node: Node) -> Replacement | None:
    a, shape = aten.arguments_of(node), list(aten.shape_of(node))
    picks, dim = aten.shape_of(a["index"]), a["dim"] % len(shape)
    shape[dim], adds = picks[dim], aten.name_of(node) == "scatter_add" or a.get("reduce") == "add"
    may_repeat = picks[dim] > 1
    if tuple(shape) != picks or a.get("reduce") == "multiply" or (adds and may_repeat):
        return None

    def scatter(x: Tensor, _: int, positions: Tensor, new: Any, *__: Any) -> Tensor:
        new = new[tuple(map(slice, picks))] if "src" in a else torch.full(picks, new, dtype=x.dtype)
        return float_put(x, positions, new + elements_at(x, dim, positions) if adds else new, dim)

    return scatter


@rule("embedding_bag", "_embedding_bag", "_embedding_bag_forward_only")
def _bags(node: Node) -> Replacement | None:
    """If they are of one size, as the rows of a matrix are."""
    a = aten.arguments_of(node)
    if not (
        is_computed(a["indices"]) and is_constant(a["offsets"]) and roles.first_result_only(node)
    ):
        return None
    (count,), starts = aten.shape_of(a["indices"]), evaluate(a["offsets"]).tolist()
    bags, padding = len(starts) - a["include_last_offset"], a.get("padding_idx")
    is_padded = padding not in (None, -1)
    if starts[:bags] != list(range(0, count, max(count // bags, 1))) or count % bags:
        return None
    if is_padded and a["mode"] == _MAX_OF_BAG:
        return None

    def pool(table: Tensor, ids: Tensor, *rest: Any) -> list[Tensor]:
        ids, factors = ids.reshape(bags, -1, 1), rest[4]
        rows = _rows_at(table, 0, ids.squeeze(2))
        rows = rows if factors is None else rows * factors.reshape(ids.shape)
        if not is_padded or padding is None:
            return [(torch.sum, torch.mean, torch.amax)[a["mode"]](rows, 1)]
        kept = ids.ne(padding).float()
        total = (rows * kept).sum(1)
        return [total / kept.sum(1).clamp(min=1) if a["mode"] else total]

    return lambda *given: pool(*given) * 4


@rule("one_hot")
def _one_hot(node: Node) -> Replacement | None:
    classes = aten.shape_of(node)[-1]
    is_known = is_computed(node.args[0])
    return (lambda ids, _: (ids[..., None] == torch.arange(classes)).long()) if is_known else None


@rule("logical_and", "logical_or", "logical_xor", "any", "all")
def _logic_on_numbers(node: Node) -> Replacement | None:
    if all(x.meta["val"].dtype == torch.bool for x in node.all_input_nodes):
        return None
    return lambda *given: node.target(*tree_map_only(Tensor, lambda x: x != 0, given))


@rule("bucketize")
def _bucket(node: Node) -> Replacement | None:
    """A sum of comparisons, which becomes one table."""
    a = aten.arguments_of(node)
    if not is_constant(a["boundaries"]):
        return None
    limits, beyond = evaluate(a["boundaries"]).tolist(), torch.ge if a["right"] else torch.gt
    dtype = node.meta["val"].dtype
    return lambda x, *_: reduce(torch.add, (beyond(x, limit).to(dtype) for limit in limits))


@rule("median", "kthvalue")
def _by_rank(node: Node) -> Replacement:
    a = aten.arguments_of(node)

    def find(x: Tensor, *_: Any) -> list[Tensor]:
        x, dim = (x, a["dim"]) if "dim" in a else (x.flatten(), 0)
        rank = a.get("k", (x.shape[dim] + 1) // 2)
        found = [part.narrow(dim, -1, 1) for part in x.topk(rank, dim, largest=False)]
        return found if a.get("keepdim") else [part.squeeze(dim) for part in found]

    return find


@rule("quantile")
def _quantile(node: Node) -> Replacement | None:
    a, shape = aten.arguments_of(node), aten.shape_of(node.args[0])
    if not is_constant(a["q"]):
        return None
    length = math.prod(shape) if a["dim"] is None else shape[a["dim"]]
    shares = torch.as_tensor(evaluate(a["q"]), dtype=torch.float32).flatten()
    ranks = torch.arange(float(length)).quantile(shares, interpolation=a["interpolation"])
    below, above, beyond = ranks.floor().long(), ranks.ceil().long(), ranks.frac()
    needed, are_whole = int(above.max()) + 1, not beyond.any()

    def find(x: Tensor, *_: Any) -> Tensor:
        rows = x.flatten() if a["dim"] is None else x.movedim(a["dim"], -1)
        ordered = rows.topk(needed, largest=False).values
        found = ordered.index_select(-1, below)
        if not are_whole:
            found = found * (1 - beyond) + ordered.index_select(-1, above) * beyond
        return found.movedim(-1, 0).reshape(aten.shape_of(node))

    return find


@rule("topk", "sort", "argsort")
def _ranking(node: Node) -> Replacement | None:
    a = aten.arguments_of(node)
    if not (shape := aten.shape_of(a["self"])):
        return None
    dim, largest = a["dim"], a.get("largest", a.get("descending"))
    picks = a.get("k", shape[dim])

    def rank(x: Tensor, *_: Any) -> Any:
        rows = (x if largest else -x).transpose(dim, -1)
        positions = float_ranking(rows.reshape(-1, rows.shape[-1]), picks)
        positions = positions.reshape(*rows.shape[:-1], picks).transpose(dim, -1)
        is_alone = aten.name_of(node) == "argsort"
        return positions if is_alone else (elements_at(x, dim, positions), positions)

    return rank
