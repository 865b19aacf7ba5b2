"""The table of kernels. kernels/families/ fills it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from cortex_m.ir import Layer, Operator
from cortex_m.kernels.calls import Call
from cortex_m.ops.convolution import Weighted
from cortex_m.targets import Target

NATIVE, CMSIS_NN = LIBRARIES = ("native", "cmsis-nn")

# From an operator, its layer and a core to the call, or to None where the kernel does not apply.
# A kernel with several micro-kernels lists a call for each that applies.
Lower = Callable[[Any, Layer, Target], Call | list[Call] | None]


@dataclass(frozen=True)
class Kernel:
    covers: tuple[type[Operator], ...]
    lower: Lower
    library: str
    nibbles: bool  # it takes the layers that have 4-bit weights, and no others


KERNELS: list[Kernel] = []


def kernel(
    *covers: type[Operator], library: str = NATIVE, nibbles: bool = False
) -> Callable[[Lower], Lower]:
    def register(lower: Lower) -> Lower:
        KERNELS.append(Kernel(covers, lower, library, nibbles))
        return lower

    return register


def candidates(layer: Layer, target: Target, library: str = NATIVE) -> list[Call]:
    """Every way that one library has to run the layer."""
    op = layer.operator
    nibbles = isinstance(op, Weighted) and op.has_nibbles
    covering = [
        each
        for each in KERNELS
        if (each.library, each.nibbles) == (library, nibbles) and isinstance(op, each.covers)
    ]
    calls: list[Call] = []
    for offered in filter(None, (each.lower(op, layer, target) for each in covering)):
        calls += offered if isinstance(offered, list) else [offered]
    return calls
