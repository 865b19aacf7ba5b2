"""Links the machine's Arm GNU toolchain and QEMU into a repository, so that they are inputs."""

load("//targets:cores.bzl", "CORES")

_PROGRAMS = ["ar", "gcc", "nm", "objcopy", "objdump", "size", "strip"]
_HELPERS = ["as", "cc1", "cc1plus", "collect2", "ld"]
_LIBRARIES = (
    "crt0.o crtbegin.o crtend.o crti.o crtn.o libc.a libg.a libgcc.a libm.a libnosys.a " +
    "librdimon.a libstdc++.a rdimon-crt0.o nano.specs nosys.specs rdimon.specs libc_nano.a " +
    "libg_nano.a librdimon_nano.a libstdc++_nano.a"
).split(" ")

_HEAD = """
load("{toolchain}", "arm_toolchain")

package(default_visibility = ["//visibility:public"])

# What the simulator runs. A missing program is left out, and reported when it is needed.
filegroup(name = "programs", srcs = glob(["bin/*", "libexec/*"], allow_empty = True))

filegroup(name = "files", srcs = glob(["bin/*", "libexec/*", "include/**", "lib/**", "simulator/*"], allow_empty = True))
"""

# A remote executor gets a copy of gcc, which cannot find its parts from where it lies.
_DRIVER = """#!/bin/sh
root=$(dirname "$0")/..
exec "$root/bin/arm-none-eabi-gcc" -B"$root/libexec/" -B"$root/lib/{core}/" -fno-use-linker-plugin \\
  -nostdinc {includes} "$@"
"""

def _find(ctx, variable, name):
    name = ctx.os.environ.get(variable, name)
    return ctx.path(name) if "/" in name else ctx.which(name)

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

def _arm_tools(ctx):
    build = _HEAD.format(toolchain = Label("//bazel/support:arm_toolchain.bzl"))
    qemu = _find(ctx, "CORTEX_M_QEMU", "qemu-system-arm")
    if qemu:
        ctx.symlink(qemu, "bin/qemu-system-arm")
    gcc = _find(ctx, "CORTEX_M_ARM_GCC", "arm-none-eabi-gcc")
    if not gcc:
        # buildifier: disable=print
        print("arm-none-eabi-gcc was not found, so nothing can be built for a core: run bazelw")
        ctx.file("BUILD.bazel", build)
        return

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

arm_tools = repository_rule(
    implementation = _arm_tools,
    environ = ["CORTEX_M_ARM_GCC", "CORTEX_M_QEMU"],
    local = True,
)
