"""Whether the first axis of a model's inputs is a batch. It may as well be time, or tokens."""

import torch
from torch import Tensor

from cortex_m.ir import Graph, Port

_SPREADS = (1 / 64, 1 / 16, 1 / 4)  # of a port's range: one of them should move the outputs


def _noise(port: Port, generator: torch.Generator) -> Tensor:
    given, (low, high) = port.quantization, port.quantization.limits
    steps = [torch.randn(port.shape, generator=generator) * x * (high - low) for x in _SPREADS]
    return (torch.stack(steps) + given.zero_point).clamp(low, high).to(given.dtype)


def _run(graph: Graph, inputs: list[Tensor]) -> list[Tensor]:
    """Integers in and out, but with PyTorch's order of axes."""
    stored = [
        x.permute(0, *(axis + 1 for axis in port.dim_order)).contiguous()
        for port, x in zip(graph.input_ports, inputs, strict=True)
    ]
    return [port.decode(y) for port, y in zip(graph.output_ports, graph.run(stored), strict=True)]


def has_batch_axis(graph: Graph) -> bool:
    """By trial: each row of the outputs must follow from that row of the inputs alone."""
    generator = torch.Generator().manual_seed(0)
    rows = graph.input_ports[0].shape[:1]
    if graph.states or any(port.shape[:1] != rows for port in graph.output_ports):
        return False
    batched = [port.shape[:1] == rows for port in graph.input_ports]
    inputs = [_noise(port, generator) for port in graph.input_ports]
    outputs = _run(graph, inputs)
    # Rows change places, and one of them is taken twice.
    order = [0, *range(rows[0] - 1)]
    moved = [x[:, order] if moves else x for x, moves in zip(inputs, batched, strict=True)]
    return all(y.equal(was[:, order]) for y, was in zip(_run(graph, moved), outputs, strict=True))
