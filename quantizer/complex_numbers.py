"""Rewrites complex tensors as their real and imaginary parts.

Each node that makes one is replaced by real operators and a `torch.complex`, and whatever reads it
then takes that node's arguments instead. One that is still read at the end is refused.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule, Node, map_arg
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

from cortex_m.ops import aten
from cortex_m.quantizer import roles, transforms
from cortex_m.quantizer.editing import evaluate, is_constant, replace

# These treat both parts alike.
_LINEAR = frozenset(
    "cat concat stack getitem sum mean neg pad constant_pad_nd mT numpy_T movedim moveaxis "
    "swapaxes swapdims resolve_conj resolve_neg".split()
) | (aten.MOVEMENT - {"view", "_unsafe_view"})
_CONJUGATES = ("conj", "_conj", "conj_physical", "_conj_physical")


@dataclass(frozen=True)
class _Complex:
    """A real operand has None for its imaginary part."""

    real: Any
    imag: Any = None

    @classmethod
    def of(cls, x: Any) -> "_Complex":
        if isinstance(x, complex):
            return cls(x.real, x.imag)
        return x if isinstance(x, _Complex) else cls(x)


def _is_complex(item: Any) -> bool:
    values = tree_leaves(item.meta.get("val")) if isinstance(item, Node) else []
    return any(torch.is_tensor(value) and value.is_complex() for value in values)


def _sum(a: Any, b: Any, factor: float) -> Any:
    """a + factor * b, where None is zero."""
    if b is None:
        return a
    if a is None:
        return b if factor == 1 else b * factor
    return a - b if factor == -1 else a + (b if factor == 1 else b * factor)


def _product(multiply: Callable[[Any, Any], Any], first: Any, second: Any) -> _Complex:
    def times(a: Any, b: Any) -> Any:
        is_zero = any(x is None or (isinstance(x, float) and x == 0) for x in (a, b))
        return None if is_zero else multiply(a, b)

    a, b = _Complex.of(first), _Complex.of(second)
    return _Complex(
        _sum(times(a.real, b.real), times(a.imag, b.imag), -1),
        _sum(times(a.real, b.imag), times(a.imag, b.real), 1),
    )


def _added(first: Any, second: Any, factor: float) -> _Complex:
    a, b = _Complex.of(first), _Complex.of(second)
    return _Complex(_sum(a.real, b.real, factor), _sum(a.imag, b.imag, factor))


def _is_conjugate(a: Any, of: Any) -> bool:
    if not all(isinstance(x, Node) and aten.name_of(x) == "complex" for x in (a, of)):
        return False
    real, imaginary = a.args
    return (
        real is of.args[0] and aten.name_of(imaginary) == "neg" and imaginary.args[0] is of.args[1]
    )


def _is_real_valued(z: Node) -> bool:
    return aten.name_of(z) == "complex" and is_constant(z.args[1]) and not evaluate(z.args[1]).any()


def _in_parts(node: Node) -> Callable[..., Any] | None:
    """The node's function of its arguments, where complex ones come and go as `_Complex`."""
    name, alpha = aten.name_of(node), node.kwargs.get("alpha", 1)

    def on_each(*args: Any) -> Any:
        real, imaginary = (
            node.target(*tree_map_only(_Complex, part, args), **node.kwargs)
            for part in (lambda x: x.real, lambda x: x.imag)
        )
        return tree_map(_Complex, real, imaginary)

    if name in _LINEAR:
        tensors = tree_leaves(node.args[0])
        fills = name.startswith(("pad", "constant_pad")) and aten.arguments_of(node)["value"]
        return on_each if all(map(_is_complex, tensors)) and not fills else None
    if name in ("view", "_unsafe_view") and node.target is not torch.ops.aten.view.dtype:
        return lambda x, shape: _Complex(x.real.reshape(shape), x.imag.reshape(shape))
    if name in ("to", "_to_copy") and node.meta["val"].dtype == node.args[0].meta["val"].dtype:
        return lambda x, *_: x
    if name in _CONJUGATES:
        return lambda x: _Complex(x.real, -x.imag)
    if name in ("real", "imag"):
        return lambda x: getattr(x, name)
    if name == "mul" and (_is_conjugate(*node.args) or _is_conjugate(*node.args[::-1])):
        plain = int(_is_conjugate(*node.args))
        return lambda *xs: _Complex(xs[plain].real.square() + xs[plain].imag.square())
    if name in ("mul", "matmul"):
        return lambda a, b: _product((lambda x, y: x * y) if name == "mul" else torch.matmul, a, b)
    if name in ("add", "sub"):
        return lambda a, b: _added(a, b, alpha if name == "add" else -alpha)
    if name == "div" and not _is_complex(node.args[1]) and not isinstance(node.args[1], complex):
        return lambda a, b: _product(lambda x, y: x / y, a, b)
    if name == "abs" and _is_real_valued(node.args[0]):
        return lambda x: x.real.abs()
    if name in transforms.INVERSE and _is_complex(node.args[0]):
        invert = transforms.inverse_transform(node)
        return invert and (lambda x, *_: invert(x.real, x.imag))
    others: dict[str, Callable[..., Any]] = {
        "abs": lambda x: torch.hypot(x.real, x.imag),
        "view_as_real": lambda x: torch.stack([x.real, x.imag], -1),
        "view_as_complex": lambda x: _Complex(x.select(-1, 0), x.select(-1, 1)),
        "polar": lambda length, angle: _Complex(length * angle.cos(), length * angle.sin()),
    }
    return others.get(name)


