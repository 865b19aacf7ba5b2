"""The Python libraries are public targets."""

from cortex_m.passes import ConvertToCortexMPass, CortexMPassManager

assert ConvertToCortexMPass in CortexMPassManager.default_passes
