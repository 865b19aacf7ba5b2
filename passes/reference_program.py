"""What PyTorch runs in the place of a call of the delegate: the graph's integer reference."""

import torch
from torch import Tensor
from torch.export import ExportedProgram

from cortex_m.ir import Graph, TensorType
from cortex_m.ir.saving import load_graph, save_graph

_LIBRARY = torch.library.Library("cortex_m", "DEF")
_LIBRARY.define(
    "reference(Tensor saved, bool integer_io, Tensor[] inputs, Tensor[] like) -> Tensor[]"
)


def _run(saved: Tensor, integer_io: bool, inputs: list[Tensor], like: list[Tensor]) -> list[Tensor]:
    graph, samples = load_graph(saved.numpy().tobytes()), [x[None] for x in inputs]
    if not integer_io:
        samples = [port.encode(x) for port, x in zip(graph.input_ports, samples, strict=True)]
    outputs = graph.run(samples)
    if not integer_io:
        outputs = [port.decode(y) for port, y in zip(graph.output_ports, outputs, strict=True)]
    results = [torch.zeros_like(tensor) for tensor in like]
    for result, y in zip(results, outputs, strict=False):
        result.copy_(y[0])
    return results


def _fake(
    saved: Tensor, integer_io: bool, inputs: list[Tensor], like: list[Tensor]
) -> list[Tensor]:
    return [torch.empty_like(tensor) for tensor in like]


_LIBRARY.impl("reference", _run, "CompositeExplicitAutograd")
torch.library.register_fake("cortex_m::reference", _fake, lib=_LIBRARY)


class _Reference(torch.nn.Module):
    def __init__(self, graph: Graph, integer_io: bool, results: list[TensorType]) -> None:
        super().__init__()
        saved = torch.frombuffer(bytearray(save_graph(graph)), dtype=torch.uint8)
        self.register_buffer("saved", saved)
        self.integer_io = integer_io
        self.results = results

    def forward(self, *inputs: Tensor) -> list[Tensor]:
        like = [torch.empty(shape, dtype=dtype) for shape, dtype in self.results]
        return torch.ops.cortex_m.reference(self.saved, self.integer_io, list(inputs), like)


def reference_program(
    graph: Graph, integer_io: bool, inputs: list[TensorType], results: list[TensorType]
) -> ExportedProgram:
    """Any `results` beyond the graph's outputs are zeros. No `.pte` holds this program."""
    example = tuple(torch.zeros(shape, dtype=dtype) for shape, dtype in inputs)
    return torch.export.export(_Reference(graph, integer_io, results), example)
