"""`compile` and `run` on the files that users hold, with their labels."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from scipy.io import wavfile
from torch import nn

import cortex_m
from cortex_m.cli import run
from cortex_m.cli.main import main
from cortex_m.compiler.simulation import UNLABELLED
from cortex_m.tests import support

CLASSES = np.array([2, 0, 1, 1, 0, 2, 2, 1])
NAMES = np.array(["run", "sit down", "walk"])[CLASSES]
ROWS = np.random.default_rng(0).normal(size=(8, 3)).astype(np.float32)
ONE_HOT = np.eye(3, dtype=int)[CLASSES]


class Reached(Exception):
    """Carries what the simulation was given."""


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def given(monkeypatch, capsys):
    """Runs a command up to its simulation: its inputs, labels and resets, or else its error."""

    def stop(compiled, folder, inputs, labels, *, resets, **_):
        raise Reached(inputs, None if labels is None else labels.tolist(), resets)

    def result(command):
        with monkeypatch.context() as patch:
            patch.setattr(run, "simulate", stop)
            try:
                assert main(["run", *command.split()]) == 1
            except Reached as reached:
                return reached.args
        return capsys.readouterr().err

    return result


@pytest.fixture(scope="module")
def linear(tmp_path_factory):
    compiled = cortex_m.compile(nn.Linear(3, 3), ROWS, **support.NO_SEARCH)
    return compiled.save(tmp_path_factory.mktemp("linear"))


def write(name, *lines):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    rows = (line if isinstance(line, str) else ",".join(map(str, line)) for line in lines)
    Path(name).write_text("\n".join(rows) + "\n")


def write_log(name="log.csv", rows=ROWS, names=NAMES):
    lines = ((f"10:0{i}", z, x, y, names[i]) for i, (x, y, z) in enumerate(rows))
    write(name, "time,z,x,y,activity", *lines)


def compile_files(model, example, options):
    torch.export.save(torch.export.export(model.eval(), example), "model.pt2")
    assert main(["compile", "model.pt2", "--activations", "int8", *options.split()]) == 0
    return cortex_m.load("out")


def measured():
    return json.loads(Path("out/report.json").read_text())["measured"]


LABELS = {
    "numbers.npy": lambda p: np.save(p, CLASSES.astype(np.float32)),
    "names.npy": lambda p: np.save(p, NAMES),
    "one_hot.pt": lambda p: torch.save(torch.from_numpy(ONE_HOT), p),
    "numbers.csv": lambda p: write(p, "digit", *map(str, CLASSES)),
    "one_row.csv": lambda p: write(p, CLASSES),
    "names.txt": lambda p: write(p, *NAMES),
    "names.csv": lambda p: write(p, "activity", *NAMES),
    "titled.csv": lambda p: write(p, "What I did", "Label", *NAMES),
    "one_hot.csv": lambda p: write(p, *ONE_HOT),
    "from_pandas.csv": lambda p: write(p, "0,1,2", *ONE_HOT.astype(bool)),
    "usual_name.csv": lambda p: write(p, "y,label", *zip(range(8), NAMES, strict=True)),
    "log.csv:activity": lambda p: write_log(),
}


@pytest.mark.parametrize("name", LABELS)
def test_forms_of_labels(name, linear, given):
    np.save("x.npy", ROWS)
    LABELS[name](name)
    assert given(f"{linear} --input x.npy --labels {name}")[1] == CLASSES.tolist()


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        (CLASSES[1:], "", "7 labels for 8 samples"),
        (CLASSES + 1, "", "go up to 3, but the model's first output has 3 scores"),
        (CLASSES - 1, "", "a whole number from 0"),
        (np.eye(4)[CLASSES], "", "one-hot labels of 4 classes"),
        (np.array(["a", "b"] * 4), "", "name 2 classes (a, b)"),
        (NAMES, "--classes run,sit,walk", "'sit down' in y.npy is not one of the classes"),
        (NAMES, "--classes a,b", "--classes names 2"),
        (CLASSES, "--output x.npy", "would write over x.npy"),
        (CLASSES, "--output absent/y.csv", "in a folder that exists"),
        (CLASSES, "--columns x,y,z", "no data file is a table"),
    ],
)
def test_refusals_come_before_the_simulation(labels, options, message, linear, given):
    np.save("x.npy", ROWS), np.save("y.npy", labels)
    assert message in given(f"{linear} --input x.npy --labels y.npy {options}")


def test_classes_give_the_order(linear, given):
    np.save("x.npy", ROWS), np.save("y.npy", np.array(["b", "a"] * 4))
    assert given(f"{linear} --input x.npy --labels y.npy --classes b,c,a")[1] == [0, 2] * 4


def test_labels_follow_the_names_of_files(linear, given):
    for name in "abc":
        write(f"rows/{name}.csv", ROWS[0])
    write("y.csv", "file,kind", "c.csv,0", "a.csv,1", "other.csv,1", "b.csv,2")
    assert given(f"{linear} --input rows --labels y.csv")[1] == [1, 2, 0]


def test_a_log_with_a_timestamp_and_a_label(given):
    write_log()
    model = nn.Linear(3, 3)
    compiled = compile_files(model, (torch.zeros(1, 3),), "--calibration log.csv --columns x,y,z")
    command = "run out --input log.csv --label-column activity --output y.csv --no-profile"
    assert main(command.split()) == 0
    expected = compiled(ROWS).numpy()
    np.testing.assert_array_equal(np.loadtxt("y.csv", np.float32, delimiter=","), expected)
    assert measured()["accuracy"] == (expected.argmax(1) == CLASSES).mean()
    assert measured()["classes"] == ["run", "sit down", "walk"]
    write("reversed.csv", "z,y,x", *ROWS[:, ::-1])
    assert torch.equal(given("out --input reversed.csv")[0][0], compiled.encode(ROWS)[0])


class TakesBytes(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Conv2d(3, 3, (4, 5)), nn.Flatten())

    def forward(self, x):
        return self.layers(x.float() / 255)


def test_pictures_in_subfolders(given, capsys):
    """The model takes bytes, and two pictures a call."""
    pixels = np.random.default_rng(0).integers(0, 256, (6, 4, 5, 3), np.uint8)
    for number, name in enumerate(["cat", "cat", "cat", "dog", "owl", "owl"]):
        Path("pets", name).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels[number]).save(f"pets/{name}/{number + 8}.png")
    example = (torch.zeros(2, 3, 4, 5, dtype=torch.uint8),)
    compiled = compile_files(TakesBytes(), example, "--calibration pets --value-range 0,255")
    assert main(["compile", "model.pt2", "--calibration", "pets"]) == 1
    assert "--value-range=0,255" in capsys.readouterr().err
    inputs, labels, _ = given("out --input pets")
    assert torch.equal(inputs[0], compiled.encode(pixels.transpose(0, 3, 1, 2))[0])
    assert labels == given("out --input pets --labels pets")[1] == [0, 0, 0, 1, 2, 2]
    # The calibration data showed that there are dogs.
    assert given("out --input pets/owl/12.png pets/cat/8.png")[1] == [2, 0]
    Path("pets/dog").rename("pets/fox")
    assert given("out --input pets")[1] is None
    assert "accuracy is not measured: the label 'fox'" in capsys.readouterr().err


def test_each_wav_file_is_a_recording_of_a_streamed_model(given):
    clips = np.random.default_rng(0).integers(-9000, 9000, (2, 50), np.int16)
    for name, clip in zip(("no", "yes"), clips, strict=True):
        Path("clips", name).mkdir(parents=True)
        wavfile.write(f"clips/{name}/a.wav", 8000, clip)
    model = nn.Sequential(nn.Conv1d(1, 2, 4, 4), nn.Flatten(), nn.Linear(8, 2))
    options = "--calibration clips --stream-axis 2 --stream-step 4"
    compiled = compile_files(model, (torch.zeros(1, 1, 16),), options)
    assert main("run out --input clips --output y.npy --no-profile".split()) == 0
    expected = torch.stack([compiled(clip[None, None, :48] / 32768) for clip in clips])
    np.testing.assert_array_equal(np.load("y.npy"), expected.flatten(0, 1))
    assert measured()["labelled"] == 2
    assert measured()["accuracy"] == (expected[:, -1].argmax(1).numpy() == [0, 1]).mean()
    np.save("stretch.npy", clips[:1, None, :48] / 32768)
    inputs, labels, resets = given("out --input clips")
    assert torch.equal(given("out --input stretch.npy")[0][0], inputs[0][:12])
    assert resets == [12] and labels == [*[UNLABELLED] * 11, 0, *[UNLABELLED] * 11, 1]
    wavfile.write("fast.wav", 16000, clips[0])
    assert "16000 Hz, but --sample-rate, or the model's" in given("out --input fast.wav")


class Masked(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("sum", torch.zeros(1, 2))

    def forward(self, x, keep):
        self.sum.copy_(self.sum * keep / 2 + x)
        return self.sum + 0.5


def test_logs_feed_several_inputs_of_a_model_with_state(given):
    for number in range(2):
        rows = ((x, i % 2 == 0, y, i % 2) for i, (x, y, _) in enumerate(ROWS[number::2]))
        write(f"logs/{number}.csv", "x,keep,y,label", *rows)
    example = torch.zeros(1, 2), torch.ones(1, 1, dtype=torch.bool)
    compiled = compile_files(Masked(), example, "--calibration logs --columns x,y --columns keep")
    expected = compiled.encode(ROWS[[0, 2, 4, 6, 1, 3, 5, 7], :2], np.array([[1], [0]] * 4))
    for columns in ("", "--columns x,y,keep"):
        inputs, labels, resets = given(f"out --input logs --label-column label {columns}")
        assert all(map(torch.equal, inputs, expected)) and (labels, resets) == ([0, 1] * 4, [4])


def test_a_window_has_its_last_rows_label(given):
    write_log()
    model = nn.Sequential(nn.Conv1d(3, 3, 2), nn.Flatten())
    cortex_m.compile(model, torch.randn(8, 3, 2), **support.NO_SEARCH).save("out")
    _, labels, _ = given("out --input log.csv --columns x,y,z --label-column activity")
    assert labels == CLASSES[1::2].tolist()
