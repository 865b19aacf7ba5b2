"""The repositories that cortex_m makes itself, under WORKSPACE and MODULE.bazel alike."""

load("//bazel/support:arm_tools.bzl", "arm_tools")
load("//bazel/support:python_packages.bzl", "python_packages")

# buildifier: disable=unnamed-macro
def tool_repositories():
    arm_tools(name = "cortex_m_tools")
    python_packages(name = "cortex_m_pip", lock = Label("//requirements:runtime.txt"))

tools = module_extension(implementation = lambda _: tool_repositories())
