"""A `cc_toolchain` for one core, from the files that arm_tools.bzl has linked."""

load("@rules_cc//cc:action_names.bzl", "ACTION_NAMES")
load("@rules_cc//cc:cc_toolchain_config_lib.bzl", "feature", "flag_group", "flag_set", "tool_path")
load("@rules_cc//cc/common:cc_common.bzl", "cc_common")
load("@rules_cc//cc/toolchains:cc_toolchain.bzl", "cc_toolchain")
load("//targets:cores.bzl", "CORES")

_C = [ACTION_NAMES.c_compile, ACTION_NAMES.assemble, ACTION_NAMES.preprocess_assemble]
_CXX = [ACTION_NAMES.cpp_compile]
_LINK = [ACTION_NAMES.cpp_link_executable]

def _config(ctx):
    root = ctx.label.workspace_root

    def includes(folders):
        return ["-nostdinc"] + ["-isystem%s/%s" % (root, folder) for folder in folders]

    flags = [
        # -B makes the driver run the declared helpers, and the last two keep paths relative.
        (_C + _CXX + _LINK, CORES[ctx.attr.core]["flags"] + ["-B%s/libexec/" % root, "-no-canonical-prefixes"]),
        (_C + _CXX, ["-fno-canonical-system-headers", "-O2", "-ffunction-sections", "-fdata-sections"]),
        (_C, includes(ctx.attr.c_includes)),
        # The last one drops a note about an ABI change in GCC 7.
        (_CXX, includes(ctx.attr.cxx_includes) + ["-std=c++17", "-fno-exceptions", "-fno-rtti", "-Wno-psabi"]),
        (_LINK, ["-B%s/lib/%s/" % (root, ctx.attr.core), "-fno-use-linker-plugin", "-Wl,--gc-sections"]),
    ]
    tools = {name: name for name in ["ar", "gcc", "nm", "objcopy", "objdump", "strip"]}
    tools.update(cpp = "gcc", ld = "gcc")
    return cc_common.create_cc_toolchain_config_info(
        ctx = ctx,
        toolchain_identifier = ctx.attr.core,
        target_system_name = "arm-none-eabi",
        target_cpu = ctx.attr.core,
        target_libc = "newlib",
        compiler = "gcc",
        tool_paths = [tool_path(name = name, path = "bin/arm-none-eabi-" + program) for name, program in tools.items()],
        features = [feature(
            name = "default_compile_flags",
            enabled = True,
            flag_sets = [flag_set(actions = actions, flag_groups = [flag_group(flags = listed)]) for actions, listed in flags],
        )],
    )

_arm_config = rule(
    implementation = _config,
    attrs = {"c_includes": attr.string_list(), "core": attr.string(), "cxx_includes": attr.string_list()},
)

def arm_toolchain(name, c_includes, cxx_includes):
    """Defines NAME_cc, the `cc_toolchain` of the core called `name`.

    Args:
      name: a key of CORES.
      c_includes: the compiler's search path for C.
      cxx_includes: and for C++.
    """
    _arm_config(name = name + "_config", core = name, c_includes = c_includes, cxx_includes = cxx_includes)
    for part, folders in {"compiler": cxx_includes, "linker": ["lib/" + name]}.items():
        native.filegroup(
            name = "%s_%s" % (name, part),
            srcs = [":programs"] + native.glob([folder + "/**" for folder in folders], allow_empty = True),
        )
    cc_toolchain(
        name = name + "_cc",
        all_files = ":files",
        ar_files = ":programs",
        as_files = name + "_compiler",
        compiler_files = name + "_compiler",
        dwp_files = ":programs",
        linker_files = name + "_linker",
        objcopy_files = ":programs",
        strip_files = ":programs",
        toolchain_config = name + "_config",
    )
