"""The `.pte` that `compile` writes, and the delegate that runs it."""

import struct
from dataclasses import replace
from functools import cache
from itertools import count, islice

import pytest
import torch
from executorch.exir import schema
from executorch.exir._serialize._program import deserialize_pte_binary, serialize_pte_binary
from torch import nn

import cortex_m
from cortex_m.bench import delegate
from cortex_m.codegen.blob import with_checksum
from cortex_m.codegen.pte import write_pte
from cortex_m.ir import Graph, Port, Quantization
from cortex_m.kernels import catalogue
from cortex_m.kernels.interface import Function
from cortex_m.kernels.layouts import id_of
from cortex_m.ops.drawing import Draw
from cortex_m.schedule import schedule_graph
from cortex_m.schedule.expressions import Variable
from cortex_m.schedule.statements import Assign, Loop, Step
from cortex_m.targets import TARGETS
from cortex_m.tests import blobs, support
from cortex_m.tests.random_layers import WITH_KERNELS, layer_in_cmsis_nn

M55 = TARGETS["cortex-m55"]
CALLS = support.noise_calls([(1, 4, 12, 10)], 4, 0)
BUDGET = 3200


@cache
def compiled(**options):
    torch.manual_seed(0)
    widen = nn.Conv2d(4, 32, 1), nn.ReLU(), nn.Conv2d(32, 32, 3, padding=1, groups=32), nn.ReLU()
    block = nn.Sequential(*widen, nn.Conv2d(32, 4, 1))
    model = support.Lambda(lambda m, x: x + m.block(x), block=block)
    return cortex_m.compile(model, CALLS, **options)


def schedule_of(**options):
    return schedule_graph(compiled()._graph, M55, **options)


def inputs_and_answers():
    inputs = compiled().encode(*map(torch.stack, zip(*CALLS, strict=True)))
    return inputs, compiled().run_integers(inputs)[0]


def edited(edit):
    """The `.pte`, after `edit` has had its program."""
    stored = deserialize_pte_binary(compiled().pte)
    edit(stored.program)
    return bytes(serialize_pte_binary(stored))


def with_blob(blob):
    return edited(lambda program: setattr(program.backend_delegate_data[0], "data", blob))


@pytest.mark.parametrize("options", [{}, {"ram_budget": BUDGET}, {"kernels": "cmsis-nn"}], ids=str)
def test_it_has_the_c_s_arena_and_bits(options):
    model, (inputs, answers) = compiled(**options), inputs_and_answers()
    plan = deserialize_pte_binary(model.pte).program.execution_plan[0]
    planned = sum(plan.non_const_buffer_sizes)
    assert planned == model.report["pte_arena_bytes"] == model.report["arena_bytes"]
    assert any(layer["streamed"] for layer in model.report["layers"]) or "ram_budget" not in options
    assert (b"cm_cmsis_nn_conv2d" in model.pte) == ("kernels" in options)
    assert torch.equal(support.run_pte(model.pte, inputs)[0], answers)


def test_the_host_s_twins_of_cmsis_nn_give_the_reference_s_bits():
    functions = set()
    for seed in range(120):
        draw = Draw(seed, extreme=False)
        layer = layer_in_cmsis_nn(draw)
        graph = Graph(layer.inputs, [layer], layer.outputs)
        graph.input_ports, graph.output_ports = (
            [Port(x.shape, tuple(range(len(x.shape))), Quantization(1, 0)) for x in values]
            for values in (graph.inputs, graph.outputs)
        )
        schedule = schedule_graph(graph, M55, "cmsis-nn")
        functions.add(schedule.tasks[0].call.function)
        inputs = [draw.values(1, *x.shape) for x in graph.inputs]
        assert torch.equal(support.run_pte(write_pte(schedule), inputs)[0], graph.run(inputs)[0])
    assert functions >= {f for f in catalogue.every(Function) if f.library == "cmsis-nn"}


def test_tensors_that_lie_elsewhere_and_an_arena_from_the_temporary_allocator():
    def without_arena(program):
        program.execution_plan[0].chains[0].instructions[0].instr_args.args.pop()

    inputs, answers = inputs_and_answers()
    assert torch.equal(support.run_pte(edited(without_arena), inputs)[0], answers)


