"""Writes a plan out as statements."""

from collections.abc import Mapping

from cortex_m.errors import CompileError
from cortex_m.ir import Value
from cortex_m.kernels.calls import Call, Slot, stride_of
from cortex_m.kernels.checking import fault_in
from cortex_m.ops.geometry import Window, round_up
from cortex_m.schedule.expressions import Expression, Variable, clamp, evaluate, minimum
from cortex_m.schedule.memory import Plan, Unit, calls_of
from cortex_m.schedule.placement import ALIGNMENT
from cortex_m.schedule.state import resetting
from cortex_m.schedule.statements import (
    STATE,
    Address,
    Assign,
    Gaps,
    IfPositive,
    InConstant,
    Invoke,
    Loop,
    Move,
    Occupant,
    Rows,
    Schedule,
    Slide,
    Statement,
    Step,
    Task,
)
from cortex_m.schedule.storage import Buffer
from cortex_m.schedule.streaming import TICK_BITS, Chain, Stage


def _first_row_read(window: Window, row: Expression) -> Expression:
    """`Window.rows_read` of a row that is known only as the model runs."""
    y = window.y
    if y.is_identity:
        return row
    image = row // y.output if window.batch > 1 else 0
    within = row - image * y.output
    if y.kernel == 0:
        return image * y.input + within * y.input // y.output
    return image * y.input + clamp(within * y.stride - y.padding, 0, y.input)


