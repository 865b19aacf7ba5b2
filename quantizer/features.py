"""A scale for each feature of an input or output.

Such a port is an affine map between the user's numbers and a tensor that spans -1 to 1 in every
feature. The map's inverse goes into the float graph, where it folds into the neighbouring weights.
"""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.fx import GraphModule, Node

from cortex_m.ir import PerFeature, Quantization
from cortex_m.ops import aten
from cortex_m.quantizer import roles
from cortex_m.quantizer.editing import add_constant, is_constant
from cortex_m.quantizer.ranges import unexplored

# How the tensor behind such a port is stored in 8 bits.
UNIT_RANGE = Quantization(1 / 128, 0)

MOST_FEATURES = 1024
# Below this ratio of the whole range to the narrowest feature's, one scale does nearly as well.
_WORTHWHILE_RATIO = 6
# A feature's range is this many deviations each way, or wider if it was seen to be.
_DEVIATIONS, _MARGIN = 4, 1.1
# A feature's reach is at least this share of its mean, and a 16-bit step this share of the reach.
# That is as fine as float32 itself, in which a zero point then stays exact.
_NARROWEST, _FINEST_STEP = 2.0**-10, 2.0**-14


def widened(needed: Quantization) -> Quantization:
    """UNIT_RANGE in 16 bits. A power of two keeps each feature's zero point whole."""
    scale = 2.0 ** math.ceil(math.log2(needed.scale))
    return replace(needed, scale=min(max(scale, _FINEST_STEP), UNIT_RANGE.scale))


def _merged(low: Tensor, high: Tensor) -> tuple[Tensor, Tensor]:
    """Gives features one range where none loses over a bit by it, as then a table can apply it."""
    groups: list[tuple[float, float, list[int]]] = []
    for feature in (high - low).argsort(descending=True).tolist():
        own_low, own_high = float(low[feature]), float(high[feature])
        for i, (group_low, group_high, members) in enumerate(groups):
            union = min(group_low, own_low), max(group_high, own_high)
            if union[1] - union[0] <= 2 * (own_high - own_low):
                groups[i] = (*union, [*members, feature])
                break
        else:
            groups.append((own_low, own_high, [feature]))
    low, high = low.clone(), high.clone()
    for group_low, group_high, members in groups:
        low[members], high[members] = group_low, group_high
    return low, high


@dataclass(frozen=True, eq=False)
class FeatureMap:
    """real = normalised * reach + centre, along `axis`. Both are float64, and broadcast."""

    axis: int
    reach: Tensor
    centre: Tensor

    @classmethod
    def along(cls, samples: Tensor, axis: int, consecutive: bool = False) -> "FeatureMap":
        """`samples` is [calls, *shape], and `axis` one of that shape's."""
        rows = samples.double().movedim(axis + 1, 0).flatten(1)
        lowest, highest = rows.aminmax(dim=1)
        middle, spread = (lowest + highest) / 2, _DEVIATIONS * rows.std(1)
        low = torch.minimum(rows.mean(1) - spread, middle + _MARGIN * (lowest - middle))
        high = torch.maximum(rows.mean(1) + spread, middle + _MARGIN * (highest - middle))
        if consecutive:
            by_call = samples.movedim(axis + 1, 0).reshape(len(rows), len(samples), -1).mean(2)
            margin = unexplored(by_call) * (high - low)
            low, high = low - margin, high + margin
        # A feature that never moved may yet do so, as far as any other.
        is_still = lowest == highest
        low, high = _merged(low.where(~is_still, low.min()), high.where(~is_still, high.max()))

        centre = (low + high) / 2
        reach = torch.maximum((high - low) / 2, centre.abs() * _NARROWEST).float().double()
        step = reach * UNIT_RANGE.scale
        shape = [-1 if i == axis else 1 for i in range(samples.dim() - 1)]
        return cls(axis, reach.reshape(shape), ((centre / step).round() * step).reshape(shape))

    @classmethod
    def best_for(
        cls, samples: Tensor, spared: Collection[int] = (), consecutive: bool = False
    ) -> "FeatureMap | None":
        """Along the axis whose features differ most, if they differ enough. It is not `spared`."""
        span = float(samples.max().clamp(min=0) - samples.min().clamp(max=0))
        axes = [i for i, size in enumerate(samples.shape[1:]) if size <= MOST_FEATURES]
        axes = [i for i in axes if i > 0 or samples.dim() == 2]  # the first is the batch
        axes = [i for i in axes if i not in spared]
        if samples.min() == samples.max() or not axes:
            return None
        maps = (cls.along(samples, axis, consecutive) for axis in axes)
        best = min(maps, key=lambda x: x.reach.log().mean())
        return best if span >= _WORTHWHILE_RATIO * 2 * best.reach.min() else None

    def normalised(self, real: Tensor) -> Tensor:
        return ((real - self.centre) / self.reach).float()

    def real(self, normalised: Tensor) -> Tensor:
        return (normalised * self.reach + self.centre).float()

    def rounded(self, real: Tensor) -> Tensor:
        """What is left of `real` after an 8-bit port."""
        return self.real(UNIT_RANGE.dequantize(UNIT_RANGE.quantize(self.normalised(real))))

    def of_port(self, normalised: Quantization) -> PerFeature:
        scales = (normalised.scale * self.reach.flatten()).float()
        zero_points = normalised.zero_point - (self.centre.flatten() / scales).round().long()
        return PerFeature(self.axis, tuple(scales.tolist()), tuple(zero_points.tolist()))


