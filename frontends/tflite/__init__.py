"""Reads TensorFlow Lite's files. An integer model keeps TensorFlow Lite Micro's bits."""

from cortex_m.frontends.tflite.importing import import_model

__all__ = ["import_model"]
