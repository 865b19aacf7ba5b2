workspace(name = "cortex_m")

load("//bazel:repositories.bzl", "cortex_m_repositories")

cortex_m_repositories()

load("//bazel/tools:python_packages.bzl", "python_packages")

python_packages(
    name = "cortex_m_test_pip",
    lock = "//requirements:test.txt",
    python = "@cortex_m_python//:usr/bin/python3",
)

register_toolchains("//bazel/support:python_toolchain")
