"""Chooses a layer's kernel."""

from cortex_m.ir import Layer
from cortex_m.kernels import families  # noqa: F401 - importing registers the kernels
from cortex_m.kernels.calls import Call
from cortex_m.kernels.registry import NATIVE, candidates
from cortex_m.targets import Target


def choose_call(layer: Layer, target: Target, library: str = NATIVE) -> Call:
    """Another library's kernel where it has one, and otherwise the fastest of ours."""
    ours = min(candidates(layer, target), key=lambda call: call.least_cycles)
    if library == NATIVE or not (theirs := candidates(layer, target, library)):
        return ours
    theirs[0].cycles = ours.least_cycles  # the cost model knows only our kernels
    return theirs[0]