def _uniform(values: Tensor) -> Tensor | float:
    return float(values.flatten()[0]) if values.unique().numel() == 1 else values.float()


def _affine(source: Node, reader: Node, scale: Tensor, shift: Tensor) -> Node:
    """`source * scale + shift`, put in before `reader` and credited to `source`'s module."""
    result = source
    for op, values, neutral in (("mul", scale, 1), ("add", shift, 0)):
        if not (values == neutral).all():
            given = _uniform(values)
            operand = add_constant(reader, given) if isinstance(given, Tensor) else given
            with reader.graph.inserting_before(reader):
                target = getattr(torch.ops.aten, op).Tensor
                result = reader.graph.call_function(target, (result, operand))
            result.meta = {
                "val": source.meta["val"],
                "custom": {aten.ORIGIN: aten.origin_of(source)},
            }
    return result


def normalise_input(model: GraphModule, position: int, features: FeatureMap) -> None:
    """Makes the graph take the normalised tensor in place of the real one."""
    given = model.graph.find_nodes(op="placeholder")[position]
    readers = list(given.users)
    real = _affine(given, min(readers), features.reach, features.centre)
    for reader in readers:
        reader.replace_input_with(given, real)


def _unmoved(node: Node, values: Tensor) -> Tensor | None:
    """What a reshape or permutation would turn into `values`, which have its result's shape."""
    if (name := aten.name_of(node)) not in aten.MOVEMENT:
        return None
    shape = aten.shape_of(node.all_input_nodes[0])
    if name in ("reshape", "flatten", "unflatten", "squeeze", "unsqueeze"):
        return values.reshape(shape)
    if name == "transpose":
        return values.transpose(*node.args[1:])
    if name == "permute":
        return values.permute(torch.tensor(node.args[1]).remainder(len(shape)).argsort().tolist())
    return None


def _compact(values: Tensor) -> Tensor:
    for axis in range(values.dim()):
        if (values == values.narrow(axis, 0, 1)).all():
            values = values.narrow(axis, 0, 1)
    return values


def scaled_early(source: Node, reader: Node, scale: Tensor, shift: Tensor) -> Node:
    """A node with `source * scale + shift`, for `reader` alone to read.

    The map moves back through reshapes and into the parts of concatenations, so that it applies
    before their elements have to share a scale.
    """
    shape = aten.shape_of(source)
    scale, shift = scale.expand(shape), shift.expand(shape)
    if source.op == "call_function" and roles.only_user(source) and not is_constant(source):
        if aten.name_of(source) == "cat":
            a = aten.arguments_of(source)
            sizes = [aten.shape_of(part)[a["dim"]] for part in a["tensors"]]
            pieces = scale.split(sizes, a["dim"]), shift.split(sizes, a["dim"])
            if len(set(a["tensors"])) == len(sizes) and all(sizes):
                parts = zip(a["tensors"], *pieces, strict=True)
                source.update_arg(0, [scaled_early(x, source, *own) for x, *own in parts])
                return source
        earlier = _unmoved(source, scale), _unmoved(source, shift)
        if earlier[0] is not None and earlier[1] is not None:
            source.update_arg(0, scaled_early(source.args[0], source, earlier[0], earlier[1]))
            return source
    return _affine(source, reader, _compact(scale), _compact(shift))


def normalise_output(model: GraphModule, position: int, features: FeatureMap) -> None:
    """Makes a canonical graph return the normalised tensor. It needs `refold` afterwards."""
    output = model.graph.output_node()
    results = list(output.args[0])
    scale, shift = 1 / features.reach, -features.centre / features.reach
    if results.count(results[position]) > 1:
        results[position] = _affine(results[position], output, scale, shift)
    else:
        results[position] = scaled_early(results[position], output, scale, shift)
    output.update_arg(0, tuple(results))
