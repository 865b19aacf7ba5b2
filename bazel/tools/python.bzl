"""The Python interpreter, at usr/bin/python3, with pip."""

load(":fetching.bzl", "FETCHING_VARIABLES", "HOST_LIBRARIES", "checked", "chosen_by_user", "fetch_pinned", "out_of_reach")

_PROGRAM = "usr/bin/python3"

# A py_binary starts as a script, whose usual first line would run the machine's python3. To a shell,
# the second line here finds ours among the runfiles; to Python it is a string.
_SHEBANG = """#!/bin/sh
''':'
for files in "$0.runfiles" "$RUNFILES_DIR" "${{0%.runfiles/*}}.runfiles"; do
  [ -x "$files/{program}" ] && exec "$files/{program}" -S "$0" "$@"
done
echo "$0: its runfiles were not found" >&2; exit 1
'''"""

_BUILD = """
load("@rules_python//python:defs.bzl", "py_runtime", "py_runtime_pair")

package(default_visibility = ["//visibility:public"])

exports_files(["{program}"])

filegroup(
    name = "files",
    srcs = glob(
        ["{program}*", "usr/lib/libpython*", "usr/lib/python3.*/**", "{libraries}/*"],
        exclude = ["**/* *", "**/site-packages/**", "**/test/**"],
        allow_empty = True,
    ),
)

py_runtime(name = "runtime", files = [":files"], interpreter = "{program}", python_version = "PY3", stub_shebang = {shebang})

py_runtime_pair(name = "runtimes", py3_runtime = ":runtime")
"""

def precompile(ctx, python, folder):
    """Writes bytecode without timestamps, which is the same on every machine. A few files are not meant to compile."""
    ctx.execute([python, "-I", "-m", "compileall", "-qqf", "-j0", "-x", "/tests?/", "--invalidation-mode=unchecked-hash", folder])

def _link_users(ctx, found):
    # What is on PATH may be a version manager's script, which works only in the user's own shell.
    asked = "import sys; assert sys.version_info >= (3, 11), 'it is older than Python 3.11'; print(sys.executable)"
    python = checked(ctx.execute([found, "-c", asked]), "CORTEX_M_PYTHON")
    ctx.file(_PROGRAM, "#!/bin/sh\nexec '%s' \"$@\"\n" % python.replace("'", "'\\''"))

def _python(ctx):
    found = chosen_by_user(ctx, "CORTEX_M_PYTHON")
    if found:
        _link_users(ctx, found)
    else:
        source = fetch_pinned(ctx, "python") or fail(out_of_reach("Python", "CORTEX_M_PYTHON"))
        if source == "debian":
            ctx.symlink("usr/bin/python3.11", _PROGRAM)
        precompile(ctx, ctx.path(_PROGRAM), "usr/lib")
    shebang = _SHEBANG.format(program = "%s/%s" % (ctx.name, _PROGRAM))
    ctx.file("BUILD.bazel", _BUILD.format(program = _PROGRAM, libraries = HOST_LIBRARIES, shebang = repr(shebang)))

python = repository_rule(implementation = _python, environ = ["CORTEX_M_PYTHON"] + FETCHING_VARIABLES)
