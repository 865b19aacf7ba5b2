"""Puts a pinned tool under a repository's usr/: its makers' release, or else Debian's packages."""

load(":releases.bzl", "RELEASES")

FETCHING_VARIABLES = ["CORTEX_M_DEBIAN_MIRROR", "CORTEX_M_TOOLS_FROM"]

# The programs from Debian find their shared libraries here, but for the C and C++ libraries.
HOST_LIBRARIES = "host_libraries"

_DEBIAN_LOCK = Label("//requirements:debian.json")
_UNPACK = Label("//bazel/tools:unpack_debian.sh")
_ARCHITECTURES = {"aarch64": "arm64", "x86_64": "amd64"}

def checked(result, action):
    """The output of a command that must succeed."""
    return result.stdout.strip() if result.return_code == 0 else fail("%s failed:\n%s" % (action, result.stderr))

def chosen_by_user(ctx, variable):
    """The program that a variable names, or None if it is not set.

    Args:
      ctx: a repository's context.
      variable: one that opts out of a pinned tool.

    Returns:
      Its path.
    """
    name = ctx.os.environ.get(variable)
    if not name:
        return None
    program = ctx.path(name) if "/" in name else ctx.which(name)
    if not program or not program.exists:
        fail("%s is %s, which was not found" % (variable, name))
    ctx.watch(program)
    return program

def _host(ctx):
    return "%s-%s" % (ctx.os.name.split(" ")[0], _ARCHITECTURES.get(ctx.os.arch, ctx.os.arch))

def _from_makers(ctx, tool):
    release = RELEASES[tool].get(_host(ctx))
    return release != None and ctx.download_and_extract(
        release.url,
        "usr",
        sha256 = release.sha256,
        stripPrefix = release.folder,
        allow_fail = True,
    ).success

def _debian_mirrors(ctx):
    if ctx.os.environ.get("CORTEX_M_DEBIAN_MIRROR"):
        return [ctx.os.environ["CORTEX_M_DEBIAN_MIRROR"].rstrip("/") + "/"]
    if not ctx.which("apt-get"):
        return []
    listed = ctx.execute(["apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)"]).stdout
    return {uri: None for uri in listed.splitlines() if uri.startswith("http") and uri.endswith("/debian/")}.keys()

def _from_debian(ctx, tool):
    packages = json.decode(ctx.read(_DEBIAN_LOCK)).get(_host(ctx), {}).get(tool)
    mirrors = _debian_mirrors(ctx)
    if not packages or not mirrors:
        return False
    downloads = [
        ctx.download([mirror + path for mirror in mirrors], "debs/" + path.split("/")[-1], sha256 = sha256, allow_fail = True, block = False)
        for path, sha256 in packages.items()
    ]
    if not all([download.wait().success for download in downloads]):
        return False
    ctx.report_progress("Unpacking Debian's packages")
    checked(ctx.execute(["sh", _UNPACK, HOST_LIBRARIES]), "unpacking Debian's packages")
    return True

def fetch_pinned(ctx, tool):
    """Fetches a tool.

    Args:
      ctx: a repository's context.
      tool: a key of RELEASES.

    Returns:
      "makers" or "debian", or None if neither could be reached.
    """

    # A rule starts again when it first meets a label, so meet them before the downloads.
    ctx.path(_DEBIAN_LOCK)
    ctx.watch(_UNPACK)
    sources = {"makers": _from_makers, "debian": _from_debian}  # buildifier: disable=unsorted-dict-items
    only = ctx.os.environ.get("CORTEX_M_TOOLS_FROM")
    if only and only not in sources:
        fail("CORTEX_M_TOOLS_FROM is %s, and must be makers or debian" % only)
    for name, fetch in sources.items():
        if only in (None, "", name) and fetch(ctx, tool):
            return name
    return None

def out_of_reach(what, variable):
    """What to say when `fetch_pinned` found nothing."""
    return (
        "%s could not be fetched from its makers or from a Debian mirror. " % what +
        "Name a mirror in CORTEX_M_DEBIAN_MIRROR, or your own program in %s" % variable
    )
