"""The repositories that cortex_m makes itself, under WORKSPACE and MODULE.bazel alike."""

load("//bazel/tools:arm_tools.bzl", "arm_tools")
load("//bazel/tools:python.bzl", "python")
load("//bazel/tools:python_packages.bzl", "python_packages")
load("//bazel/tools:qemu.bzl", "qemu")

# buildifier: disable=unnamed-macro
def tool_repositories():
    arm_tools(name = "cortex_m_tools")
    qemu(name = "cortex_m_qemu")
    python(name = "cortex_m_python")
    python_packages(
        name = "cortex_m_pip",
        lock = Label("//requirements:runtime.txt"),
        python = "@cortex_m_python//:usr/bin/python3",
    )

tools = module_extension(implementation = lambda _: tool_repositories())
