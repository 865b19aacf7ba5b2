"""Folds batch normalisation, and other maps `x * scale + shift`, into neighbouring weights."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.fx import GraphModule, Node

from cortex_m.ops import aten
from cortex_m.quantizer import roles, whole_numbers
from cortex_m.quantizer.editing import activations_of, add_constant, evaluate, is_constant, replace
from cortex_m.quantizer.layers import WeightedLayer


@dataclass(frozen=True)
class _Affine:
    """`scale` and `shift` broadcast against `source`."""

    source: Node
    scale: Tensor
    shift: Tensor

    def along(self, axis: int) -> tuple[Tensor, Tensor] | None:
        """The two as vectors along `axis`, if they vary along no other."""
        shape = aten.shape_of(self.source)
        only = [size if i == axis % len(shape) else 1 for i, size in enumerate(shape)]
        if list(torch.broadcast_shapes(self.scale.shape, self.shift.shape, only)) != only:
            return None
        return self.scale.expand(only).flatten(), self.shift.expand(only).flatten()


def _as_affine(node: Node) -> _Affine | None:
    name, sources = aten.name_of(node), activations_of(node)
    if name not in ("batch_norm", "add", "sub", "mul", "div") or len(sources) != 1:
        return None
    source, a = sources[0], aten.arguments_of(node)
    if not roles.is_float(source) or aten.shape_of(source) != aten.shape_of(node):
        return None
    if whole_numbers.quantization(node):  # weights would round it
        return None
    one, zero = torch.ones((), dtype=torch.float64), torch.zeros((), dtype=torch.float64)

    def value(key: str, default: Tensor) -> Tensor:
        return default if a[key] is None else torch.as_tensor(evaluate(a[key])).double()

    if name == "batch_norm":
        if a["training"] or a["input"] is not source:
            return None
        scale = value("weight", one) / (value("running_var", one) + a["eps"]).sqrt()
        shift = value("bias", zero) - value("running_mean", zero) * scale
        shape = (-1, *[1] * (len(aten.shape_of(node)) - 2))
        return _Affine(source, scale.reshape(shape), shift.reshape(shape))
    if is_constant(a["other"]) and not a.get("rounding_mode"):
        other = value("other", one) * a.get("alpha", 1)
        forms = {"add": (one, other), "sub": (one, -other), "mul": (other, zero)}
        return _Affine(source, *forms.get(name, (1 / other, zero)))
    if is_constant(a["self"]) and name != "div":
        first, alpha = value("self", one), one * a.get("alpha", 1)
        forms = {"add": (alpha, first), "sub": (-alpha, first), "mul": (first, zero)}
        return _Affine(source, *forms[name])
    return None


def _fold_into_layer_norm(affine: _Affine) -> bool:
    norm = affine.source
    a = aten.arguments_of(norm)
    shape = tuple(a["normalized_shape"])
    whole = torch.broadcast_shapes(affine.scale.shape, affine.shift.shape, shape)
    if whole.numel() != math.prod(shape) or roles.role_of(norm) is None:
        return False
    weight = affine.scale * (1 if a["weight"] is None else evaluate(a["weight"]))
    bias = affine.scale * (0 if a["bias"] is None else evaluate(a["bias"])) + affine.shift
    for name, value in (("weight", weight), ("bias", bias)):
        a[name] = add_constant(norm, value.expand(whole).reshape(shape), trainable=True)
    norm.args, norm.kwargs = tuple(a.values()), {}
    return True


def _fold_backward(affine: _Affine) -> bool:
    if aten.name_of(affine.source) == "layer_norm" and roles.only_user(affine.source):
        return _fold_into_layer_norm(affine)
    layer = WeightedLayer.of(affine.source) if roles.only_user(affine.source) else None
    if layer is None or (vectors := affine.along(layer.channel_axis)) is None:
        return False
    scale, shift = vectors
    bias = layer.bias() * scale + shift
    if aten.name_of(layer.node.args[1]).startswith("dequantize") and (scale == 1).all():
        a = aten.arguments_of(layer.node) | {"bias": add_constant(layer.node, bias, trainable=True)}
        layer.node.args, layer.node.kwargs = tuple(a.values()), {}  # its weights keep their scales
    else:
        layer.store(layer.weight() * scale.reshape(layer.groups, -1, 1, 1), bias)
    return True


def _fold_forward(affine: _Affine, last: Node) -> bool:
    layers = [WeightedLayer.of(user) for user in last.users]
    for layer in layers:
        if layer is None or affine.along(layer.channel_axis) is None:
            return False
        if layer.reads_zeros and affine.shift.any():  # the padding would need shifting too
            return False
    for layer in filter(None, layers):
        vectors = affine.along(layer.channel_axis) or ()
        scale, shift = (vector.reshape(layer.groups, 1, -1, 1) for vector in vectors)
        weight = layer.weight()
        layer.store(weight * scale, layer.bias() + (weight * shift).sum((2, 3)).flatten())
    return True


def _as_batch_norm(affine: _Affine, last: Node) -> None:
    """A batch normalisation keeps per-channel constants exact, where add and mul round them."""
    rank = len(aten.shape_of(last))
    if rank < 2 or affine.scale.numel() == affine.shift.numel() == 1:
        return
    for axis in (1, rank - 1):
        if vectors := affine.along(axis):
            scale, shift = (vector.float().contiguous() for vector in vectors)
            statistics = torch.zeros_like(scale), torch.full_like(scale, 0.5)

            def normalise(
                x: Tensor, axis: int = axis, constants: tuple = (scale, shift, *statistics)
            ) -> Tensor:
                x = x if axis == 1 else x.transpose(1, axis)
                y = torch.ops.aten.batch_norm(x, *constants, False, 0.0, 0.5, False)
                return y if axis == 1 else y.transpose(1, axis)

            replace(last, normalise, [affine.source])
            return


def fold_affine_maps(model: GraphModule) -> None:
    for node in roles.computed_nodes(model.graph):
        if node._erased or (affine := _as_affine(node)) is None:
            continue
        chain = [node]
        while (user := roles.only_user(chain[-1])) and (then := _as_affine(user)):
            scale, shift = affine.scale * then.scale, affine.shift * then.scale + then.shift
            affine = _Affine(affine.source, scale, shift)
            chain.append(user)
        if not (affine.scale.isfinite().all() and affine.shift.isfinite().all()):
            continue
        if _fold_backward(affine) or _fold_forward(affine, chain[-1]):
            chain[-1].replace_all_uses_with(affine.source)
        else:
            _as_batch_norm(affine, chain[-1])
        for link in reversed(chain):
            if not link._erased and not link.users:
                model.graph.erase_node(link)
