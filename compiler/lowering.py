"""From an integer graph to its schedule. Nothing here may change an output bit."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor
from torch.fx import GraphModule

from cortex_m.compiler.console import stage
from cortex_m.compiler.options import Options
from cortex_m.ir import Graph, Port, require
from cortex_m.passes.optimizing import optimize
from cortex_m.passes.stream_pass import Streamed, stream
from cortex_m.schedule import Schedule, schedule_graph
from cortex_m.schedule.flash_budget import schedule_within_flash
from cortex_m.schedule.flash_regions import FlashPlaces, schedule_in_regions

AfterPhase = Callable[[str, GraphModule | Graph | Schedule], None]

_MOST_CALLS_CHECKED, _CALLS_CHECKED_WITH_STATE = 1024, 4


@dataclass(frozen=True)
class Lowered:
    """`graph` takes a whole window, even if the schedule's is `streamed`."""

    graph: Graph
    schedule: Schedule
    streamed: Streamed | None
    flash: FlashPlaces | None

    def as_one_call(self, inputs: list[Tensor]) -> list[Tensor]:
        """Of what `graph` takes, the part from its middle that the schedule takes."""
        parts = []
        for x, value in zip(inputs, self.schedule.graph.inputs, strict=True):
            starts = ((whole - size) // 2 for whole, size in zip(x.shape, value.shape, strict=True))
            middle = (slice(start, start + n) for start, n in zip(starts, value.shape, strict=True))
            parts.append(x[tuple(middle)].contiguous())
        return parts


def _noise(port: Port, calls: int, generator: torch.Generator) -> Tensor:
    """As floats, spread over about half of the port's range."""
    given, (low, high) = port.quantization, port.quantization.limits
    steps = torch.randn(calls, *port.stored_shape, generator=generator) * (high - low) / 8
    return port.decode((steps + given.zero_point).clamp(low, high))


def _check_streaming(graph: Graph, streamed: Streamed) -> None:
    """Holds it to the window's bits on noise, at the start and once every history is full."""
    generator, step, window = torch.Generator().manual_seed(0), streamed.step, streamed.window
    count = min(window // step + 2, _MOST_CALLS_CHECKED)
    checked = range(_CALLS_CHECKED_WITH_STATE) if graph.states else [0, count - 1]
    steps, windows = [], []
    for whole, port in zip(graph.input_ports, streamed.graph.input_ports, strict=True):
        calls = _noise(port, checked[-1] + 1, generator)
        steps.append(port.encode(calls))
        seen = calls[list(checked)]
        if whole.shape != port.shape:
            signal = torch.cat([torch.zeros(whole.shape), *calls], streamed.axis)
            seen = torch.stack(
                [signal.narrow(streamed.axis, (i + 1) * step, window) for i in checked]
            )
        windows.append(whole.encode(seen))
    for given, wanted in zip(streamed.graph.run(steps), graph.run(windows), strict=True):
        require(given[list(checked)].equal(wanted), "streaming changed the model's results")


def _scheduled(graph: Graph, options: Options) -> tuple[Schedule, FlashPlaces | None]:
    if options.flash_budget is None:
        return schedule_graph(graph, options.target, options.kernels, options.ram_budget), None
    within = partial(schedule_within_flash, graph, options.target, options.ram_budget)
    if isinstance(options.flash_budget, Mapping):
        return schedule_in_regions(within, options.flash_budget)
    return within(options.flash_budget), None


def lower(graph: Graph, options: Options, after_phase: AfterPhase) -> Lowered:
    """Works on `graph` in place."""
    after_phase("graph", graph)
    optimize(graph, options.kernels, options.remove_dead_channels, after_phase)
    streamed = None
    if options.stream_axis is not None and options.stream_step is not None:
        with stage("Streaming"):
            streamed = stream(graph, int(options.stream_axis), int(options.stream_step))
            _check_streaming(graph, streamed)
        after_phase("stream", streamed.graph)
    with stage("Planning memory"):
        schedule, flash = _scheduled(streamed.graph if streamed else graph, options)
    after_phase("schedule", schedule)
    return Lowered(graph, schedule, streamed, flash)
