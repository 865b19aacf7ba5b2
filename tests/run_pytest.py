"""The entry point of every `py_test`."""

import os
import sys

import pytest

if __name__ == "__main__":
    # Programs that the tests start import the same package.
    os.environ["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, sys.path))
    report = os.environ.get("XML_OUTPUT_FILE")
    options = ["-q", "-c", "pyproject.toml", *([f"--junitxml={report}"] if report else [])]
    sys.exit(pytest.main([*options, *sys.argv[1:]]))
