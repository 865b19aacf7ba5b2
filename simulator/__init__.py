"""Builds an output folder into firmware, runs it on QEMU, and counts."""

from cortex_m.simulator.firmware import Firmware, Run
from cortex_m.simulator.profile import LayerCost

__all__ = ["Firmware", "LayerCost", "Run"]
