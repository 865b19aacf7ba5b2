"""Each core's rules for estimating cycles. docs/benchmarks.md gives their sources and limits.

Memory has no wait states here. Flags never hold an instruction up, and one whose condition fails
costs as much as if it had held.
"""

from cortex_m.simulator.instructions import Instruction
from cortex_m.simulator.timings.dual_issue import M7, M85
from cortex_m.simulator.timings.m55 import M55
from cortex_m.simulator.timings.pipeline import Core
from cortex_m.simulator.timings.single_issue import M3, M4, M33, M0Plus

TIMINGS: dict[str, Core] = {
    "m0plus": M0Plus(),
    "m3": M3(),
    "m4": M4(),
    "m33": M33(),
    "m7": M7(),
    "m55": M55(),
    "m85": M85(),
}

__all__ = ["TIMINGS", "Instruction"]
