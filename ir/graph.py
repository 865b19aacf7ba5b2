"""Layers in the order they may run, and how the host runs them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from cortex_m.ir.layer import Layer
from cortex_m.ir.running import Run, layers_behind
from cortex_m.ir.values import Quantization, Shape, State, Value, round_half_away


@dataclass(frozen=True)
class PerFeature:
    """A scale and a zero point for each position along one of PyTorch's axes."""

    axis: int
    scales: tuple[float, ...]
    zero_points: tuple[int, ...]


@dataclass(frozen=True)
class Port:
    """How a model's input or output, of PyTorch's `shape`, lies in memory.

    `quantization` is what its integers mean to the graph. They mean the same to the user, unless
    `features` says otherwise. `file_dtype` is the type that a .tflite has here, if that is another.
    An input that is float there is rounded as that file's own QUANTIZE would round it.
    """

    shape: Shape
    dim_order: tuple[int, ...]
    quantization: Quantization
    is_index: bool = False
    features: PerFeature | None = None
    file_dtype: torch.dtype | None = None

    @property
    def stored_shape(self) -> Shape:
        return tuple(self.shape[axis] for axis in self.dim_order)

    def _scales(self) -> tuple[Tensor, Tensor]:
        """The user's scales and zero points, which broadcast against the samples."""
        if self.features is None:
            given = self.quantization
            return torch.tensor(given.scale, dtype=torch.float32), torch.tensor(given.zero_point)
        shape = [-1 if axis == self.features.axis else 1 for axis in range(len(self.shape))]
        scales = torch.tensor(self.features.scales, dtype=torch.float32)
        return scales.reshape(shape), torch.tensor(self.features.zero_points).reshape(shape)

    def encode(self, samples: Tensor) -> Tensor:
        """From float [samples, *shape] to the device's integers."""
        (scales, zero_points), given = self._scales(), self.quantization
        if self.file_dtype is None:
            steps = torch.round(samples.float() * (1 / scales))
        else:
            steps = round_half_away(samples.float() / scales)
        integers = (
            (steps.nan_to_num(-math.inf).double() + zero_points)
            .clamp(*given.limits)
            .to(given.dtype)
        )
        return integers.permute(0, *(axis + 1 for axis in self.dim_order)).contiguous()

    def decode(self, samples: Tensor) -> Tensor:
        order = [0, *(self.dim_order.index(axis) + 1 for axis in range(len(self.shape)))]
        integers = samples.reshape(len(samples), *self.stored_shape).permute(order).long()
        scales, zero_points = self._scales()
        result = integers if self.is_index else (integers - zero_points).float() * scales
        return result.contiguous()


@dataclass
class Graph:
    """Ports describe the inputs and outputs when those are integers, and are empty otherwise."""

    inputs: list[Value]
    layers: list[Layer] = field(default_factory=list)
    outputs: list[Value] = field(default_factory=list)
    input_ports: list[Port] = field(default_factory=list)
    output_ports: list[Port] = field(default_factory=list)
    states: list[State] = field(default_factory=list)

    @property
    def sources(self) -> list[Value]:
        """What a call starts with."""
        return [*self.inputs, *(state.value for state in self.states)]

    @property
    def results(self) -> list[Value]:
        """What a call must leave."""
        return [*self.outputs, *(state.updated for state in self.states)]

    @property
    def values(self) -> list[Value]:
        """Each once, in order of first appearance."""
        inner = (value for layer in self.layers for value in (*layer.inputs, *layer.outputs))
        return list(dict.fromkeys([*self.sources, *inner, *self.results]))

    def readers(self) -> dict[Value, list[Layer | None]]:
        """Who reads each value, once per use. None stands for the caller, or the next call."""
        readers: dict[Value, list[Layer | None]] = {value: [] for value in self.values}
        for layer in self.layers:
            for value in layer.inputs:
                readers[value].append(layer)
        for value in self.results:
            readers[value].append(None)
        return readers

    def remove_unused_layers(self) -> None:
        self.layers = layers_behind(self.results, self.layers)

    def initial_state(self) -> dict[State, Tensor]:
        return {state: state.initial[None] for state in self.states}

    def trace(
        self, inputs: Sequence[Tensor], held: dict[State, Tensor] | None = None
    ) -> Iterator[tuple[Value, Tensor]]:
        """Runs the references on [calls, *shape] inputs, yielding every value as it is made.

        The calls follow one another from the initial state, or from the state `held`, which is then
        brought up to date.
        """
        given = dict(zip(self.inputs, inputs, strict=True))
        uses = {value: len(readers) for value, readers in self.readers().items()}
        return iter(Run(self.layers, given, uses, self.initial_state() if held is None else held))

    def run(
        self, inputs: Sequence[Tensor], held: dict[State, Tensor] | None = None
    ) -> list[Tensor]:
        """As `trace`, for just the outputs, and for any number of calls."""
        held = self.initial_state() if held is None else held
        parts: dict[Value, list[Tensor]] = {value: [] for value in self.outputs}
        for chunk in zip(*(x.split(self.samples_at_once) for x in inputs), strict=True):
            for value, tensor in self.trace(chunk, held):
                if value in parts:
                    parts[value].append(tensor)
        return [torch.cat(parts[value]) for value in self.outputs]

    @property
    def samples_at_once(self) -> int:
        """A batch for `run` that keeps the references' memory modest."""
        largest = max(value.count for value in self.values if not value.is_constant)
        return max(1, min(4096, (1 << 19) // largest))
