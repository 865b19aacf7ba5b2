"""The C kernels, and the descriptions by which the compiler chooses and calls them."""
