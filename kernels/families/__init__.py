"""One description for each family of kernels: see kernels/interface.py.

Importing this imports every module here, which registers its kernels.
"""

import importlib
import pkgutil

MODULES = [
    importlib.import_module(f"{__name__}.{name}")
    for name in sorted(module.name for module in pkgutil.iter_modules(__path__))
]
