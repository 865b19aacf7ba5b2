"""Installs a lock file as one `py_library`.

rules_python's own pip support takes different arguments from version to version, and a module that
depends on cortex_m picks that version. This also keeps compiled bytecode, which cuts the time to
import torch to a third.
"""

load(":fetching.bzl", "checked")
load(":python.bzl", "precompile")

_BUILD = """
load("@rules_cc//cc:cc_library.bzl", "cc_library")
load("@rules_python//python:defs.bzl", "py_library")

package(default_visibility = ["//visibility:public"])

_TESTS = ["site-packages/" + name + "/**/tests/**" for name in ["networkx", "scipy", "sklearn", "sympy"]]

filegroup(
    name = "files",
    srcs = glob(["site-packages/**"], exclude = ["**/* *", "**/* */**", "**/RECORD"] + _TESTS),
)

py_library(name = "packages", data = [":files"], imports = ["site-packages"])

_INCLUDE = "site-packages/executorch/include"

cc_library(
    name = "executorch_headers",
    hdrs = glob([_INCLUDE + "/**/*.h"], allow_empty = True),
    defines = ["C10_USING_CUSTOM_GENERATED_MACROS"],
    includes = [_INCLUDE, _INCLUDE + "/executorch/runtime/core/portable_type/c10"],
)

toolchain(
    name = "toolchain",
    toolchain = "@cortex_m_python//:runtimes",
    toolchain_type = "@bazel_tools//tools/python:toolchain_type",
)
"""

# Only the CUDA build of torch needs these, and they are several gigabytes.
_FOR_CUDA = ["cuda-", "nvidia-", "triton"]

_TORCH_FOR_CPU = "https://download.pytorch.org/whl/cpu"
_TAKING_CUDA = (
    "Installing the CUDA build of torch, which takes about 5 GB. The CPU build was not found in pip's " +
    "sources or on PyTorch's site, or the lock has no hash of it for this machine and Python."
)

# Folders that nothing imports, and that every sandbox would otherwise link file by file.
_UNUSED = ["bin", "coremltools", "onnx/backend/test", "pandas/tests", "torch/include", "torch/test"]

def _pip_install(ctx, python, requirements, options = []):
    ctx.file("requirements.txt", "\n".join(requirements))
    usual = ["--quiet", "--no-deps", "--require-hashes", "--no-compile", "--use-pep517", "--target=site-packages"]
    return ctx.execute([python, "-I", "-m", "pip", "install", "-r", "requirements.txt"] + usual + options, timeout = 3600)

def _installed_for_cpu(ctx, python, torch):
    # Ask for it by name. When it checks hashes, pip prefers an index's file to a local one.
    by_name = [line.replace(" ", "+cpu ", 1) for line in torch]
    for options in [[], ["--index-url", _TORCH_FOR_CPU, "--retries=1"]]:
        if _pip_install(ctx, python, by_name, options).return_code == 0:
            return True
    return False

def _install(ctx, python, requirements):
    torch = [line for line in requirements if line.startswith("torch==")]
    for_cuda = [line for line in requirements if any([line.startswith(p) for p in _FOR_CUDA])]

    # Elsewhere the usual build is the one for CPUs.
    if torch and ctx.os.name == "linux":
        if _installed_for_cpu(ctx, python, torch):
            requirements = [line for line in requirements if line not in torch + for_cuda]
        else:
            # buildifier: disable=print
            print(_TAKING_CUDA)
    checked(_pip_install(ctx, python, requirements), "pip install")

def _python_packages(ctx):
    python = ctx.path(ctx.attr.python)
    ctx.report_progress("Installing Python packages")
    _install(ctx, python, ctx.read(ctx.attr.lock).replace("\\\n", " ").splitlines())
    for folder in _UNUSED:
        ctx.delete("site-packages/" + folder)
    ctx.report_progress("Compiling Python packages")
    precompile(ctx, python, "site-packages")
    ctx.file("BUILD.bazel", _BUILD)

python_packages = repository_rule(
    implementation = _python_packages,
    attrs = {
        "lock": attr.label(doc = "Requirements with hashes, as pip reads them."),
        "python": attr.label(doc = "The interpreter that they are for."),
    },
    environ = ["CORTEX_M_PYTHON"],
)
