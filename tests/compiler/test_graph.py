"""The typed graph: what is verified, printed and saved."""

from dataclasses import replace

import pytest
import torch
from torch import nn

import cortex_m
from cortex_m.ir import Graph, InvalidGraph, Value, verify
from cortex_m.ir.printing import graph_text
from cortex_m.ir.saving import load_graph, save_graph
from cortex_m.ops.drawing import Draw
from cortex_m.passes import optimizing
from cortex_m.tests.random_layers import WITH_KERNELS


def small_model():
    return nn.Sequential(nn.Conv2d(2, 4, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Conv2d(4, 3, 1)).eval()


@pytest.fixture(scope="module")
def saved():
    return save_graph(cortex_m.compile(small_model(), torch.randn(16, 2, 6, 6))._graph)


@pytest.mark.parametrize("kind", WITH_KERNELS, ids=lambda kind: kind.name)
def test_every_operator_is_saved_whole(kind):
    for seed in range(8):
        draw = Draw(seed)
        layer = kind.example(draw)
        inputs = [x for x in dict.fromkeys(layer.inputs) if not x.is_constant]
        graph = verify(Graph(inputs, [layer], layer.outputs))
        loaded = load_graph(save_graph(graph))
        assert kind.name in graph_text(graph)
        assert graph_text(loaded) == graph_text(graph)
        given = [draw.values(1, *x.shape, dtype=x.dtype) for x in inputs]
        assert all(map(torch.equal, loaded.run(given), graph.run(given)))


def out_of_order(graph):
    graph.layers.reverse()


def wrong_shape(graph):
    graph.layers[0].output.shape = (1, 4, 4, 5)


def wrong_width(graph):
    graph.layers[0].output.dtype = torch.int16


def pool_that_rescales(graph):
    pooled = graph.layers[1].output
    pooled.quantization = replace(pooled.quantization, scale=2 * pooled.quantization.scale)


def stale_zero_point(graph):
    given = graph.inputs[0]
    given.quantization = replace(given.quantization, zero_point=given.quantization.zero_point + 1)


def made_twice(graph):
    graph.layers.append(graph.layers[-1])


def missing_output(graph):
    graph.outputs[0] = Value(graph.outputs[0].shape)


def wrong_port(graph):
    graph.input_ports[0] = replace(graph.input_ports[0], dim_order=(0, 1, 2, 3))


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (out_of_order, "not yet made"),
        (wrong_shape, r"layer 0 \(conv2d in '0'\): its results are"),
        (wrong_width, "quantised to another type"),
        (pool_that_rescales, "must share one quantisation"),
        (stale_zero_point, "it takes a zero point of"),
        (made_twice, "already made"),
        (missing_output, "never made"),
        (wrong_port, "a port does not match"),
    ],
)
def test_a_planted_fault_is_named(saved, fault, message):
    graph = load_graph(saved)
    fault(graph)
    with pytest.raises(InvalidGraph, match=message):
        verify(graph)


def test_a_faulty_pass_stops_the_compile(monkeypatch):
    monkeypatch.setattr(optimizing, "fuse_residual_adds", stale_zero_point)
    with pytest.raises(cortex_m.CompileError, match="it takes a zero point of"):
        cortex_m.compile(small_model(), torch.randn(16, 2, 6, 6))


def test_each_phase_is_dumped(tmp_path):
    cortex_m.compile(small_model(), torch.randn(16, 2, 6, 6), dump=tmp_path)
    phases = {path.stem: path.read_text() for path in sorted(tmp_path.iterdir())}
    assert list(phases) == [
        "1_exported",
        "2_quantised",
        "3_graph",
        "4_remove_dead_channels",
        "5_fuse_residual_adds",
        "6_schedule",
    ]
    assert "aten.max_pool2d" in phases["1_exported"]
    assert "quantize_per_tensor" in phases["2_quantised"]
    assert "max_pool2d(" in phases["3_graph"]
    assert "cm_max_pool2d" in phases["6_schedule"]
