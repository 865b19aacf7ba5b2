"""Operators that find positions, or read at them."""

from dataclasses import replace
from types import SimpleNamespace
from typing import Any

from torch.fx import Node

from cortex_m.frontends.builder import Builder
from cortex_m.frontends.pytorch.registry import converter
from cortex_m.frontends.values import Constant, Mapped, NotConvertible, Pending, Stored
from cortex_m.ir import Quantization
from cortex_m.ops import aten
from cortex_m.ops.arithmetic import Clamp
from cortex_m.ops.indexing import LONGEST_AXIS, WHOLE_NUMBERS, Ranking, Take


def exactly(builder: Builder, x: Any, to: Quantization, reach: int = 1) -> Stored:
    """Booleans or integers, which no quantize node follows, as they are up to `reach`."""
    if isinstance(x, Stored) and x.is_index:
        return x
    if not isinstance(x, Mapped):
        raise NotConvertible("its positions or mask must be computed from quantised tensors")
    return builder.tabulate(Mapped(x.of, x.values.double().clamp(-reach, reach)), to)


@converter("float_take")
def _take(builder: Builder, node: Node, a: SimpleNamespace) -> Stored | Pending:
    module, positions = builder.module, a.positions
    # The kernel limits positions itself. Only a table is the smaller for knowing that.
    is_plain = isinstance(positions, Mapped) and (positions.values.diff() == 1).all()
    reach = LONGEST_AXIS if is_plain else aten.shape_of(node.args[0])[1]
    positions = builder.place(exactly(builder, positions, WHOLE_NUMBERS, reach))

    def read(x: Stored) -> Stored:
        builder.module = module
        return Stored.of(builder.emit(Take(), builder.place(x), positions))

    def from_table(to: Quantization, clamp: Clamp) -> Stored:
        return builder.clamp(read(builder.constant(a.input.value, to)), clamp)

    return Pending(from_table) if isinstance(a.input, Constant) else read(builder.operand(a.input))


@converter("float_ranking", to=Ranking)
def _ranking(builder: Builder, node: Node, a: SimpleNamespace) -> Stored:
    rows = builder.place(builder.operand(a.input))
    return replace(Stored.of(builder.emit(Ranking(a.picks), rows, to=WHOLE_NUMBERS)), is_index=True)