def _joined(x: _Complex) -> Tensor:
    given = [part for part in (x.real, x.imag) if torch.is_tensor(part)]
    shape = torch.broadcast_shapes(*(part.shape for part in given))

    def whole(part: Any) -> Tensor:
        part = part if torch.is_tensor(part) else torch.tensor(float(part or 0))
        return part if part.shape == shape else part.expand(shape)

    return torch.complex(whole(x.real), whole(x.imag))


def _rewrite(node: Node, compute: Callable[..., Any]) -> None:
    constants = {
        item: _Complex(value.real.float().contiguous(), value.imag.float().contiguous())
        for item in node.all_input_nodes
        if _is_complex(item) and is_constant(item)
        for value in [evaluate(item).resolve_conj()]
    }
    others = [item for item in node.all_input_nodes if item not in constants]
    if any(_is_complex(item) and aten.name_of(item) != "complex" for item in others):
        return
    parts = (item.args if _is_complex(item) else [item] for item in others)
    sources = list(dict.fromkeys(part for group in parts for part in group))

    def traced(*tensors: Tensor) -> Any:
        given = dict(zip(sources, tensors, strict=True))

        def value(item: Node) -> Any:
            if item in constants:
                return constants[item]
            return _Complex(*map(given.get, item.args)) if _is_complex(item) else given[item]

        return tree_map_only(_Complex, _joined, compute(*map_arg(node.args, value)))

    replace(node, traced, sources)


def _transform(node: Node) -> None:
    if found := transforms.forward_transform(node):
        signal, compute = found
        join: Any = torch.complex if _is_complex(node) else lambda *parts: torch.stack(parts, -1)
        replace(node, lambda x: join(*compute(x)), [signal])


def _invert_real_spectrum(node: Node) -> None:
    """As an autocorrelation or a cepstrum does."""
    if invert := transforms.inverse_transform(node):
        replace(node, lambda x: invert(x, x * 0), node.args[:1])


def remove_complex_numbers(model: GraphModule) -> None:
    # Strides are the export's only until the nodes before them are rewritten.
    strided = [
        node for node in roles.computed_nodes(model.graph) if aten.name_of(node) == "as_strided"
    ]
    for node, unfold in [(node, transforms.as_unfolding(node)) for node in strided]:
        if unfold:
            replace(node, unfold)
    for node in roles.computed_nodes(model.graph):
        if node._erased:
            continue
        if aten.name_of(node) in transforms.FORWARD:
            _transform(node)
        elif aten.name_of(node) == "fft_irfft" and not _is_complex(node.args[0]):
            _invert_real_spectrum(node)
        elif any(map(_is_complex, (node, *node.all_input_nodes))) and (compute := _in_parts(node)):
            _rewrite(node, compute)
    for node in model.graph.nodes:
        if aten.name_of(node) == "complex":  # its parts have its shape
            for user in list(node.users):
                if aten.name_of(user).startswith("sym_size"):
                    user.replace_input_with(node, node.args[0])
