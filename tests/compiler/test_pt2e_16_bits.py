"""The routes from `prepare_pt2e`, with 16-bit activations."""

from functools import cache

import pytest
import torch
from executorch.exir import EdgeProgramManager, to_edge, to_edge_transform_and_lower
from torch import nn
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_qat_pt2e

import cortex_m
from cortex_m.frontends.dialect import PORTS
from cortex_m.ops import aten
from cortex_m.passes import ConvertToCortexMPass, CortexMPartitioner, CortexMPassManager
from cortex_m.quantizer import CortexMQuantizer
from cortex_m.tests import support
from cortex_m.tests.support import Lambda, decibels

CALLS = support.noise_calls([(1, 3, 6, 6)], 8, 0)
SAMPLES = torch.stack([x for (x,) in CALLS])
QUANTIZERS = {
    "int8": CortexMQuantizer,
    "int16": lambda: CortexMQuantizer(activations="int16"),
    "head": lambda: CortexMQuantizer().set_module_activations("head", "int16"),
}
ONE_CALL = ["executorch_call_delegate"]


@cache
def model():
    def forward(m, x):
        y = m.pool(m.conv(x))
        return m.head((y * y.sigmoid() + y).flatten(1))

    torch.manual_seed(0)
    head = nn.Sequential(nn.Linear(16, 40), nn.Softmax(1))
    conv = nn.Conv2d(3, 4, 3)
    # Weights that int8 holds exactly leave only the activations' rounding.
    for layer in (conv, head[0]):
        layer.weight.data = torch.randint(-127, 128, layer.weight.shape) / 1024
        layer.weight.data.view(-1)[0] = 127 / 1024
    return Lambda(forward, conv=conv, pool=nn.MaxPool2d(2), head=head)


@cache
def converted(widths):
    return support.converted(model(), CALLS, QUANTIZERS[widths]())


def exported(widths):
    return torch.export.export(converted(widths), CALLS[0])


def calls_in(program):
    return [name for name in map(aten.name_of, program.graph.nodes) if name not in ("", "getitem")]


def run_both_ways(program, samples):
    """The runtime's outputs, which must be Python's."""
    module = program.module()
    in_python = support.float_outputs(module, [(x,) for x in samples])
    in_runtime = support.run_pte(EdgeProgramManager(program).to_executorch().buffer, [samples])
    for python, runtime in zip(in_python, in_runtime, strict=True):
        assert python.dtype == runtime.dtype and python.equal(runtime)
    return in_runtime


@cache
def by_passes(widths):
    program = CortexMPassManager(to_edge(exported(widths))).transform()
    assert (calls_in(program) == ONE_CALL) == (widths != "int8")
    return run_both_ways(program, SAMPLES)[0]


def snr(outputs):
    return decibels(support.float_outputs(model(), CALLS)[0], outputs)


@pytest.mark.parametrize(("widths", "gain_db"), [("int16", 30), ("head", 15)])
def test_both_routes_agree_and_are_nearer_float_than_int8(widths, gain_db):
    edge = to_edge_transform_and_lower(exported(widths), partitioner=[CortexMPartitioner()])
    (partitioned,) = support.run_pte(edge.to_executorch().buffer, [SAMPLES])
    assert partitioned.equal(by_passes(widths))
    assert snr(partitioned) > snr(by_passes("int8")) + gain_db


def test_integer_io_and_a_second_conversion():
    passes = [*CortexMPassManager.default_passes, ConvertToCortexMPass]
    manager = CortexMPassManager(
        to_edge(exported("head")), passes, target="cortex-m4", integer_io=True
    )
    program = manager.transform()
    (given,), (returned,) = program.graph.output_node().meta[PORTS]
    samples = given.encode(SAMPLES)
    (y,) = run_both_ways(program, samples)
    assert (samples.dtype, y.dtype) == (torch.int8, torch.int16)
    assert returned.decode(y).equal(by_passes("head"))


def test_the_conversion_runs_in_executorchs_own_transform():
    edge = to_edge(exported("int16"))
    pte = edge.transform([ConvertToCortexMPass(edge.exported_program())]).to_executorch().buffer
    assert support.run_pte(pte, [SAMPLES])[0].equal(by_passes("int16"))


@pytest.mark.parametrize(
    "function",
    [
        lambda m, x: nn.functional.max_pool2d(x, 2),
        lambda m, x: x * x.flip(3),
        lambda m, x: (x.argmax(1), x),
    ],
    ids=["pool", "mul", "argmax"],
)
def test_an_int8_schema_is_not_used_for_16_bits(function):
    alone = Lambda(function)
    calls = [(x.to(memory_format=torch.channels_last),) for (x,) in CALLS]
    graph = support.converted(alone, calls, QUANTIZERS["int16"]())
    program = CortexMPassManager(to_edge(torch.export.export(graph, calls[0]))).transform()
    assert calls_in(program) == ONE_CALL
    outputs = run_both_ways(program, torch.cat([x for (x,) in calls[:4]])[:, None])
    for exact, y in zip(support.float_outputs(alone, calls[:4]), outputs, strict=True):
        torch.testing.assert_close(y, exact, rtol=0, atol=5e-3)


def test_compile_takes_a_graph_converted_at_16_bits():
    compiled = cortex_m.compile(converted("int16"), CALLS[0])
    assert compiled(*CALLS[0]).equal(by_passes("int16")[0])


def test_training_at_16_bits_converts():
    graph = torch.export.export(model(), CALLS[0]).module(check_guards=False)
    prepared = prepare_qat_pt2e(graph, QUANTIZERS["int16"]())
    for call in CALLS:
        prepared(*call)
    edge = to_edge(torch.export.export(convert_pt2e(prepared), CALLS[0]))
    (y,) = run_both_ways(CortexMPassManager(edge).transform(), SAMPLES)
    exact = torch.stack([model()(*call) for call in CALLS])
    assert decibels(exact, y) > decibels(exact, by_passes("int8")) + 10
