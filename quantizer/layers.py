"""Convolutions and linear layers of a float graph, seen alike."""

from dataclasses import dataclass
from typing import TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.fx import GraphModule, Node

from cortex_m.ops import aten
from cortex_m.quantizer import roles
from cortex_m.quantizer.editing import add_constant, evaluate, set_weights


@dataclass(frozen=True)
class WeightedLayer:
    """Weights are float64 [groups, outputs of a group, inputs of a group, taps]."""

    node: Node

    @classmethod
    def of(cls, node: Node) -> "WeightedLayer | None":
        return cls(node) if roles.role_of(node) is roles.Role.WEIGHTED else None

    @classmethod
    def all_in(cls, model: GraphModule) -> list["WeightedLayer"]:
        return list(filter(None, map(cls.of, roles.computed_nodes(model.graph))))

    @property
    def input(self) -> Node:
        return self.node.all_input_nodes[0]

    @property
    def groups(self) -> int:
        return aten.arguments_of(self.node).get("groups", 1)

    @property
    def is_transposed(self) -> bool:
        return aten.name_of(self.node) in roles.TRANSPOSED_CONVOLUTIONS

    @property
    def reads_zeros(self) -> bool:
        return self.is_transposed or any(aten.arguments_of(self.node).get("padding", ()))

    @property
    def _shape(self) -> tuple[int, ...]:
        return aten.shape_of(self.node.args[1])

    @property
    def channel_axis(self) -> int:
        """Of the input and the output, counted from the end."""
        return min(1 - len(self._shape), -1)

    def by_groups(self, written: Tensor) -> Tensor:
        """From the shape that the node gives its weights."""
        weight = written.reshape(self.groups, len(written) // self.groups, self._shape[1], -1)
        return weight.transpose(1, 2) if self.is_transposed else weight

    def as_written(self, weight: Tensor) -> Tensor:
        """And back to it."""
        return (weight.transpose(1, 2) if self.is_transposed else weight).reshape(self._shape)

    def weight(self) -> Tensor:
        return self.by_groups(evaluate(self.node.args[1]).double())

    def bias(self) -> Tensor:
        bias = evaluate(aten.arguments_of(self.node)["bias"])
        channels = aten.shape_of(self.node)[self.channel_axis]
        return (
            torch.zeros(channels, dtype=torch.float64)
            if bias is None
            else bias.double().expand(channels)
        )

    def store(self, weight: Tensor, bias: Tensor) -> None:
        set_weights(self.node, self.as_written(weight), bias)

    def patches(self, x: Tensor) -> Tensor:
        """What each output multiplies: [groups, inputs of a group * taps, outputs]."""
        if aten.name_of(self.node) == "linear":
            return x.reshape(-1, x.shape[-1]).T[None]
        a, axes = aten.arguments_of(self.node), len(self._shape) - 2

        def pair(values: list[int], neutral: int) -> tuple[int, ...]:
            return (neutral,) * (2 - axes) + (tuple(values) * 2)[:axes]

        images = x.reshape(-1, x.shape[self.channel_axis], *pair(list(x.shape[-axes:]), 1))
        columns = F.unfold(
            images,
            pair(list(self._shape[2:]), 1),
            pair(a["dilation"], 1),
            pair(a["padding"], 0),
            pair(a["stride"], 1),
        )
        return columns.transpose(0, 1).reshape(self.groups, columns.shape[1] // self.groups, -1)


@dataclass(frozen=True)
class Projection:
    """One of a recurrent layer's two matrices, in `WeightedLayer`'s terms.

    `of` is "input" or "hidden".
    """

    node: Node
    of: str

    @classmethod
    def all_in(cls, model: GraphModule) -> list["Projection"]:
        nodes = roles.computed_nodes(model.graph)
        recurrent = [x for x in nodes if roles.role_of(x) is roles.Role.RECURRENT]
        return [cls(node, of) for node in recurrent for of in ("input", "hidden")]

    def weight(self) -> Tensor:
        return evaluate(aten.arguments_of(self.node)[f"{self.of}_weight"]).double()[None, ..., None]

    def bias(self) -> Tensor:
        return evaluate(aten.arguments_of(self.node)[f"{self.of}_bias"]).double()

    def store(self, weight: Tensor, bias: Tensor) -> None:
        arguments = aten.arguments_of(self.node)
        for name, value in (("weight", weight[0, ..., 0]), ("bias", bias)):
            arguments[f"{self.of}_{name}"] = add_constant(self.node, value, trainable=True)
        self.node.args, self.node.kwargs = tuple(arguments.values()), {}

    def patches(self, x: Tensor, initial: Tensor, sequence: Tensor) -> Tensor:
        """From the layer's input, its first hidden state, and its result."""
        if self.of == "hidden":
            earlier = (
                sequence[:, 1:] if aten.arguments_of(self.node)["reverse"] else sequence[:, :-1]
            )
            x = torch.cat([initial[:, None], earlier], 1)
        return x.flatten(0, 1).T[None]


_Layer = TypeVar("_Layer", WeightedLayer, Projection)


def by_weights(layers: list[_Layer]) -> list[list[_Layer]]:
    """Those with the same weights, which are stored once, come together."""
    by_content: dict[bytes, list[_Layer]] = {}
    for layer in layers:
        weight = layer.weight().flatten()
        key = (weight * 127 / (weight.abs().max() + 1e-30)).round().char().numpy().tobytes()
        by_content.setdefault(key, []).append(layer)
    return list(by_content.values())


def unshared(layers: list[_Layer]) -> list[_Layer]:
    """Those whose weights no other repeats, and so may change without costing flash."""
    return [alike[0] for alike in by_weights(layers) if len(alike) == 1]
