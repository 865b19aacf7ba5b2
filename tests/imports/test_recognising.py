"""A file is told by its content, and a model that has its scales needs no data."""

import sys
import zipfile

import pytest
import torch
from torch import nn

import cortex_m
from cortex_m.tests import support


def keras_archive(path):
    with zipfile.ZipFile(path, "w") as archive:
        for name in ("metadata.json", "config.json", "model.weights.h5"):
            archive.writestr(name, "{}")


def saved_model(path):
    path.mkdir()
    (path / "saved_model.pb").write_bytes(b"\x08\x01\x12\x00")


FOREIGN = {
    "keras 3": (keras_archive, "Keras.*\n.*from_keras_model"),
    "keras 2": (lambda path: path.write_bytes(b"\x89HDF\r\n\x1a\n"), "Keras"),
    "saved model": (saved_model, "SavedModel.*\n.*from_saved_model"),
    "its graph": (lambda path: path.write_bytes(b"\x08\x01\x12\x00"), "SavedModel"),
    "torchscript": (lambda path: torch.jit.script(nn.ReLU()).save(str(path)), "TorchScript"),
    "pointer": (lambda path: path.write_text("version https://git-lfs.github.com"), "git lfs pull"),
}


@pytest.mark.filterwarnings("ignore:.*torch.jit")
@pytest.mark.parametrize("kind", FOREIGN)
def test_a_foreign_file_is_told_how_to_convert(kind, tmp_path):
    write, advice = FOREIGN[kind]
    write(tmp_path / "model")
    with pytest.raises(cortex_m.CompileError, match=advice):
        cortex_m.compile(tmp_path / "model")


@pytest.mark.parametrize(
    ("extra", "library", "start"),
    [("tflite", "ai_edge_litert", b"\x18\0\0\0TFL3"), ("onnx", "onnx", b"\x08\x08\x12")],
)
def test_a_missing_extra_gives_the_install_line(extra, library, start, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, library, None)
    (tmp_path / "model.bin").write_bytes(start)
    with pytest.raises(cortex_m.CompileError, match=rf'pip install "/path/to/checkout\[{extra}\]"'):
        cortex_m.compile(tmp_path / "model.bin")


def test_only_a_quantised_program_compiles_without_data():
    model, calls = nn.Linear(8, 4).eval(), support.noise_calls([(1, 8)], 8, seed=0)
    with pytest.raises(cortex_m.CompileError, match="not quantised yet"):
        cortex_m.compile(torch.export.export(model, calls[0]))
    program = torch.export.export(support.converted(model, calls), calls[0])
    without, with_data = cortex_m.compile(program), cortex_m.compile(program, calls)
    assert without.pte == with_data.pte
    assert without.report["outputs"][0]["snr_db"] is None


def test_options_for_files_are_not_ignored_for_a_module():
    with pytest.raises(cortex_m.CompileError, match=r"are for \.tflite and \.onnx"):
        cortex_m.compile(nn.ReLU(), torch.randn(8, 4), constants={"rate": 8000})
