"""QEMU, at usr/bin/qemu-system-arm: Debian's pinned build, or else the machine's."""

load(":fetching.bzl", "FETCHING_VARIABLES", "HOST_LIBRARIES", "chosen_by_user", "fetch_pinned")

_PROGRAM = "usr/bin/qemu-system-arm"

# A missing program is left out, and the simulator reports that, or an old one, when it is needed.
_BUILD = """
filegroup(
    name = "files",
    srcs = glob(["%s", "%s/*"], allow_empty = True),
    visibility = ["//visibility:public"],
)
""" % (_PROGRAM, HOST_LIBRARIES)

def _qemu(ctx):
    program = chosen_by_user(ctx, "CORTEX_M_QEMU")
    if not program and not fetch_pinned(ctx, "qemu"):
        program = ctx.which("qemu-system-arm")

        # buildifier: disable=print
        print("The pinned QEMU needs a Debian mirror, so this build takes the machine's: %s" % program)
    if program:
        ctx.symlink(program, _PROGRAM)
    ctx.file("BUILD.bazel", _BUILD)

qemu = repository_rule(implementation = _qemu, environ = ["CORTEX_M_QEMU"] + FETCHING_VARIABLES, configure = True)
