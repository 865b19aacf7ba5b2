"""The least toolchain there can be: a board's flags, and the compiler under --define=ARM_PREFIX."""

load("@rules_cc//cc:action_names.bzl", "ACTION_NAMES")
load("@rules_cc//cc:cc_toolchain_config_lib.bzl", "feature", "flag_group", "flag_set", "tool_path")
load("@rules_cc//cc/common:cc_common.bzl", "cc_common")

def _config(ctx):
    actions = [ACTION_NAMES.c_compile, ACTION_NAMES.preprocess_assemble, ACTION_NAMES.cpp_link_executable]
    tools = ["ar", "cpp", "gcc", "ld", "nm", "objdump", "strip"]
    prefix = ctx.var.get("ARM_PREFIX", "/usr")
    return cc_common.create_cc_toolchain_config_info(
        ctx = ctx,
        toolchain_identifier = ctx.label.name,
        target_system_name = "arm-none-eabi",
        target_cpu = "armv8-m",
        target_libc = "newlib",
        compiler = "gcc",
        cxx_builtin_include_directories = [prefix],
        tool_paths = [tool_path(name = tool, path = prefix + "/bin/arm-none-eabi-" + tool) for tool in tools],
        features = [feature(
            name = "default_compile_flags",
            enabled = True,
            flag_sets = [flag_set(actions = actions, flag_groups = [flag_group(flags = ctx.attr.flags)])],
        )],
    )

toolchain_config = rule(implementation = _config, attrs = {"flags": attr.string_list()})
