"""The ways to rank, and to read at positions that depend on the data."""

from typing import Any

from torch import Tensor
from torch.fx import Node

from cortex_m.ops import aten
from cortex_m.ops.indexing import float_ranking, float_take
from cortex_m.quantizer import roles
from cortex_m.quantizer.editing import activations_of, is_constant
from cortex_m.quantizer.spellings import Replacement, rule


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
    return (lambda table, ids, *_: _rows_at(table, 0, ids)) if is_computed(node.args[1]) else None


@rule("index_select")
def _index_select(node: Node) -> Replacement | None:
    if not is_computed(node.args[2]):
        return None
    return lambda x, dim, positions: _rows_at(x, dim, positions.reshape(-1))


@rule("index")
def _index(node: Node) -> Replacement | None:
    given = [(axis, item) for axis, item in enumerate(node.args[1]) if item is not None]
    if len(given) != 1 or not is_computed(given[0][1]):
        return None
    axis = given[0][0]
    return lambda x, indices: _rows_at(x, axis, indices[axis])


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
