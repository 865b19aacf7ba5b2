"""Builds a library for a core, whatever platform the command line asks for."""

load("@rules_cc//cc/common:cc_info.bzl", "CcInfo")
load("//targets:cores.bzl", "CORES")

_to_platform = transition(
    implementation = lambda _, attr: {"//command_line_option:platforms": str(attr.platform)},
    inputs = [],
    outputs = ["//command_line_option:platforms"],
)

def _platform(core):
    return Label("//bazel/platforms:" + core.replace("-", "_"))

to_every_core = transition(
    implementation = lambda _, __: {core: {"//command_line_option:platforms": str(_platform(core))} for core in CORES},
    inputs = [],
    outputs = ["//command_line_option:platforms"],
)

def _for_core(ctx):
    library = ctx.attr.library[0]
    (built,) = library[DefaultInfo].files.to_list()
    archive = ctx.actions.declare_file("lib%s.a" % ctx.label.name)
    ctx.actions.symlink(output = archive, target_file = built)
    return [DefaultInfo(files = depset([archive])), library[CcInfo]]

for_core = rule(
    implementation = _for_core,
    attrs = {"library": attr.label(cfg = _to_platform, providers = [CcInfo]), "platform": attr.label()},
)

def for_every_core(name, library, **common):
    """Defines a target per core, which builds `library` as a static archive.

    Args:
      name: a pattern, in which %s stands for cortex_m55 and its siblings.
      library: a cc_library.
      **common: attributes for each target.
    """
    for core in CORES:
        for_core(name = name % _platform(core).name, library = library, platform = _platform(core), **common)
