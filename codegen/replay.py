"""The kernel calls and slides that a plan's C makes, in order, with their addresses."""

from collections.abc import Iterator
from dataclasses import dataclass

from cortex_m.codegen import overlap
from cortex_m.codegen.calls import Call
from cortex_m.codegen.memory import Plan
from cortex_m.codegen.streaming import Chain
from cortex_m.ops.program import Value


@dataclass(frozen=True)
class Invocation:
    """`rows` is None for a call on whole tensors. An address is that of the value's row 0, even if
    a line buffer no longer holds that row."""

    call: Call
    rows: range | None
    addresses: dict[Value, int]


@dataclass(frozen=True)
class Slide:
    to: int
    source: int
    size: int


def _invocation(plan: Plan, call: Call, rows: range | None) -> Invocation:
    values = [value for value in (*call.layer.inputs, *call.layer.outputs) if value.data is None]
    return Invocation(call, rows, {value: plan.address(value) for value in values})


def _replay_chain(plan: Plan, chain: Chain) -> Iterator[Invocation | Slide]:
    dropped = {plan.storage.places[stage.call.output].buffer: 0 for stage in chain.stages}
    for tick in chain.ticks:
        for stage in chain.stages:
            rows = range(int(stage.made(tick - 1)), int(stage.made(tick)))
            if not rows:
                continue
            buffer = plan.storage.places[stage.call.output].buffer
            if stage.readers:
                first = int(stage.first_kept(tick)) * stage.row_bytes
                start = plan.offsets[buffer]
                yield Slide(
                    start, start + first - dropped[buffer], rows.start * stage.row_bytes - first
                )
                dropped[buffer] = first
            invocation = _invocation(plan, stage.call, rows)
            for value in invocation.addresses:
                invocation.addresses[value] -= dropped.get(plan.storage.places[value].buffer, 0)
            yield invocation


def replay(plan: Plan) -> Iterator[Invocation | Slide]:
    for step in plan.steps:
        if isinstance(step, Chain):
            yield from _replay_chain(plan, step)
        elif step in plan.backward:
            count = overlap.backward_rows(step.window)
            for first in reversed(range(0, step.rows, count)):
                yield _invocation(plan, step, range(first, min(first + count, step.rows)))
        else:
            yield _invocation(plan, step, range(step.rows) if step.readings else None)
