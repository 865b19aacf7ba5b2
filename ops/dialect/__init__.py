"""The `cm::` operators: layers in ExecuTorch's graphs, and in `.pte` files of format 1.

Their schemas and weight layouts are frozen. They run in Python by being read back as layers.
"""

from cortex_m.ops.dialect.library import LIBRARY
from cortex_m.ops.dialect.reading import read_layer
from cortex_m.ops.dialect.schemas import PLAN_VERSION, SCHEMAS, Arguments

__all__ = ["LIBRARY", "PLAN_VERSION", "SCHEMAS", "Arguments", "read_layer"]
