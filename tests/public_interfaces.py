"""Lists what users may depend on. As a program, prints the list for tests/data/public.txt."""

import argparse
import ast
import importlib
import inspect
import re

import torch

from cortex_m.cli.main import build_parser
from cortex_m.kernels import catalogue, sources
from cortex_m.kernels.interface import Routine
from cortex_m.ops.dialect import SCHEMAS
from cortex_m.targets import TARGETS, VARIANTS
from cortex_m.tests.support import ROOT

_PYTHON = {
    "cortex_m": None,
    "cortex_m.quantizer": None,
    "cortex_m.passes": None,
    "cortex_m.passes.quantized_linear_fusion_pass": ["QuantizedLinearFusionPass"],
    "cortex_m.ops.host_runtime": ["load_pte", "load_operator_library", "executorch_include_flags"],
}


def _parameters(name, function):
    """A line for each, so that adding one removes none."""
    yield f"python {name}"
    for position, p in enumerate(inspect.signature(function).parameters.values()):
        where = "keyword" if p.kind is p.KEYWORD_ONLY else position
        yield f"python {name} {where} {p.name}" + (
            "" if p.default is p.empty else f"={p.default!r}"
        )


def _python():
    for module_name, names in _PYTHON.items():
        module = importlib.import_module(module_name)
        for name in names or module.__all__:
            item, path = getattr(module, name), f"{module_name}.{name}"
            if inspect.isfunction(item):
                yield from _parameters(path, item)
                continue
            yield f"python {path}"
            for member, function in inspect.getmembers(item, inspect.isfunction):
                is_public = (
                    not member.startswith("_")
                    or member == "__call__"
                    or (member, name != "CompiledModel") == ("__init__", True)
                )
                if (
                    is_public
                    and function.__module__.startswith("cortex_m")
                    and member not in ("check", "is_per_channel", "rewrite")
                ):
                    yield from _parameters(f"{path}.{member}", function)


def _flags():
    commands = next(a for a in build_parser()._actions if isinstance(a, argparse._SubParsersAction))
    for command, parser in commands.choices.items():
        yield from (
            f"flag {command} {flag}" for action in parser._actions for flag in action.option_strings
        )


def _rules():
    """Starlark's functions parse as Python's."""
    for file in ("defs.bzl", "repositories.bzl"):
        for node in ast.parse((ROOT / "bazel" / file).read_text()).body:
            if isinstance(node, ast.FunctionDef) and not node.name.startswith("_"):
                yield from (f"rule {node.name} {argument.arg}" for argument in node.args.args)


def current():
    header = (sources.ROOT / "include" / "cm_kernels.h").read_text()
    return [
        *_python(),
        *_flags(),
        *_rules(),
        *(f"target {name}" for name in TARGETS | VARIANTS),
        *(f"operator {getattr(torch.ops.cm, name).out._schema}" for name in sorted(SCHEMAS)),
        *(f"packing {r.short_name} {r.packing}" for r in catalogue.every(Routine) if r.packing),
        *(
            f"c {' '.join(function.split())}"
            for function in re.findall(r"^void [^;]*;", header, re.MULTILINE)
        ),
    ]


if __name__ == "__main__":
    print("\n".join(current()))
