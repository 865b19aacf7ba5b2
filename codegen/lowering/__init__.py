"""One file per operator family. Importing this registers them all."""

from cortex_m.codegen.lowering import convolution, elementwise, normalization, pooling, sequence

__all__ = ["convolution", "elementwise", "normalization", "pooling", "sequence"]
