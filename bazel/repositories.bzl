"""What a WORKSPACE needs in order to use cortex_m."""

load("@bazel_tools//tools/build_defs/repo:http.bzl", "http_archive")
load("@bazel_tools//tools/build_defs/repo:utils.bzl", "maybe")
load("//bazel:extensions.bzl", "tool_repositories")

_RULE_SETS = {
    "bazel_skylib": (
        "https://github.com/bazelbuild/bazel-skylib/releases/download/1.7.1/bazel-skylib-1.7.1.tar.gz",
        "bc283cdfcd526a52c3201279cda4bc298652efa898b10b4db0837dc51652756f",
        "",
    ),
    "platforms": (
        "https://github.com/bazelbuild/platforms/releases/download/0.0.10/platforms-0.0.10.tar.gz",
        "218efe8ee736d26a3572663b374a253c012b716d8af0c07e842e82f238a0a7ee",
        "",
    ),
    "rules_cc": (
        "https://github.com/bazelbuild/rules_cc/releases/download/0.0.10/rules_cc-0.0.10.tar.gz",
        "65b67b81c6da378f136cc7e7e14ee08d5b9375973427eceb8c773a4f69fa7e49",
        "rules_cc-0.0.10",
    ),
    "rules_license": (
        "https://github.com/bazelbuild/rules_license/releases/download/0.0.7/rules_license-0.0.7.tar.gz",
        "4531deccb913639c30e5c7512a054d5d875698daeb75d8cf90f284375fe7c360",
        "",
    ),
    "rules_python": (
        "https://github.com/bazelbuild/rules_python/releases/download/0.22.1/rules_python-0.22.1.tar.gz",
        "a5640fddd4beb03e8c1fde5ed7160c0ba6bd477e7d048661c30c06936a26fd63",
        "rules_python-0.22.1",
    ),
}

# buildifier: disable=unnamed-macro
def cortex_m_repositories(register_c_toolchains = True):
    """Defines the repositories that cortex_m uses. A rule set that you define first is kept.

    Args:
      register_c_toolchains: False if you bring your own C toolchain for the cores' platforms.
    """
    for name, (url, sha256, prefix) in _RULE_SETS.items():
        maybe(http_archive, name = name, url = url, sha256 = sha256, strip_prefix = prefix)
    tool_repositories()
    if register_c_toolchains:
        native.register_toolchains(str(Label("//bazel/toolchains:all")))
