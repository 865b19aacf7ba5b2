"""The Arm GNU toolchain, pinned or the user's, with each part linked where a rule can name it."""

load("//targets:cores.bzl", "CORES")
load(":fetching.bzl", "FETCHING_VARIABLES", "HOST_LIBRARIES", "chosen_by_user", "fetch_pinned", "out_of_reach")

_PROGRAMS = ["ar", "g++", "gcc", "nm", "objcopy", "objdump", "ranlib", "readelf", "size", "strip"]
_HELPERS = ["as", "cc1", "cc1plus", "collect2", "ld"]
_LIBRARIES = (
    "crt0.o crtbegin.o crtend.o crti.o crtn.o libc.a libg.a libgcc.a libm.a libnosys.a " +
    "librdimon.a libstdc++.a rdimon-crt0.o nano.specs nosys.specs rdimon.specs libc_nano.a " +
    "libg_nano.a librdimon_nano.a libstdc++_nano.a"
).split(" ")

_HEAD = """
load("{toolchain}", "arm_toolchain")

package(default_visibility = ["//visibility:public"])

filegroup(name = "programs", srcs = glob(["bin/*", "libexec/*", "{libraries}/*"], allow_empty = True))

filegroup(name = "files", srcs = [":programs"] + glob(["include/**", "lib/cortex-*/*", "simulator/*"]))
"""

# A remote executor gets a copy of gcc, which cannot find its parts from where it lies.
_DRIVER = """#!/bin/sh
root=$(dirname "$0")/..
exec "$root/bin/arm-none-eabi-gcc" -B"$root/libexec/" -B"$root/lib/{core}/" -fno-use-linker-plugin \\
  -nostdinc {includes} "$@"
"""

def _link_printed(ctx, command, name):
    """Links the file whose path the command prints, if there is one."""
    path = ctx.execute(command).stdout.strip()
    if path.startswith("/") and ctx.path(path).exists:
        ctx.symlink(path, name)

def _include_folders(ctx, command, linked):
    """The compiler's own search path, as folders of this repository."""
    listing = ctx.execute(command + ["-E", "-v", "/dev/null"]).stderr
    folders = []
    for line in listing.partition("<...> search starts here:\n")[2].splitlines():
        if not line.startswith(" "):
            break
        folder = ctx.path(line.strip()).realpath
        if folder not in linked:
            linked[folder] = "include/%d" % len(linked)
            ctx.symlink(folder, linked[folder])
        folders.append(linked[folder])
    return folders

def _pinned_gcc(ctx):
    source = fetch_pinned(ctx, "arm_gcc") or fail(out_of_reach("The Arm toolchain", "CORTEX_M_ARM_GCC"))
    if source == "debian":
        # Installing the packages would make these links.
        ctx.symlink("usr/include/newlib", "usr/lib/arm-none-eabi/include")
        ctx.symlink("usr/lib/arm-none-eabi/newlib", "usr/lib/arm-none-eabi/lib")
    return ctx.path("usr/bin/arm-none-eabi-gcc")

def _arm_tools(ctx):
    build = _HEAD.format(toolchain = Label("//bazel/tools:arm_toolchain.bzl"), libraries = HOST_LIBRARIES)
    gcc = chosen_by_user(ctx, "CORTEX_M_ARM_GCC") or _pinned_gcc(ctx)
    for program in _PROGRAMS:
        ctx.symlink(str(gcc).rpartition("gcc")[0] + program, "bin/arm-none-eabi-" + program)
    for helper in _HELPERS:
        _link_printed(ctx, [gcc, "-print-prog-name=" + helper], "libexec/" + helper)
    linked = {}
    for core, row in CORES.items():
        command = [gcc] + row["flags"]
        for library in _LIBRARIES:
            _link_printed(ctx, command + ["-print-file-name=" + library], "lib/%s/%s" % (core, library))
        c, cxx = [_include_folders(ctx, command + [language], linked) for language in ("-xc", "-xc++")]
        build += "\narm_toolchain(name = %r, c_includes = %r, cxx_includes = %r)\n" % (core, c, cxx)
        includes = " ".join(['-isystem"$root/%s"' % folder for folder in c])
        ctx.file("simulator/%s-gcc" % core, _DRIVER.format(core = core, includes = includes))
        for program in ("objdump", "size"):
            ctx.symlink("bin/arm-none-eabi-" + program, "simulator/%s-%s" % (core, program))
    ctx.file("BUILD.bazel", build)

arm_tools = repository_rule(implementation = _arm_tools, environ = ["CORTEX_M_ARM_GCC"] + FETCHING_VARIABLES)
