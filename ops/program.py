"""A graph of `cm::` operators as a plain list: what the later stages read, and the host runs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from math import prod
from typing import Any

import torch
from torch import Tensor

from cortex_m.ops.arithmetic import Quantization
from cortex_m.ops.dialect import Arguments, Operator


@dataclass(eq=False)
class Value:
    """An activation: contiguous, and constant if it has `data`."""

    shape: tuple[int, ...]
    dtype: torch.dtype = torch.int8
    data: Tensor | None = None

    @property
    def count(self) -> int:
        return prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.count * self.dtype.itemsize


@dataclass(frozen=True)
class Port:
    """How a model's input or output, of PyTorch's `shape`, lies in memory."""

    shape: tuple[int, ...]
    dim_order: tuple[int, ...]
    quantization: Quantization
    is_index: bool = False

    @property
    def stored_shape(self) -> tuple[int, ...]:
        return tuple(self.shape[axis] for axis in self.dim_order)

    def encode(self, samples: Tensor) -> Tensor:
        """From float [samples, *shape] to the device's integers."""
        order = [0, *(axis + 1 for axis in self.dim_order)]
        return self.quantization.quantize(samples).permute(order).contiguous()

    def decode(self, samples: Tensor) -> Tensor:
        order = [0, *(self.dim_order.index(axis) + 1 for axis in range(len(self.shape)))]
        samples = samples.reshape(len(samples), *self.stored_shape).permute(order).contiguous()
        return samples.long() if self.is_index else self.quantization.dequantize(samples)


@dataclass(frozen=True)
class Probe:
    """Ties a layer's first output to the float tensor `name`: element i of that is `index[i]`."""

    name: str
    index: Tensor
    quantization: Quantization


@dataclass(eq=False)
class Layer:
    """Activations in `arguments` are Values; weights and tables are tensors."""

    operator: Operator
    arguments: Arguments
    outputs: list[Value]
    module: str = ""
    probe: Probe | None = None

    @classmethod
    def create(cls, operator: Operator, module: str = "", /, **arguments: Any) -> "Layer":
        bound = operator.bind([arguments[name] for name in operator.argument_names])
        return cls(operator, bound, [Value(*type_) for type_ in operator.shapes(bound)], module)

    @property
    def inputs(self) -> list[Value]:
        found: list[Value] = []
        for name in self.operator.activations:
            value = getattr(self.arguments, name)
            found += value if isinstance(value, list) else [value] * (value is not None)
        return found


@dataclass
class Program:
    """Ports describe the inputs and outputs when those are integers, and are empty otherwise."""

    inputs: list[Value]
    layers: list[Layer] = field(default_factory=list)
    outputs: list[Value] = field(default_factory=list)
    input_ports: list[Port] = field(default_factory=list)
    output_ports: list[Port] = field(default_factory=list)

    def readers(self) -> dict[Value, list[Layer | None]]:
        """Who reads each value, once per use. None stands for the model's caller."""
        readers: dict[Value, list[Layer | None]] = {value: [] for value in self.inputs}
        for layer in self.layers:
            readers.update({value: [] for value in layer.outputs})
            for value in layer.inputs:
                readers.setdefault(value, []).append(layer)
        for value in self.outputs:
            readers.setdefault(value, []).append(None)
        return readers

    def remove_unused_layers(self) -> None:
        needed, kept = set(self.outputs), []
        for layer in reversed(self.layers):
            if needed.intersection(layer.outputs):
                needed.update(layer.inputs)
                kept.append(layer)
        self.layers = kept[::-1]

    def trace(self, inputs: Sequence[Tensor]) -> Iterator[tuple[Value, Tensor]]:
        """Runs the references on [samples, *shape] inputs, yielding every value as it is made."""
        known = dict(zip(self.inputs, inputs, strict=True))
        yield from list(known.items())
        uses = {value: len(readers) for value, readers in self.readers().items()}

        def fetch(value: Value) -> Tensor:
            if value.data is not None:
                return value.data.expand(len(inputs[0]), *value.shape)
            uses[value] -= 1
            return known[value] if uses[value] else known.pop(value)

        for layer in self.layers:
            results = layer.operator.run(layer.arguments, fetch)
            for value, result in zip(layer.outputs, results, strict=True):
                known[value] = result
                yield value, result

    def run(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        results = {value: tensor for value, tensor in self.trace(inputs) if value in self.outputs}
        return [results[value] for value in self.outputs]

    @property
    def samples_at_once(self) -> int:
        """A batch for `run` that keeps the references' memory modest."""
        values = [*self.inputs, *(value for layer in self.layers for value in layer.outputs)]
        return max(1, min(4096, (1 << 19) // max(value.count for value in values)))
