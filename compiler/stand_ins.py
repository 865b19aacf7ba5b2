"""Inputs for a model that came with its scales, and with no data."""

import torch
from torch import Tensor
from torch.fx import GraphModule, Node

from cortex_m.compiler.exporting import NEEDS_CALIBRATION, is_converted
from cortex_m.compiler.samples import Call
from cortex_m.errors import CompileError
from cortex_m.ir import Graph, Quantization
from cortex_m.ops import aten
from cortex_m.quantizer.states import input_nodes

_CALLS = 16


def _noise(shape: tuple[int, ...], given: Quantization, generator: torch.Generator) -> Tensor:
    """Integers over the whole of the type."""
    low, high = given.limits
    return torch.randint(low, high + 1, shape, generator=generator).to(given.dtype)


def _first_quantization(placeholder: Node) -> Quantization:
    waiting = [placeholder]
    for node in waiting:
        if aten.name_of(node) == "quantize_per_tensor":
            given = aten.arguments_of(node)
            return Quantization(float(given["scale"]), int(given["zero_point"]), given["dtype"])
        waiting += [user for user in node.users if user not in waiting]
    return Quantization(1 / 128, 0)


def calls_for(captured: GraphModule) -> list[Call]:
    if not is_converted(captured):
        raise CompileError(NEEDS_CALIBRATION)
    generator = torch.Generator().manual_seed(0)
    inputs = [(aten.shape_of(node), _first_quantization(node)) for node in input_nodes(captured)]
    return [
        tuple(given.dequantize(_noise(shape, given, generator)) for shape, given in inputs)
        for _ in range(_CALLS)
    ]


def encoded_call_for(graph: Graph) -> list[Tensor]:
    generator = torch.Generator().manual_seed(0)
    return [_noise(port.stored_shape, port.quantization, generator) for port in graph.input_ports]
