"""Installs a lock file as one `py_library`.

rules_python's own pip support takes different arguments from version to version, and a module that
depends on cortex_m picks that version. This also keeps compiled bytecode, which cuts the time to
import torch to a third.
"""

_BUILD = """
load("@rules_cc//cc:cc_library.bzl", "cc_library")
load("@rules_python//python:defs.bzl", "py_library", "py_runtime", "py_runtime_pair")

package(default_visibility = ["//visibility:public"])

filegroup(
    name = "files",
    srcs = glob(["site-packages/**"], exclude = ["**/* *", "**/* */**", "**/RECORD"]),
)

py_library(name = "packages", data = [":files"], imports = ["site-packages"])

_INCLUDE = "site-packages/executorch/include"

cc_library(
    name = "executorch_headers",
    hdrs = glob([_INCLUDE + "/**/*.h"], allow_empty = True),
    defines = ["C10_USING_CUSTOM_GENERATED_MACROS"],
    includes = [_INCLUDE, _INCLUDE + "/executorch/runtime/core/portable_type/c10"],
)

py_runtime(name = "runtime", interpreter_path = %r, python_version = "PY3")

py_runtime_pair(name = "runtimes", py3_runtime = ":runtime")

toolchain(
    name = "toolchain",
    toolchain = ":runtimes",
    toolchain_type = "@bazel_tools//tools/python:toolchain_type",
)
"""

# Only the CUDA build of torch needs these, and they are several gigabytes.
_FOR_CUDA = ["cuda-", "nvidia-", "triton"]

# Folders that nothing imports, and that every sandbox would otherwise link file by file.
_UNUSED = ["bin", "coremltools", "pandas/tests", "torch/include", "torch/test"]

def _checked(result, action):
    if result.return_code:
        fail("%s failed:\n%s" % (action, result.stderr))
    return result.stdout.strip()

def _pip_install(ctx, python, requirements):
    ctx.file("requirements.txt", "\n".join(requirements))
    options = ["--quiet", "--no-deps", "--require-hashes", "--no-compile", "--target=site-packages"]
    return ctx.execute([python, "-m", "pip", "install", "-r", "requirements.txt"] + options, timeout = 3600)

def _install(ctx, python, requirements):
    torch = [line for line in requirements if line.startswith("torch==")]
    for_cuda = [line for line in requirements if any([line.startswith(p) for p in _FOR_CUDA])]
    left = [line for line in requirements if line not in torch + for_cuda]

    # Ask for the CPU build by name. When it checks hashes, pip prefers an index's file to a local one.
    if torch and _pip_install(ctx, python, [line.replace(" ", "+cpu ", 1) for line in torch]).return_code:
        left = requirements
    _checked(_pip_install(ctx, python, left), "pip install")

def _python_packages(ctx):
    wanted = ctx.os.environ.get("CORTEX_M_PYTHON", "python3")
    found = wanted if "/" in wanted else ctx.which(wanted)
    if not found:
        fail("%s was not found: install Python 3.11 to 3.13, or set CORTEX_M_PYTHON" % wanted)
    python = _checked(ctx.execute([found, "-c", "import sys; print(sys.executable)"]), wanted)

    ctx.report_progress("Installing Python packages")
    _install(ctx, python, ctx.read(ctx.attr.lock).replace("\\\n", " ").splitlines())
    for folder in _UNUSED:
        ctx.delete("site-packages/" + folder)

    # Bytecode without timestamps is the same on every machine. A few files are not meant to compile.
    ctx.report_progress("Compiling Python packages")
    ctx.execute([python, "-m", "compileall", "-qq", "-j0", "-x", "/tests?/", "--invalidation-mode=unchecked-hash", "site-packages"])
    ctx.file("BUILD.bazel", _BUILD % python)
    ctx.file("interpreter.bzl", "PYTHON = %r\n" % python)

python_packages = repository_rule(
    implementation = _python_packages,
    attrs = {"lock": attr.label(doc = "Requirements with hashes, as pip reads them.")},
    environ = ["CORTEX_M_PYTHON"],
)
