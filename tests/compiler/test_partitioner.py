"""`to_edge_transform_and_lower`, run in ExecuTorch's runtime."""

import warnings

import pytest
import torch
import torch.nn.functional as F
from executorch.exir import to_edge, to_edge_transform_and_lower
from torch import nn

import cortex_m
from cortex_m.passes import CortexMPartitioner
from cortex_m.tests import ordinary_models, support
from cortex_m.tests.support import Lambda


def lowered(graph, call, **options):
    partitioner = CortexMPartitioner(**options)
    edge = to_edge_transform_and_lower(torch.export.export(graph, call), partitioner=[partitioner])
    return edge.to_executorch(), partitioner


def plan_of(program):
    plan = program.executorch_program.execution_plan[0]
    return len(plan.delegates), {operator.name for operator in plan.operators}


def run(program, call):
    return support.load_pte(program.buffer).execute(call)


def with_float_part(model, shape):
    """The lowered program, which gives the quantised graph's answers, and its partitioner."""
    calls = support.noise_calls([shape], 16, 0)
    with warnings.catch_warnings(action="ignore", category=cortex_m.UnsupportedWarning):
        graph = support.converted(model, calls)
    with pytest.warns(cortex_m.UnsupportedWarning, match="ExecuTorch's other kernels"):
        program, partitioner = lowered(graph, calls[0])
    assert support.decibels(graph(*calls[1]), run(program, calls[1])[0]) > 35
    return program, partitioner


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("residual", {"target": "cortex-m4", "ram_budget": 5000}),
        ("lstm", {"target": "cortex-m0plus"}),
        ("transformer", {"kernels": "cmsis-nn"}),
    ],
)
def test_a_supported_model_is_one_delegate_with_compile_s_bits(name, options):
    calls = ordinary_models.samples(name, 4, 0)
    graph = support.converted(ordinary_models.MODELS[name]()[0], calls)
    program, partitioner = lowered(graph, calls[0], **options)
    assert plan_of(program) == (1, set())
    assert partitioner.left_out == []
    compiled = cortex_m.compile(graph, calls, **options)
    (expected,) = compiled.decode(
        compiled.run_integers(compiled.encode(*(x[None] for x in calls[1])))
    )
    assert torch.equal(run(program, calls[1])[0], expected[0])


def test_channels_last_floats_and_an_index():
    def forward(m, x):
        y = m.conv(x)
        return y, y.argmax(1)

    calls = support.noise_calls([(2, 3, 5, 6)], 8, 0)
    graph = support.converted(Lambda(forward, conv=nn.Conv2d(3, 4, 3)), calls)
    call = (calls[0][0].contiguous(memory_format=torch.channels_last),)
    edge = to_edge(torch.export.export(graph, call)).to_backend(CortexMPartitioner())
    y, index = run(edge.to_executorch(), call)
    assert support.decibels(graph(*call)[0], y) > 40
    assert index.dtype == torch.int64 and torch.equal(index, y.argmax(1))


def test_a_skip_connection_around_a_float_layer():
    def forward(m, x):
        y = m.first(x).transpose(2, 3)
        return m.second(m.product(y)) + y

    product = Lambda(lambda _, x: x.prod(1, keepdim=True))
    parts = {"first": nn.Conv2d(3, 4, 3), "product": product, "second": nn.Conv2d(1, 4, 1)}
    program, partitioner = with_float_part(Lambda(forward, **parts), (1, 3, 8, 7))
    delegates, operators = plan_of(program)
    assert delegates == 2 and "aten::prod" in operators
    assert not operators & {"aten::convolution", "aten::add"}
    assert partitioner.left_out == [
        ("prod", "product", "sum logarithms instead, as x.log().sum(dim).exp()")
    ]


def test_token_ids_are_looked_up_outside():
    model = nn.Sequential(nn.Embedding(9, 8), nn.Linear(8, 4)).eval()
    calls = [(ids,) for ids in torch.arange(24).reshape(8, 1, 3) % 9]
    with pytest.warns(cortex_m.UnsupportedWarning, match="embedding in module '0'"):
        program, _ = lowered(support.converted(model, calls), calls[0])
    assert plan_of(program) == (1, {"aten::embedding"})
    assert support.decibels(model(*calls[1]), run(program, calls[1])[0]) > 25


def test_what_only_the_front_end_refuses():
    def forward(m, x):
        return m.second(F.avg_pool2d(m.first(x), 2, divisor_override=-2))

    model = Lambda(forward, first=nn.Conv2d(3, 4, 3), second=nn.Conv2d(4, 4, 1))
    program, partitioner = with_float_part(model, (1, 3, 8, 8))
    assert plan_of(program) == (2, {"aten::avg_pool2d"})
    ((operator, _, reason),) = partitioner.left_out
    assert operator == "avg_pool2d" and "divisor" in reason


def test_bad_options_and_a_budget_that_cannot_be_met():
    for options in ({"target": "z80"}, {"kernels": "other"}, {"ram_budget": 0}):
        with pytest.raises(cortex_m.CompileError, match=r"unknown|ram_budget"):
            CortexMPartitioner(**options)
    calls = support.noise_calls([(1, 64)], 4, 0)
    with pytest.raises(cortex_m.CompileError, match="budget"):
        lowered(support.converted(nn.Linear(64, 4), calls), calls[0], ram_budget=8)


def test_regions_are_refused():
    with pytest.raises(cortex_m.CompileError, match="must be a number here"):
        CortexMPartitioner(ram_budget={"dtcm": 4096, "sram": 4096})
