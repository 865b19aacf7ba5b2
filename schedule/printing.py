"""A schedule as text, for people."""

from collections.abc import Iterator
from typing import Any

from cortex_m.schedule.expressions import as_text
from cortex_m.schedule.statements import (
    Address,
    Assign,
    IfPositive,
    InConstant,
    Invoke,
    Loop,
    Move,
    Schedule,
    Slide,
    Statement,
)


def _argument(item: Any) -> str:
    if isinstance(item, Address):
        return f"{item.region}[{as_text(item.offset)}]"
    if isinstance(item, InConstant):
        return f"constant[{as_text(item.offset)}]"
    return "none" if item is None else as_text(item)


def _lines(statements: tuple[Statement, ...], indent: str) -> Iterator[str]:
    for statement in statements:
        match statement:
            case Invoke(task, arguments, _):
                listed = ", ".join(map(_argument, arguments))
                yield f"{indent}layer {task.layer}: {task.call.function.name}({listed})"
                choices = {"kernel": task.call.kernel, "scratch": task.tiling.scratch_bytes}
                chosen = [f"{k}={v}" for k, v in (choices | task.tiling.fields).items() if v]
                yield from [f"{indent}    {' '.join(chosen)}"] if chosen else []
            case Slide(buffer, row_bytes, dropped, kept):
                rows = f"drop {as_text(dropped)}, keep {as_text(kept)}"
                yield f"{indent}slide {_argument(buffer)}, rows of {row_bytes}: {rows}"
            case Move(target, source, size):
                places = f"from {_argument(source)} to {_argument(target)}"
                yield f"{indent}move {as_text(size)} bytes {places}"
            case Assign(variable, value):
                yield f"{indent}{variable.name} = {as_text(value)}"
            case IfPositive(value, body):
                yield f"{indent}if {as_text(value)} > 0:"
                yield from _lines(body, indent + "  ")
            case Loop(variable, values, body):
                yield f"{indent}for {variable.name} in {values}:"
                yield from _lines(body, indent + "  ")


def schedule_text(schedule: Schedule) -> str:
    lines = [f"{schedule.target.name}, an estimated {schedule.estimated_cycles:,.0f} cycles"]
    lines += [f"region {name}: {size} bytes" for name, size in schedule.regions.items()]
    lines += [f"input {_argument(address)}" for address in schedule.inputs]
    lines += [f"state {_argument(address)}" for address in schedule.states]
    lines += ["at a reset:", *_lines(schedule.reset, "  ")] if schedule.reset else []
    for step in schedule.steps:
        lines += _lines(step.statements, "")
    lines += [f"output {_argument(address)}" for address in schedule.outputs]
    return "\n".join(lines) + "\n"