class _Writer:
    def __init__(self, plan: Plan) -> None:
        self._plan, self._places = plan, plan.storage.places
        self.numbers = {layer: number for number, layer in enumerate(plan.graph.layers)}
        self._gaps = {
            value: Gaps(place.run, place.stride)
            for value, place in self._places.items()
            if not place.is_dense
        }
        self._strides = {value: gaps.stride for value, gaps in self._gaps.items()}

    def _task(self, call: Call) -> Task:
        tiling = self._plan.tilings[call]
        structure = call.describe(self._strides, tiling)
        if fault := fault_in(call.function, structure):
            where = f" in module {call.layer.module!r}" if call.layer.module else ""
            raise CompileError(f"{call.function.name} cannot run the layer{where}: {fault}")
        gaps = {x: self._gaps[x] for x in (*call.inputs, *call.outputs) if x in self._gaps}
        return Task(call, self.numbers[call.layer], structure, tiling, gaps)

    def _scratch(self, call: Call) -> Address:
        """A call that needs none may be given the end of a region, and so gets the first byte."""
        plan = self._plan
        return Address(
            *plan.regions.locate(plan.scratch[call] if plan.tilings[call].scratch_bytes else 0)
        )

    def _invoke(
        self, call: Call, rows: Rows | None, held_from: Mapping[Buffer, Variable]
    ) -> Invoke:
        """`held_from` has the first row that each line buffer still holds."""
        readings = list(call.readings)

        def pointer(value: Value) -> Address | InConstant:
            row: Expression = 0
            width = 0
            if rows and value is call.output:
                row, width = rows.first, call.window.x.output
            elif rows and readings and readings[0].value is value:
                window = readings.pop(0).window
                row, width = _first_row_read(window, rows.first), window.x.input
            row_bytes = width * stride_of(value, self._strides)
            if value.is_constant:
                return InConstant(value, row * row_bytes)
            row -= held_from.get(self._places[value].buffer, 0)
            return self._plan.address(value, row * row_bytes)

        slots: dict[Slot | None, Address | Expression] = {Slot.SCRATCH: self._scratch(call)}
        if rows:
            slots |= {Slot.FIRST_ROW: rows.first, Slot.ROWS: rows.count}
        arguments = [pointer(x) if isinstance(x, Value) else slots.get(x) for x in call.arguments]
        return Invoke(self._task(call), tuple(arguments), rows)

    def _backward(self, call: Call) -> Step:
        row, count = Variable("row"), self._plan.backward[call]
        invoke = self._invoke(call, Rows(row, minimum(count, call.rows - row)), {})
        loop = Loop(row, range(0, call.rows, count)[::-1], (invoke,))
        return Step((loop,), "It runs from the last row up, since it writes above its input.")

    def _chain(self, chain: Chain) -> Step:
        tick, due, kept = Variable("tick"), Variable("due"), Variable("kept")
        made = {stage: Variable(f"made{i}") for i, stage in enumerate(chain.stages)}
        held_from = {
            self._places[stage.call.output].buffer: Variable(f"held_from{i}")
            for i, stage in enumerate(chain.stages[:-1])
        }

        def make_room(stage: Stage) -> list[Statement]:
            first_needed: Expression = made[stage]
            for reader, axis in stage.readers:
                window = Window(1, axis, axis, 1, 1)
                first_needed = minimum(first_needed, _first_row_read(window, made[reader]))
            held = held_from[self._places[stage.call.output].buffer]
            buffer = self._plan.address(stage.call.output)
            slide = Slide(buffer, stage.row_bytes, kept - held, made[stage] - kept)
            return [Assign(kept, first_needed), slide, Assign(held, kept)]

        turns: list[Statement] = []
        for stage in chain.stages:
            rows = Rows(made[stage], due - made[stage])
            turn = [
                *(make_room(stage) if stage.readers else []),
                self._invoke(stage.call, rows, held_from),
                Assign(made[stage], due),
            ]
            by_now = minimum((tick * stage.rate + stage.lead) >> TICK_BITS, stage.call.rows)
            turns += [Assign(due, by_now), IfPositive(rows.count, tuple(turn))]
        loop = Loop(tick, chain.ticks, tuple(turns))
        return Step((loop,), "These layers take turns, a few rows each, through line buffers.")

    def step(self, unit: Unit) -> Step:
        if isinstance(unit, Chain):
            return self._chain(unit)
        if unit in self._plan.backward:
            return self._backward(unit)
        return Step((self._invoke(unit, Rows(0, unit.rows) if unit.readings else None, {}),))

    def updates(self) -> list[Step]:
        plan = self._plan
        makers = {x: number for layer, number in self.numbers.items() for x in layer.outputs}
        moves = tuple(
            Move(
                plan.address(x.value),
                plan.address(x.updated),
                x.value.nbytes,
                makers.get(x.updated),
            )
            for x in plan.storage.moved_states
        )
        return [Step(moves, "The state takes its new values.")] if moves else []

    def occupants(self) -> list[Occupant]:
        plan, graph = self._plan, self._plan.graph
        makers: dict[Buffer, int] = {}
        for layer in graph.layers:
            for value in layer.outputs:
                makers.setdefault(self._places[value].buffer, self.numbers[layer])
        kinds = {self._places[value].buffer: "output" for value in graph.outputs}
        kinds |= {self._places[value].buffer: "input" for value in graph.inputs}
        last_step = max(len(plan.steps) - 1, 0)
        found = [
            Occupant(
                kind=kinds.get(block.key, "activation"),
                layer=None if kinds.get(block.key) == "input" else makers[block.key],
                address=Address(*plan.regions.locate(offset)),
                size=block.size,
                first_step=max(block.first, 0),
                last_step=min(max(block.last, 0), last_step),
            )
            for block, offset in plan.blocks.items()
        ]
        for index, unit in enumerate(plan.steps):
            call = max(calls_of(unit), key=lambda call: plan.tilings[call].scratch_bytes)
            if size := plan.tilings[call].scratch_bytes:
                number, address = self.numbers[call.layer], self._scratch(call)
                found.append(Occupant("scratch", number, address, size, index, index))
        return found


def _region_bytes(plan: Plan, occupants: list[Occupant]) -> dict[str, int]:
    """None is empty, since C has no empty arrays."""
    sizes = dict.fromkeys(plan.regions.names, ALIGNMENT)
    for occupant in occupants:
        region, end = occupant.address.region, evaluate(occupant.address.offset, {}) + occupant.size
        sizes[region] = max(sizes[region], round_up(end, ALIGNMENT))
    return sizes


def write_schedule(plan: Plan) -> Schedule:
    writer, graph = _Writer(plan), plan.graph
    occupants = writer.occupants()
    states = [plan.address(state.value) for state in graph.states]
    return Schedule(
        graph=graph,
        target=plan.storage.target,
        regions=_region_bytes(plan, occupants)
        | ({STATE: plan.storage.state_bytes} if states else {}),
        inputs=list(map(plan.address, graph.inputs)),
        outputs=list(map(plan.address, graph.outputs)),
        states=states,
        reset=tuple(map(resetting, graph.states, states)),
        steps=[*map(writer.step, plan.steps), *writer.updates()],
        occupants=occupants,
        estimated_cycles=plan.cycles,
    )
