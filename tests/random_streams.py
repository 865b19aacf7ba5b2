"""Holds a streamed graph to its windowed self."""

import random
import re
import warnings

import torch

import cortex_m
from cortex_m.codegen.pte import write_pte
from cortex_m.passes.stream_pass import stream
from cortex_m.schedule import schedule_graph
from cortex_m.targets import TARGETS
from cortex_m.tests import support
from cortex_m.tests.random_graphs import RandomGraph


def windows_of(steps, shape, axis):
    """What each of these calls sees, with zeros before the first."""
    signal, step = torch.cat([torch.zeros(shape), *steps], axis), steps[0].shape[axis]
    return torch.stack(
        [signal.narrow(axis, (i + 1) * step, shape[axis]) for i in range(len(steps))]
    )


def stream_by_a_step_that_works(graph, axis, step):
    """A step that does not work must be told one that does."""
    try:
        return stream(graph, axis, step)
    except cortex_m.CompileError as error:
        return stream(graph, axis, int(re.search(r"multiples of (\d+)", str(error))[1]))


def assert_same_bits(graph, streamed, target):
    """In the reference and the .pte, until every history has been filled and replaced."""
    (port,), (whole,) = streamed.graph.input_ports, graph.input_ports
    steps = torch.randn(streamed.window // streamed.step + 3, *port.shape)
    expected = graph.run([whole.encode(windows_of(steps, whole.shape, streamed.axis))])
    pte, inputs = write_pte(schedule_graph(streamed.graph, TARGETS[target])), [port.encode(steps)]
    for results in (streamed.graph.run(inputs), support.run_pte(pte, inputs)):
        assert all(map(torch.equal, results, expected))


def check_streams(seed, on_device=False, weight_bits=8):
    """Along every axis of one random model. Returns the share of its work that each leaves."""
    model, choices = RandomGraph(seed, streamable=seed % 2 == 0), random.Random(seed)
    target = support.ONE_TARGET_PER_ISA[seed % 3]
    options = choices.choice(({}, {"weights": "per-channel"}, {"activations": "int16"}))
    calls, shares = support.noise_calls([model.shape], 4, seed), []

    def compiled(**streaming):
        given = options | streaming | support.NO_SEARCH
        with warnings.catch_warnings(action="ignore"):
            return cortex_m.compile(model, calls, target, weight_bits=weight_bits, **given)

    graph = compiled()._graph
    for axis, size in enumerate(model.shape):
        streamed = stream_by_a_step_that_works(graph, axis, choices.randint(1, min(size, 3)))
        assert_same_bits(graph, streamed, target)
        shares.append(sum(streamed.shares.values()) / max(len(streamed.shares), 1))
        if on_device and axis == 2:
            steps = support.noise_calls([streamed.graph.input_ports[0].shape], size + 3, seed)
            support.assert_all_agree(compiled(stream_axis=axis, stream_step=streamed.step), steps)
    return shares
