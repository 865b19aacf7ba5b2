"""Shorthands for this repository's Python targets."""

load("@rules_python//python:defs.bzl", "py_binary", "py_test")

WARNINGS_AS_ERRORS = ["-Wall", "-Wextra", "-Werror"]

# Both `bazel test` and `bazel run` start in this repository's folder of the runfiles.
_TOOLS = {
    "CORTEX_M_ARM_GCC": "../cortex_m_tools/bin/arm-none-eabi-gcc",
    "CORTEX_M_QEMU": "../cortex_m_qemu/usr/bin/qemu-system-arm",
}
_TOOL_FILES = ["@cortex_m_qemu//:files", "@cortex_m_tools//:files"]

# glibc then fills new and freed blocks, all but the smallest, so that a read of one fails on every
# run and not by chance.
_POISON = {"MALLOC_PERTURB_": "165"}

def simulating_binary(name, data = [], **attributes):
    py_binary(name = name, data = data + _TOOL_FILES, env = _TOOLS, **attributes)

def pytest_suite(name, srcs, data = [], deps = [], env = {}, **attributes):
    py_test(
        name = name,
        srcs = srcs + ["//tests:run_pytest.py"],
        main = "//tests:run_pytest.py",
        args = ["$(rootpath %s)" % source for source in srcs if "/test_" in source],
        data = data + ["//:pyproject.toml"] + _TOOL_FILES,
        deps = deps + ["@cortex_m_test_pip//:packages"],
        env = _TOOLS | _POISON | env,
        **attributes
    )
