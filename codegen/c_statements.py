"""A schedule's statements, spelled in C."""

from collections import Counter

from cortex_m.codegen.c_data import CData, comment_text
from cortex_m.ir import Value
from cortex_m.schedule.expressions import Expression, as_text
from cortex_m.schedule.statements import (
    ARENA,
    STATE,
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
    Step,
    Task,
    walk,
)


def region_variable(region: str) -> str:
    """A user's name for a region gets an ending, as it may be a word of C or of this file."""
    return region if region in (ARENA, STATE) else f"{region}_ram"


def _block(opening: str, lines: list[str]) -> list[str]:
    return [f"{opening} {{".lstrip(), *(f"  {line}" for line in lines), "}"]


def _plus(pointer: str, offset: Expression) -> str:
    return pointer if offset == 0 else f"{pointer} + {as_text(offset, nested=True)}"


def _loop_header(loop: Loop) -> str:
    name, values = loop.variable.name, loop.values
    test = f"{name} {'<=' if values.step > 0 else '>='} {values[-1]}"
    advance = f"{name} {'+=' if values.step > 0 else '-='} {abs(values.step)}"
    return f"for (int32_t {name} = {values.start}; {test}; {advance})"


class CStatements:
    """`lines` is the body of a run, and `reset` of a reset. They find each region by its name.
    `flash` counts the bytes of each layer's constants, by its number."""

    def __init__(self, schedule: Schedule, data: CData) -> None:
        self._data = data
        self._structures: dict[Task, str] = {}
        self._constants: dict[Value, str] = {}
        self.flash: Counter[int] = Counter()
        for task in schedule.tasks:
            self._define(task)
        self.lines = [line for step in schedule.steps for line in self._step(step)]
        self.reset = self._statements(schedule.reset)

    @staticmethod
    def _title(task: Task) -> str:
        layer = task.call.layer
        parts = f"{task.layer}:", layer.module, f"({layer.operator.name})"
        return comment_text(" ".join(filter(None, parts)))

    def _define(self, task: Task) -> None:
        before, name = self._data.array_bytes, f"layer{task.layer}"
        if task.call.outputs != task.call.layer.outputs:
            name += f"_part{len(self._structures)}"
        described, title = task.call.function.structure, self._title(task)
        self._structures[task] = self._data.structure(name, described, task.structure, title)
        for index, value in enumerate(task.call.inputs):
            if value.data is not None:
                array = self._data.array(f"{name}_operand{index}", value.data.numpy())
                self._constants[value] = f"(const int8_t *){array}"
        self.flash[task.layer] += self._data.array_bytes - before

    def _argument(self, given: Address | InConstant | Expression | None, meant: object) -> str:
        if not isinstance(given, Address | InConstant):
            return "NULL" if given is None else as_text(given)
        base = (
            region_variable(given.region)
            if isinstance(given, Address)
            else self._constants[given.value]
        )
        if isinstance(meant, Value) and meant.dtype.itemsize > 1:
            qualifier = "const " if meant.is_constant else ""
            return f"({qualifier}void *)({_plus(base, given.offset)})"
        return _plus(base, given.offset)

    def _invoke(self, invoke: Invoke) -> list[str]:
        task, call = invoke.task, invoke.task.call
        arguments = map(self._argument, invoke.arguments, call.arguments)
        return [
            f"/* {self._title(task)} */",
            f"{call.function.name}({self._structures[task]}, {', '.join(arguments)});",
            f"LAYER_DONE({task.layer});",
        ]

    def _move(self, move: Move) -> list[str]:
        if isinstance(source := move.source, InConstant):
            assert source.value.data is not None
            name = f"initial{len(self._constants)}"
            self._constants[source.value] = self._data.array(name, source.value.data.numpy())
        arguments = (self._argument(x, None) for x in (move.target, source, move.size))
        done = [] if move.layer is None else [f"LAYER_DONE({move.layer});"]
        return [f"cm_move({', '.join(arguments)});", *done]

    def _statement(self, statement: Statement) -> list[str]:
        match statement:
            case Invoke():
                return self._invoke(statement)
            case Slide(buffer, row_bytes, dropped, kept):
                start = _plus(region_variable(buffer.region), buffer.offset)
                return [f"cm_slide({start}, {row_bytes}, {as_text(dropped)}, {as_text(kept)});"]
            case Move():
                return self._move(statement)
            case Assign(variable, value):
                return [f"{variable.name} = {as_text(value)};"]
            case IfPositive(value, body):
                return _block(f"if ({as_text(value)} > 0)", self._statements(body))
            case Loop(_, _, body):
                return _block(_loop_header(statement), self._statements(body))

    def _statements(self, statements: tuple[Statement, ...]) -> list[str]:
        return [line for statement in statements for line in self._statement(statement)]

    def _step(self, step: Step) -> list[str]:
        lines = self._statements(step.statements)
        assigned = {
            item.variable.name for item in walk(step.statements) if isinstance(item, Assign)
        }
        if assigned:
            lines = _block("", [*(f"int32_t {name} = 0;" for name in sorted(assigned)), *lines])
        return [f"/* {step.note} */", *lines] if step.note else lines
