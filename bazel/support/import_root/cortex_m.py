"""Makes the repository's root importable as `cortex_m`, whatever Bazel calls its folder."""

import importlib.util
import sys
from pathlib import Path

_root = Path(__file__).absolute().parents[3]
_spec = importlib.util.spec_from_file_location(
    __name__, _root / "__init__.py", submodule_search_locations=[str(_root)]
)
assert _spec is not None and _spec.loader is not None
sys.modules[__name__] = _package = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(_package)
