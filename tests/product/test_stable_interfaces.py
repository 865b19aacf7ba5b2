"""What was released keeps working. tests/data/public_labels.txt is checked by .ci/run."""

import json
import re
import shutil

import numpy as np
import pytest
import torch

import cortex_m
from cortex_m.cli.main import main
from cortex_m.simulator import Firmware
from cortex_m.simulator.tools import run_tool
from cortex_m.tests import public_interfaces, support

DATA = support.ROOT / "tests" / "data"
STORED = sorted(DATA.glob("format_*"))


def test_nothing_public_disappears_or_goes_unlisted():
    listed, current = (
        set((DATA / "public.txt").read_text().splitlines()),
        set(public_interfaces.current()),
    )
    assert not listed - current, "these were promised"
    assert not current - listed, "add these to tests/data/public.txt"


def test_the_current_format_has_a_stored_folder(project):
    assert DATA / f"format_{cortex_m.load(project / 'out').report['format_version']}" in STORED


@pytest.mark.parametrize("stored", STORED, ids=lambda path: path.name)
def test_a_stored_folder_opens_whole(stored, project, tmp_path):
    folder = shutil.copytree(stored / "out", tmp_path / "out", copy_function=shutil.copyfile)
    model, known = cortex_m.load(folder), json.loads((stored / "known.json").read_text())
    inputs, expected = (
        [torch.tensor(x, dtype=torch.int8) for x in known[key]] for key in ("inputs", "outputs")
    )
    ptes = [model.pte, *((stored / f"{isa}.pte").read_bytes() for isa in ("dsp", "portable"))]
    for outputs in (model.run_integers(inputs), *(support.run_pte(pte, inputs) for pte in ptes)):
        for output, wanted in zip(outputs, expected, strict=True):
            np.testing.assert_array_equal(output, wanted)
    np.save(tmp_path / "x.npy", np.ones(model.report["inputs"][0]["shape"]))
    assert main(["run", str(folder), "--input", str(tmp_path / "x.npy")]) == 0

    # Linked beside a new model, it gets today's kernels wherever the names are the same.
    (tmp_path / "main.c").write_text(
        '#include "stored.h"\nint main(void) {'
        " static _Alignas(16) char a[STORED_ARENA_BYTES]; return stored_self_test(a); }"
    )
    both = [
        *(support.ROOT / "kernels").glob("[cp]o*/*.c"),
        *(project / "out").glob("*.c"),
        *folder.rglob("*.c"),
    ]
    run_tool(["cc", f"-I{folder}", tmp_path / "main.c", *both, "-o", tmp_path / "both"], "linking")
    run_tool([tmp_path / "both"], "the stored self-test")


@pytest.mark.parametrize("stored", sorted(DATA.glob("format_*/features/*")), ids=lambda x: x.name)
def test_a_stored_feature_gives_its_bits(stored, tmp_path):
    """Consecutive calls: from its graph, its .pte, and its own C on the simulated core."""
    folder = shutil.copytree(stored / "out", tmp_path / "out", copy_function=shutil.copyfile)
    model, known = cortex_m.load(folder), np.load(stored / "known.npz")
    inputs = [torch.from_numpy(known["input0"])]
    with Firmware(folder) as firmware:
        on_device = firmware.run([known["input0"]]).outputs
    for (output,) in (model.run_integers(inputs), support.run_pte(model.pte, inputs), on_device):
        np.testing.assert_array_equal(output, known["output0"])


def keys_of(item):
    if isinstance(item, dict):
        return {(key, *path) for key, value in item.items() for path in {(), *keys_of(value)}}
    return set().union(*map(keys_of, item)) if isinstance(item, list) else set()


def names_in_header(folder, name):
    """Macros of the first input and output, and functions with their parameters."""
    argument = cortex_m.load(folder).report["inputs"][0]["name"].upper()
    text = re.sub(r"/\*.*?\*/", "", (folder / f"{name}.h").read_text(), flags=re.DOTALL)
    text = text.replace(f"_INPUT_{argument}_", "_INPUT_NAMED_")
    found = re.findall(rf"#define {name.upper()}_(\w+)|{name}_(\w+\(.*?\))", text)
    return {macro or function for macro, function in found if not re.search("PUT[1-9]", macro)}


@pytest.mark.parametrize("stored", STORED, ids=lambda path: path.name)
def test_a_new_folder_offers_all_that_a_stored_one_does(stored, project):
    old, new = stored / "out", project / "out"
    assert keys_of(cortex_m.load(old).report) <= keys_of(cortex_m.load(new).report)
    assert "run(void *arena)" in names_in_header(old, "stored") <= names_in_header(new, "model")


def test_a_later_format_is_refused(tmp_path):
    (tmp_path / "report.json").write_text('{"format_version": 99}')
    with pytest.raises(cortex_m.CompileError, match="later cortex_m"):
        cortex_m.load(tmp_path)


def test_the_cross_compiled_operator_library_has_every_operator():
    archive = (support.BUILT / "ops" / "libruntime_cortex_m55.a").read_bytes()
    assert [
        name for name in cortex_m.ops.dialect.SCHEMAS if f"cm::{name}.out".encode() not in archive
    ] == []
