"""Declares the test targets."""

load("@rules_python//python:defs.bzl", "py_library")
load("//bazel/support:python.bzl", "pytest_suite")

def helper(name, deps = [], data = []):
    """A module that tests share, as a library of its own name."""
    py_library(name = name, testonly = True, srcs = [name + ".py"], data = data, deps = deps)

def suite(name, folder, files, deps = [], quick = False, **attributes):
    """Several files share a target, since importing torch takes longer than most of them do.

    Args:
      name: the target's.
      folder: where its files are.
      files: their names, without "test_" and ".py".
      deps: what they import, beyond the compiler and support.py.
      quick: whether it has the tag "quick". It then has five minutes, and otherwise fifteen.
      **attributes: those of any test.
    """
    sources = ["%s/test_%s.py" % (folder, file) for file in files]
    pytest_suite(
        name = name,
        timeout = "moderate" if quick else "long",
        srcs = sources + native.glob([folder + "/conftest.py"], allow_empty = True),
        deps = deps + [":support"],
        tags = ["quick"] if quick else [],
        **attributes
    )

# buildifier: disable=unnamed-macro
def check_that_no_file_is_left_out():
    """Call it after the last suite."""
    listed = [source.lstrip(":") for rule in native.existing_rules().values() for source in rule.get("srcs", [])]
    forgotten = [file for file in native.glob(["*/test_*.py"]) if file not in listed]
    if forgotten:
        fail("add these to a suite in tests/BUILD.bazel: " + ", ".join(forgotten))
