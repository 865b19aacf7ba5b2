import runpy
import sys
from unittest import mock

import pytest

from cortex_m.cli.main import main
from cortex_m.tests.support import ROOT


@pytest.fixture(scope="session")
def project(tmp_path_factory):
    """A folder with model.pt2, samples.npy, labels.npy, and out/ compiled from them."""
    folder = tmp_path_factory.mktemp("project")
    with mock.patch.object(sys, "argv", ["", str(folder)]):
        runpy.run_path(str(ROOT / "examples" / "export_model.py"))
    model, samples, out = (str(folder / name) for name in ("model.pt2", "samples.npy", "out"))
    assert main(["compile", model, "--calibration", samples, "-o", out]) == 0
    return folder
