"""Every module imports, and imports run one way."""

import ast
import importlib
from graphlib import TopologicalSorter

from cortex_m.tests.support import ROOT

# From the bottom up. A folder may import those that it lists, and the modules at the root.
MAY_IMPORT = {
    "targets": "",
    "ir": "",
    "ops": "ir",
    "kernels": "ir ops targets",
    "frontends": "ir kernels ops",
    "quantizer": "frontends ir ops",
    "schedule": "ir kernels ops targets",
    "codegen": "ir kernels ops schedule targets",
    "passes": "codegen frontends ir kernels ops schedule targets",
    "simulator": "targets",
    "report": "targets",
    "packages": "targets",
    "compiler": "codegen frontends ir kernels ops passes quantizer report schedule simulator "
    "targets",
    "cli": "compiler packages report simulator targets",
}
MODULES = {
    ".".join(["cortex_m", *path.relative_to(ROOT).with_suffix("").parts]).removesuffix(
        ".__init__"
    ): path
    for folder in (*MAY_IMPORT, "bench")
    for path in (ROOT / folder).rglob("*.py")
}


def imports_of(module):
    for node in ast.walk(ast.parse(MODULES[module].read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in MODULES else node.module for name in names)


def test_every_module_imports():
    assert len(MODULES) > 100
    for module in MODULES:
        if not module.endswith("__main__"):
            importlib.import_module(module)


def test_a_folder_imports_only_those_below_it():
    upward = [
        (module, imported)
        for module in MODULES
        if (folder := module.split(".")[1]) in MAY_IMPORT
        for imported in imports_of(module)
        if imported in MODULES
        and imported.split(".")[1] not in (folder, *MAY_IMPORT[folder].split())
    ]
    assert upward == []


def test_no_modules_import_each_other():
    order = TopologicalSorter({module: imports_of(module) for module in MODULES}).static_order()
    assert set(MODULES) <= set(order)


def test_upstreams_backend_is_not_used():
    assert not [m for m in MODULES if any("backends.cortex_m" in name for name in imports_of(m))]
