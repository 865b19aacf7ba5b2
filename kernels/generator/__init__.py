"""Writes the C and C++ that follow from the kernels' descriptions."""
