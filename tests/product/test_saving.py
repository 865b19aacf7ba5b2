"""What saving an output folder may and may not touch."""

import os
import signal

import pytest

import cortex_m
from cortex_m.tests.support import compile_ordinary


def contents(folder):
    return {
        str(path.relative_to(folder)): path.is_file() and path.read_bytes()
        for path in folder.rglob("*")
    }


def test_saving_again_removes_our_stale_files_and_no_others(tmp_path):
    folder = compile_ordinary("ds_cnn").save(tmp_path / "out")
    for name in ("notes.txt", "cm_kernels/common/mine.c"):
        (folder / name).write_text("mine")
    second = compile_ordinary("mlp", "cortex-m4")
    expected = contents(second.save(tmp_path / "fresh")) | {
        "notes.txt": b"mine",
        "cm_kernels/common/mine.c": b"mine",
    }
    assert contents(second.save(folder)) == expected
    assert contents(cortex_m.load(folder).save(tmp_path / "again")) == contents(tmp_path / "fresh")


def test_a_users_file_is_never_overwritten(tmp_path):
    (tmp_path / "CMakeLists.txt").write_text("mine")
    with pytest.raises(cortex_m.CompileError, match=r"CMakeLists\.txt exists"):
        compile_ordinary("mlp").save(tmp_path)
    assert contents(tmp_path) == {"CMakeLists.txt": b"mine"}


@pytest.mark.parametrize("error", [KeyboardInterrupt(), OSError(28, "No space left on device")])
def test_an_interrupted_save_leaves_the_earlier_output_whole(error, tmp_path, monkeypatch):
    compile_ordinary("mlp").save(tmp_path)
    before, second, replace = (
        contents(tmp_path),
        compile_ordinary("softmax", "cortex-m4"),
        os.replace,
    )
    for survived in (0, 5, 30, 40):
        allowed = iter(range(survived))

        def failing(*paths, allowed=allowed):
            if next(allowed, None) is None:
                raise error
            replace(*paths)

        monkeypatch.setattr(os, "replace", failing)
        with pytest.raises((KeyboardInterrupt, cortex_m.CompileError)):
            second.save(tmp_path)
        assert {name: data for name, data in contents(tmp_path).items() if data} == {
            name: data for name, data in before.items() if data
        }


@pytest.mark.parametrize("survived", [0, 5, 30, 40])
def test_saving_again_repairs_what_a_killed_save_left(survived, tmp_path):
    folder, second = compile_ordinary("mlp").save(tmp_path / "out"), compile_ordinary("softmax")
    before = contents(folder)
    if (child := os.fork()) == 0:
        allowed, replace = iter(range(survived)), os.replace

        def dying(*paths):
            if next(allowed, None) is None:
                os.kill(os.getpid(), signal.SIGKILL)
            replace(*paths)

        os.replace = dying
        try:
            second.save(folder)
        finally:
            os._exit(0)
    assert os.waitpid(child, 0)[1] == signal.SIGKILL
    assert {name for name in contents(folder) if name.endswith((".c", ".S"))} <= {
        *before,
        *second.report["files"],
    }
    assert contents(second.save(folder)) == contents(second.save(tmp_path / "fresh"))


def test_a_request_to_stop_waits_for_the_last_rename(tmp_path, monkeypatch):
    folder, second = compile_ordinary("mlp").save(tmp_path / "out"), compile_ordinary("softmax")
    expected, replace, seen = contents(second.save(tmp_path / "fresh")), os.replace, []
    monkeypatch.setattr(
        os, "replace", lambda *p: (signal.raise_signal(signal.SIGTERM), replace(*p))
    )
    earlier = signal.signal(signal.SIGTERM, lambda *_: seen.append(contents(folder)))
    try:
        second.save(folder)
    finally:
        signal.signal(signal.SIGTERM, earlier)
    assert [state == expected for state in seen] == [True]
