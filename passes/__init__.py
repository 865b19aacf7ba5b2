"""From a quantised edge program to `cm::` operators, or to calls of the delegate."""

from cortex_m.passes.convert_to_cortex_m_pass import ConvertToCortexMPass
from cortex_m.passes.fuse_residual_add_pass import FuseResidualAddPass
from cortex_m.passes.partitioner import CortexMPartitioner
from cortex_m.passes.pass_manager import CortexMPassManager
from cortex_m.passes.remove_dead_channels_pass import RemoveDeadChannelsPass

__all__ = [
    "ConvertToCortexMPass",
    "CortexMPartitioner",
    "CortexMPassManager",
    "FuseResidualAddPass",
    "RemoveDeadChannelsPass",
]
