"""What follows from the kernels' descriptions."""

from cortex_m.kernels import catalogue, generate, sources
from cortex_m.kernels.interface import Function, Helper, Routine
from cortex_m.tests import support


def test_generated_text_is_current():
    files = generate.generated_files(support.ROOT)
    stale = [path.name for path, text in files.items() if path.read_text() != text]
    assert not stale, "run `bazel run //kernels:generate`"


def test_every_source_is_some_kernel_s():
    described = {
        path
        for category in (Function, Routine, Helper)
        for item in catalogue.every(category)
        for path in item.sources
    }
    present = {str(path.relative_to(sources.ROOT)) for path in sources.ROOT.glob("*/*.[cS]")}
    assert {path for path in described if not path.endswith((".h", ".inc"))} == present
