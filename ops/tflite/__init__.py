"""Operators whose arithmetic is TensorFlow Lite Micro's, where ours rounds otherwise."""

from cortex_m.ops.tflite import elementwise, rows, sequence

__all__ = ["elementwise", "rows", "sequence"]
