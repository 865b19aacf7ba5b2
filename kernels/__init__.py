"""The C kernels, and the Python that picks one, packs its weights and sizes its scratch."""
