workspace(name = "cortex_m")

load("//bazel:repositories.bzl", "cortex_m_repositories")

cortex_m_repositories()

load("//bazel/support:python_packages.bzl", "python_packages")

python_packages(
    name = "cortex_m_test_pip",
    lock = "//requirements:test.txt",
)

register_toolchains("@cortex_m_pip//:toolchain")
