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

def _run(ctx, command):
    result = ctx.execute(command, timeout = 3600)
    if result.return_code:
        fail("%s failed:\n%s" % (" ".join([str(part) for part in command[:4]]), result.stderr))
    return result.stdout.strip()

def _install(ctx, python, requirements):
    ctx.file("requirements.txt", "\n".join(requirements))
    options = ["--quiet", "--no-deps", "--require-hashes", "--no-compile", "--target=site-packages"]
    _run(ctx, [python, "-m", "pip", "install", "-r", "requirements.txt"] + options)

def _python_packages(ctx):
    wanted = ctx.os.environ.get("CORTEX_M_PYTHON", "python3")
    found = wanted if "/" in wanted else ctx.which(wanted)
    if not found:
        fail("%s was not found: install Python 3.11 to 3.13, or set CORTEX_M_PYTHON" % wanted)
    python = _run(ctx, [found, "-c", "import sys; print(sys.executable)"])

    requirements = ctx.read(ctx.attr.lock).replace("\\\n", " ").splitlines()
    for_cuda = [line for line in requirements if any([line.startswith(p) for p in _FOR_CUDA])]
    ctx.report_progress("Installing Python packages")
    _install(ctx, python, [line for line in requirements if line not in for_cuda])
    if ctx.path("site-packages/torch/lib/libtorch_cuda.so").exists:
        _install(ctx, python, for_cuda)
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
