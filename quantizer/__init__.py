"""PT2E quantisation for Cortex-M, and the float rewrites that come before it."""

from cortex_m.quantizer.canonicalize import canonicalize
from cortex_m.quantizer.cortex_m_quantizer import CortexMQuantizer
from cortex_m.quantizer.equalization import equalize
from cortex_m.quantizer.rounding import round_weights

__all__ = ["CortexMQuantizer", "canonicalize", "equalize", "round_weights"]
