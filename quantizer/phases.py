"""Magnitudes that are given their own phases back, as masking often spells it.

Where a bin is faint, integers cannot say what its phase is. But `mask * |z| * exp(i angle(z))` is
only `mask * z`, and likewise a cosine or a sine leaves a part of z.
"""

from collections.abc import Callable
from functools import reduce
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule, Node

from cortex_m.ops import aten
from cortex_m.quantizer import roles
from cortex_m.quantizer.editing import replace

_PARTS: dict[str, Callable[[Tensor], Tensor]] = {
    "exp": lambda z: z,
    "cos": torch.real,
    "sin": torch.imag,
}


def _named(item: Any, name: str) -> bool:
    return isinstance(item, Node) and aten.name_of(item) == name


def _factors(item: Any) -> list[Any]:
    return [x for arg in item.args for x in _factors(arg)] if _named(item, "mul") else [item]


def _angle_in(factor: Any) -> tuple[Node, str] | None:
    """If it is `exp(1j * angle)`, `cos(angle)` or `sin(angle)`."""
    name = next((name for name in _PARTS if _named(factor, name)), None)
    if name is None:
        return None
    inner = _factors(factor.args[0])
    angles = [x for x in inner if _named(x, "angle")]
    rest = [x for x in inner if not _named(x, "angle")]
    return (angles[0], name) if len(angles) == 1 and rest == [1j] * (name == "exp") else None


def _cancel(node: Node, factors: list[Any], angle: Node, part: str) -> bool:
    """`node` is the product of `factors` and that part of the angle's phasor."""
    z = angle.args[0]
    magnitudes = [x for x in factors if _named(x, "abs") and x.args[0] is z]
    if not magnitudes or not z.meta["val"].is_complex():
        return False
    factors.remove(magnitudes[0])
    sources = list(dict.fromkeys(x for x in (z, *factors) if isinstance(x, Node)))

    def product(*tensors: Tensor) -> Tensor:
        given = dict(zip(sources, tensors, strict=True))
        return reduce(torch.mul, (given.get(x, x) for x in factors), _PARTS[part](given[z]))

    replace(node, product, sources)
    return True


def cancel_phases(model: GraphModule) -> None:
    nodes = roles.computed_nodes(model.graph)
    for node in nodes if any(_named(x, "angle") for x in nodes) else ():
        if _named(node, "polar") and _named(node.args[1], "angle"):
            _cancel(node, _factors(node.args[0]), node.args[1], "exp")
        elif _named(node, "mul"):
            factors = _factors(node)
            for i, found in enumerate(map(_angle_in, factors)):
                if found and _cancel(node, factors[:i] + factors[i + 1 :], *found):
                    break
