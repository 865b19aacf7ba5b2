"""The cost model's events in the C that several families of kernels share."""
