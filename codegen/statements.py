"""The body of `NAME_run`."""

from collections.abc import Callable

from cortex_m.codegen import overlap
from cortex_m.codegen.c_data import CData, comment_text
from cortex_m.codegen.calls import Call, Record, Slot
from cortex_m.codegen.memory import Plan, calls_of
from cortex_m.codegen.streaming import TICK_BITS, Chain, Stage
from cortex_m.kernels.geometry import Axis
from cortex_m.ops.program import Layer, Value


def _indent(lines: list[str]) -> list[str]:
    return [f"  {line}" for line in lines]


def _first_read(axis: Axis, row: str) -> str:
    if axis.is_identity:
        return row
    return f"cm_clamp({row} * {axis.stride} - {axis.padding}, 0, {axis.input})"


class Statements:
    """`lines` is the function's body. `flash` counts each layer's constants, in bytes."""

    def __init__(self, plan: Plan, data: CData) -> None:
        self._plan, self._data, self._strides = plan, data, plan.storage.strides
        self._numbers = {layer: number for number, layer in enumerate(plan.program.layers)}
        self._pointers: dict[Call | Value, str] = {}
        self.flash: dict[Layer, int] = dict.fromkeys(plan.program.layers, 0)
        self.lines: list[str] = []
        for step in plan.steps:
            for call in calls_of(step):
                self._define(call)
            if isinstance(step, Chain):
                self.lines += self._chain(step)
            else:
                self.lines += self._backward(step) if step in plan.backward else self._whole(step)

    def _number(self, call: Call) -> int:
        return self._numbers[self._plan.storage.layer_of[call]]

    def _title(self, call: Call) -> str:
        layer = self._plan.storage.layer_of[call]
        return comment_text(
            f"{self._number(call)}: {layer.module} ({layer.operator.name})".replace(":  ", ": ")
        )

    def _define(self, call: Call) -> None:
        before, name = self._data.array_bytes, f"layer{self._number(call)}"
        if call.layer is not self._plan.storage.layer_of[call]:
            name += f"_part{len(self._pointers)}"
        record = Record(call.c_type, call.describe(self._strides, self._plan.tilings[call]))
        self._pointers[call] = self._data.structure(name, record, self._title(call))
        for index, value in enumerate(call.layer.inputs):
            if value.data is not None:
                self._pointers[value] = self._data.array(f"{name}_operand{index}", value.data)
        self.flash[self._plan.storage.layer_of[call]] += self._data.array_bytes - before

    def _row_bytes(self, call: Call, value: Value) -> int:
        if value is call.output:
            return call.window.x.output * self._strides.get(value, call.window.output_channels)
        window = next(reading.window for operand, reading in call.readings if operand is value)
        return window.x.input * self._strides.get(value, window.input_channels)

    def _call(
        self, call: Call, first: str, rows: str, row_of: Callable[[Value, int], str | None]
    ) -> list[str]:
        """`row_of` gives the row that an argument points at, by its value and position."""
        slots = {
            Slot.SCRATCH: f"memory + {self._plan.scratch[call]}",
            Slot.FIRST_ROW: first,
            Slot.ROWS: rows,
        }
        arguments = [self._pointers[call]]
        for position, item in enumerate(call.arguments):
            if not isinstance(item, Value):
                arguments.append(slots[item] if item else "NULL")
                continue
            text = self._pointers.get(item) or f"memory + {self._plan.address(item)}"
            if row := row_of(item, position):
                text += f" + {row}"
            arguments.append(text if item.dtype.itemsize == 1 else f"(void *)({text})")
        return [f"{call.function}({', '.join(arguments)});", f"LAYER_DONE({self._number(call)});"]

    def _whole(self, call: Call) -> list[str]:
        rows = str(call.rows) if call.readings else ""
        return [f"/* {self._title(call)} */", *self._call(call, "0", rows, lambda *_: None)]

    def _backward(self, call: Call) -> list[str]:
        count = overlap.backward_rows(call.window)

        def row_of(value: Value, position: int) -> str:
            if position == 0:
                row = f"cm_first_input_row(&{self._pointers[call][1:]}.window.y, row)"
                return f"{row} * {self._row_bytes(call, value)}"
            stride = self._strides.get(value, call.window.output_channels)
            return f"row * {call.window.x.output * stride}"

        return [
            f"/* {self._title(call)}, from the last row up, since it writes above its input */",
            f"for (int32_t row = {(call.rows - 1) // count * count}; row >= 0; row -= {count}) {{",
            *_indent(self._call(call, "row", f"cm_min({count}, {call.rows} - row)", row_of)),
            "}",
        ]

    def _stage(self, chain: Chain, stage: Stage) -> list[str]:
        call, index, places = stage.call, chain.stages.index(stage), self._plan.storage.places
        lines = {places[s.call.output].buffer: i for i, s in enumerate(chain.stages[:-1])}
        made = f"made[{index}]"

        def row_of(value: Value, position: int) -> str:
            row, row_bytes = made, self._row_bytes(call, value)
            if value is not call.output:
                window = call.readings[position][1].window
                row = _first_read(window.y, made)
                row_bytes = window.x.input * self._strides.get(value, window.input_channels)
            if places[value].buffer in lines:
                row = f"({row} - held_from[{lines[places[value].buffer]}])"
            return f"{row} * {row_bytes}"

        body = []
        if stage.readers:
            kept = made
            for reader, axis in stage.readers:
                kept = f"cm_min({kept}, {_first_read(axis, f'made[{chain.stages.index(reader)}]')})"
            buffer = f"memory + {self._plan.address(call.output)}"
            body.append(
                f"cm_slide({buffer}, {stage.row_bytes}, &held_from[{index}], {kept}, {made});"
            )
        body += [*self._call(call, made, f"due - {made}", row_of), f"{made} = due;"]
        return [
            f"/* {self._title(call)} */",
            f"due = cm_min((tick * {stage.rate} + {stage.lead}) >> {TICK_BITS}, {call.rows});",
            f"if (due > {made}) {{",
            *_indent(body),
            "}",
        ]

    def _chain(self, chain: Chain) -> list[str]:
        count, ticks = len(chain.stages), chain.ticks
        stages = [line for stage in chain.stages for line in self._stage(chain, stage)]
        loop = [
            f"int32_t made[{count}] = {{0}}, held_from[{count - 1}] = {{0}}, due;",
            f"for (int32_t tick = {ticks.start}; tick < {ticks.stop}; tick++) {{",
            *_indent(stages),
            "}",
        ]
        return [
            "/* These layers take turns, a few rows each, through line buffers. */",
            "{",
            *_indent(loop),
            "}",
        ]
