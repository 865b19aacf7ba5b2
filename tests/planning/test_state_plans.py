"""Random integer graphs with state, however it is read, shared, shifted or returned."""

from unittest import mock

import pytest
import torch

import cortex_m
from cortex_m.codegen.pte import write_pte
from cortex_m.compiler import pipeline
from cortex_m.frontends.imported import ImportedGraph
from cortex_m.ir import Graph, Layer, Port, Quantization, State, Value, verify
from cortex_m.ops.drawing import Draw
from cortex_m.ops.elementwise import Add, Lookup
from cortex_m.ops.movement import Cat, Rearrange, Reshape
from cortex_m.schedule import schedule_graph
from cortex_m.schedule.checker import PlanError
from cortex_m.schedule.storage import Storage
from cortex_m.targets import find_target
from cortex_m.tests import support

CALLS = 7


def random_graph(seed):
    """Every value is [rows, width], and those that layers combine have one row."""
    draw = Draw(seed, extreme=False)
    width = draw.pick(1, 3, 4, 18, 40)
    graph = Graph([Value((1, width))])
    rows = [graph.inputs[0]]

    def emit(operator, *operands):
        graph.layers.append(Layer.of(operator, *operands))
        return graph.layers[-1].output

    def cut(x, first, count):
        return emit(Rearrange((count, width), first * width, (count * width,), (1,)), x)

    def new_state(count):
        initial = draw.pick(draw.values(count, width), draw.values(1, width).repeat(count, 1))
        value = Value((count, width))
        graph.states.append(State(f"s{len(graph.states)}", value, value, initial))
        return graph.states[-1]

    plain = [new_state(1) for _ in range(draw.between(1, 3))]
    rows += [state.value for state in plain]
    windows = []
    for _ in range(draw.between(1, 8)):
        a, b, kind = draw.pick(*rows), draw.pick(*rows), draw.pick("add", "table", "view", "past")
        if kind == "past":
            length = draw.between(1, 5)
            history = new_state(length)
            windows.append(window := emit(Cat(0), history.value, a))
            history.updated = cut(window, 1, length)
            rows.append(cut(window, draw.between(0, length), 1))
        elif kind == "add":
            rows.append(emit(Add.drawn(draw), a, b))
        else:
            rows.append(emit(Lookup(draw.values(256)) if kind == "table" else Reshape(a.shape), a))
    for state in plain:
        state.updated = draw.pick(*rows, rows[-1])
    others = draw.pick(*rows[1:], *windows), draw.pick(*rows[1:])
    graph.outputs = list(dict.fromkeys([rows[-1], *others[: draw.between(0, 2)]]))
    graph.remove_unused_layers()
    graph.input_ports, graph.output_ports = (
        [Port(x.shape, (0, 1), Quantization(1, 0)) for x in values]
        for values in (graph.inputs, graph.outputs)
    )
    return verify(graph), draw.values(CALLS, 1, width)


def call_by_call(graph, inputs):
    held, outputs = {x.value: x.initial[None] for x in graph.states}, []
    for call in inputs.split(1):
        known = {graph.inputs[0]: call, **held}
        for layer in graph.layers:
            known.update(zip(layer.outputs, layer.run(known.__getitem__), strict=True))
        held = {x.value: known[x.updated] for x in graph.states}
        outputs.append([known[x] for x in graph.outputs])
    return [torch.cat(parts) for parts in zip(*outputs, strict=True)]


def test_the_reference_and_the_pte_equal_a_plain_loop():
    moved = in_place = 0
    for seed in range(150):
        graph, inputs = random_graph(seed)
        schedule = schedule_graph(graph, find_target(support.ONE_TARGET_PER_ISA[seed % 3]))
        expected = call_by_call(graph, inputs)
        for results in (graph.run([inputs]), support.run_pte(write_pte(schedule), [inputs])):
            assert all(map(torch.equal, results, expected)), seed
        moves = sum(len(step.statements) for step in schedule.steps if not step.tasks)
        moved += moves
        in_place += sum(x.updated is not x.value for x in graph.states) - moves
    assert min(moved, in_place) > 20


@pytest.mark.parametrize("seed", range(3))
def test_the_device_keeps_and_resets_its_state(seed):
    graph, inputs = random_graph(seed + 5)
    imported = ImportedGraph(graph, ["x"], ["y"] * len(graph.outputs), ".tflite")
    with mock.patch.object(pipeline, "import_file", return_value=imported):
        compiled = cortex_m.compile("graph", None, support.ONE_TARGET_PER_ISA[seed])
    run = support.run_on_qemu(compiled, [inputs.repeat(2, 1, 1)], resets=[CALLS])
    for device, expected in zip(run.outputs, call_by_call(graph, inputs), strict=True):
        assert torch.equal(torch.from_numpy(device), expected.repeat(2, 1, 1))


def test_the_checker_sees_a_state_that_is_written_too_early():
    def always_in_place(self, state):
        if self.is_in_arena(state.updated) and state.updated not in self._graph.inputs:
            self.places[state.updated] = self.places[state.value]

    x, old = Value((1, 8)), Value((1, 8))
    update = Layer.of(Lookup(Draw(0).values(256)), x)
    late_reader = Layer.of(Add.drawn(Draw(0)), update.output, old)
    state = State("s", old, update.output, torch.zeros(1, 8, dtype=torch.int8))
    graph = Graph([x], [update, late_reader], [late_reader.output], states=[state])
    schedule_graph(graph, find_target("cortex-m4"))
    with mock.patch.object(Storage, "_update_in_place", always_in_place), pytest.raises(PlanError):
        schedule_graph(graph, find_target("cortex-m4"))
