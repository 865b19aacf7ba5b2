"""Work done at the same time, damage and full disks end in a whole result or a clear refusal."""

import copy
import json
import logging
import os
import shutil
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import nn

import cortex_m
from cortex_m.report.folder import update_report
from cortex_m.simulator.tools import run_tool
from cortex_m.tests import support


def small(**options):
    return cortex_m.compile(nn.Linear(4, 2), torch.randn(8, 4), **support.NO_SEARCH | options)


@pytest.fixture(scope="module")
def pair():
    """Two models of the same shapes."""
    return small(), small()


def contents(folder):
    return {p.relative_to(folder): p.is_file() and p.read_bytes() for p in folder.rglob("*")}


@pytest.mark.parametrize("other", ["save", "load"])
def test_a_save_in_progress_is_waited_for(other, pair, tmp_path, monkeypatch):
    first, second = pair
    folder, replace, others = second.save(tmp_path / "out"), os.replace, []

    def interrupted(*paths):
        replace(*paths)
        if not others and threading.current_thread() is threading.main_thread():
            others.append(pool.submit(second.save if other == "save" else cortex_m.load, folder))
            with pytest.raises(TimeoutError):
                others[0].result(timeout=0.3)

    with ThreadPoolExecutor() as pool:
        monkeypatch.setattr(os, "replace", interrupted)
        first.save(folder)
        result = others[0].result()
    if other == "save":
        assert contents(folder) == contents(second.save(tmp_path / "fresh"))
    else:
        assert result.pte == first.pte


def test_a_run_does_not_put_its_report_on_a_newer_model(pair, tmp_path):
    before = contents(pair[1].save(tmp_path))
    with pytest.raises(cortex_m.CompileError, match="now holds another model"):
        update_report(tmp_path, pair[0].report)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("name", ["model.pte", "graph.npz"])
def test_another_compiles_file_or_a_flipped_bit_is_refused(name, pair, tmp_path):
    folder, other = pair[0].save(tmp_path / "a"), pair[1].save(tmp_path / "b")
    whole = (folder / name).read_bytes()
    flipped = (
        whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]
        for at in range(10, len(whole), len(whole) // 10)
    )
    for content in ((other / name).read_bytes(), *flipped):
        (folder / name).write_bytes(content)
        with pytest.raises(cortex_m.CompileError, match=f"{name} is damaged, or is another"):
            cortex_m.load(folder)


def damaged(report):
    """Each key left out, or given a value of no use, at the top and in each list's first item."""
    lists = [key for key in ("inputs", "outputs", "layers", "arena") if report[key]]
    for where in (None, *lists):
        for key in report[where][0] if where else report:
            for is_missing in (True, False):
                changed = copy.deepcopy(report)
                part = changed[where][0] if where else changed
                part.pop(key) if is_missing else part.update({key: "?"})
                yield changed
    yield report | {"files": [name for name in report["files"] if name != "model.pte"]}


@pytest.mark.parametrize("version", [1, 2])
def test_a_damaged_report_is_refused_or_harmless(version, pair, tmp_path):
    stored = support.ROOT / "tests" / "data" / "format_1" / "out"
    folder = tmp_path / "out"
    if version == 1:
        shutil.copytree(stored, folder, copy_function=shutil.copyfile)
    else:
        pair[0].save(folder)
    whole, refused = cortex_m.load(folder), 0
    x = torch.randn(whole.report["inputs"][0]["shape"])
    for report in damaged(whole.report):
        (folder / "report.json").write_text(json.dumps(report))
        try:
            opened = cortex_m.load(folder)
            assert torch.equal(opened.encode(x)[0], whole.encode(x)[0]) and opened.summary()
        except cortex_m.CompileError:
            refused += 1
    assert refused > 30


def test_two_threads_compile_at_once():
    models, samples = [nn.Linear(4, 2), nn.Linear(4, 3)], torch.randn(8, 4)

    def compiled(model):
        return cortex_m.compile(model, samples, **support.NO_SEARCH).pte

    with ThreadPoolExecutor() as pool:
        together = list(pool.map(compiled, models))
    assert logging.root.manager.disable == logging.NOTSET
    assert together == list(map(compiled, models))


def test_a_full_temporary_disk(monkeypatch):
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda: open("/dev/full", "r+b"))  # noqa: SIM115
    with pytest.raises(cortex_m.CompileError, match=r"No space left.*set TMPDIR"):
        small()


def test_a_name_that_cmake_reserves(tmp_path):
    small(name="all").save(tmp_path / "out")
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.20)\nproject(user C)\nadd_subdirectory(out)\n"
        "get_target_property(kind all_model TYPE)\n"
    )
    run_tool(["cmake", "-S", tmp_path, "-B", tmp_path / "build"], "configuring")
