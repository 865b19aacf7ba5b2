"""The kernels' C interfaces, by family. kernels/interface.py explains the vocabulary."""