@pytest.mark.parametrize(
    ("value", "change", "message"),
    [
        (1, {"sizes": [1, 12, 10, 3]}, "an output: it has the wrong size"),
        (1, {"scalar_type": schema.ScalarType.BYTE}, "an output: it has the wrong type"),
        (2, {"sizes": [100]}, "the arena: it is too small"),
    ],
)
def test_arguments_that_do_not_match(value, change, message, capfd):
    pte = edited(lambda program: vars(program.execution_plan[0].values[value].val).update(change))
    with pytest.raises(RuntimeError):
        support.run_pte(pte, inputs_and_answers()[0])
    assert message in capfd.readouterr().err


def test_a_damaged_or_later_file_is_refused_when_it_is_loaded():
    pte, blob = compiled().pte, delegate.blob_in(compiled().pte)
    flipped = bytearray(pte)
    flipped[pte.index(blob) + len(blob) // 2] ^= 1
    for damaged in (flipped, pte[:-1], pte[:200], with_blob(blob[:-4]), with_blob(b"CMSB")):
        with pytest.raises(cortex_m.CompileError, match="damaged"):
            support.load_pte(damaged)
    with pytest.raises(cortex_m.CompileError, match="a later cortex_m wrote it"):
        support.load_pte(with_blob(blob[:4] + struct.pack("<I", 2) + blob[8:]))


def test_an_unknown_kernel_is_refused_by_name():
    old, new = (
        struct.pack("<I", id_of(name)) + name.encode() for name in ("cm_conv2d", "cm_conv9d")
    )
    blob = with_checksum(delegate.blob_in(compiled().pte).replace(old, new))
    with pytest.raises(cortex_m.CompileError, match="cm_conv9d: this runtime has no such kernel"):
        support.load_pte(with_blob(blob))


def test_schedules_that_leave_their_arena_overflow_or_never_end():
    schedule, i, j = schedule_of(), Variable("i"), Variable("j")
    turns = range(1 << 30)
    for change, message in (
        ({"regions": {"arena": schedule.arena_bytes - 16}}, "leaves its buffer|out of range"),
        ({"steps": [Step((Loop(i, turns, (Assign(j, j * 2 + 1),)),))]}, "expression overflows"),
        ({"steps": [Step((Loop(i, turns, (Loop(j, turns, ()),)),))]}, "too long to check"),
    ):
        with pytest.raises(cortex_m.CompileError, match=message):
            support.load_pte(write_pte(replace(schedule, **change)))


def small_layers(seed):
    draw = Draw(seed)
    for number in count():
        kind = WITH_KERNELS[number % len(WITH_KERNELS)]
        target = TARGETS[draw.pick(*support.ONE_TARGET_PER_ISA)]
        kernels = draw.pick("native", "native", "cmsis-nn")
        schedule = blobs.schedule_of_layer(kind.example(draw), draw, target, kernels)
        if max(schedule.regions.values()) < 4096 and schedule.tasks[0].call.layer.macs < 20000:
            yield schedule


def test_mutants_with_sound_checksums_stay_within_their_memory(tmp_path):
    entries = [blobs.for_mutation(schedule, 50) for schedule in islice(small_layers(0), 800)]
    entries.append(blobs.for_mutation(schedule_of(ram_budget=BUDGET), 120))
    ran, refused = blobs.mutate(blobs.build_mutator(tmp_path), entries, timeout=600)
    assert min(ran, refused) > 10000


def test_on_the_simulated_m55(tmp_path):
    objects = [*delegate.build_interpreter(M55, tmp_path), support.kernel_archive(M55.name)]
    inputs, answers = inputs_and_answers()
    run = delegate.run_on_board(compiled(ram_budget=BUDGET), [inputs[0][0]], M55, objects, tmp_path)
    assert run.outputs == answers[0].numpy().tobytes()
    assert run.stack_bytes < 1536
    for options, message in (
        ({"target": "cortex-m4"}, "cm_fused_pair.*compiled for another core"),
        ({"kernels": "cmsis-nn"}, "cm_cmsis_nn_conv2d.*built without CMSIS-NN"),
    ):
        with pytest.raises(cortex_m.SimulationError, match=f"(?s){message}"):
            delegate.run_on_board(compiled(**options), [inputs[0][0]], M55, objects, tmp_path)
