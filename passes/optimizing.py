"""The passes that every graph goes through, however it came in."""

from collections.abc import Callable

from cortex_m.ir import Graph, verify
from cortex_m.kernels.registry import NATIVE
from cortex_m.passes import remove_dead_channels_pass
from cortex_m.passes.fuse_residual_add_pass import fuse_residual_adds


def optimize(
    graph: Graph,
    kernels: str = NATIVE,
    remove_dead_channels: bool = True,
    after_each: Callable[[str, Graph], None] = lambda name, graph: None,
) -> Graph:
    """Works in place. No pass changes an output bit."""
    # Dead channels go first: a fused add would hide a layer's channels from that pass.
    passes = [remove_dead_channels_pass.remove_dead_channels] if remove_dead_channels else []
    passes += [fuse_residual_adds] if kernels == NATIVE else []
    for rewrite in passes:
        rewrite(graph)
        after_each(rewrite.__name__, verify(graph))
    return graph
