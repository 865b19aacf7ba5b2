"""However the samples were saved, they read as the same values, or the message says why not."""

import pickle

import numpy as np
import pytest
import torch

from cortex_m import CompileError
from cortex_m.cli.data_files import DataFiles
from cortex_m.compiler.calibration import Calibration

SAMPLES = np.arange(72, dtype=np.float32).reshape(12, 2, 3)
ROWS = np.array([[1.5, -2.25, 1200], [0.125, 4, -6.5]], np.float32)


def read(path, shape=(1, 2, 3)):
    calibration = Calibration(DataFiles([path]))
    calibration.read({"x": shape})
    return np.concatenate([x.numpy() for (x,) in calibration])


def folder_of(path):
    path.mkdir()
    (path / ".DS_Store").write_bytes(b"x")
    for i, sample in enumerate(SAMPLES):
        torch.save(torch.from_numpy(sample)[None], path / f"{i}.pt") if i % 2 else np.save(
            path / f"{i}.npy", sample
        )


SAVERS = {
    "a.npy": lambda p: np.save(p, SAMPLES),
    "big endian.npy": lambda p: np.save(p, SAMPLES.astype(">f8")),
    "fortran.npy": lambda p: np.save(p, np.asfortranarray(SAMPLES.astype(np.uint8))),
    "batch axis é.npy": lambda p: np.save(p, SAMPLES[:, None].astype(np.float16)),
    "one.npz": lambda p: np.savez_compressed(p, SAMPLES.astype(np.int64)),
    "named.npz": lambda p: np.savez(p, labels=np.zeros(12), inputs=SAMPLES),
    "a.pt": lambda p: torch.save(torch.from_numpy(SAMPLES).bfloat16(), p),
    "view.pt": lambda p: torch.save(
        torch.from_numpy(np.stack([SAMPLES, SAMPLES], -1).astype(np.uint16))[..., 1], p
    ),
    "dict.pt": lambda p: torch.save(
        {"y": torch.zeros(12), "x": torch.nn.Parameter(torch.from_numpy(SAMPLES))}, p
    ),
    "list.pt": lambda p: torch.save(list(torch.from_numpy(SAMPLES)), p),
    "flat.CSV": lambda p: np.savetxt(p, SAMPLES.reshape(12, 6), delimiter=","),
    "folder": folder_of,
}


@pytest.mark.parametrize("name", SAVERS)
def test_arrays(name, tmp_path):
    SAVERS[name](tmp_path / name)
    np.testing.assert_array_equal(read(tmp_path / name), SAMPLES)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("1.5,-2.25,1200\n0.125,4,-6.5", "ascii"),
        ("x,y,z\r\n1.5,-2.25,1200\r\n\r\n0.125,4,-6.5\r\n,,\r\n", "utf-8-sig"),
        ("Mesures, été 2026\n\nx;y;z;\n1,5;-2,25;1.200;\n0,125;4;-6,5;\n", "cp1252"),
        ("x\ty\tz\r1.5\t\u22122.25\t1.2E+03\r.125\t+4\t-6.5\r", "utf-16"),
        ('sep=,\n"1.5", (2.25),"1,200.0"\n"0.125", 4, -6.5\n', "ascii"),
        (",0,1,2\n0,1.5,-2.25,1200\n1,0.125,4,-6.5\n", "ascii"),
        ("# logged\n 1.5  -2.25 1200\n0.125 4 -6.5\n", "ascii"),
    ],
)
def test_tables(text, encoding, tmp_path):
    (tmp_path / "rows.csv").write_bytes(text.encode(encoding))
    np.testing.assert_array_equal(read(tmp_path / "rows.csv", (1, 3)), ROWS)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1;2;1,200\n3;4;5\n", "line 1.*'1,200' could mark decimals or thousands"),
        ("1.5;2;3\n1,5;2;3\n", "mixes decimal marks"),
        ("1,2,3\n4,,6\n", "line 2: a cell is empty"),
        ("1,,3\n4,5,6\n7,8,9\n", "line 1: a cell is empty"),
        ("1,2,3\n4,#N/A,6\n", "line 2: '#N/A' is not a number"),
        ("1,2,3\n#N/A,5,6\n", "line 2: '#N/A' is not a number"),
        ("t,x,y,z\n9,1,2,3\n", "4 columns, but a sample has 3"),
        ("x,y,z\n", "empty"),
    ],
)
def test_tables_that_need_a_guess(text, message, tmp_path):
    (tmp_path / "rows.csv").write_text(text)
    with pytest.raises(CompileError, match=message):
        read(tmp_path / "rows.csv", (1, 3))


def test_tables_in_a_folder_must_agree_on_their_columns(tmp_path):
    (tmp_path / "1.csv").write_text("x,y,z\n1,2,3\n")
    (tmp_path / "2.csv").write_text("X,Y,Z\n1,2,3\n")
    assert read(tmp_path, (1, 3)).tolist() == [[1, 2, 3]] * 2
    (tmp_path / "3.csv").write_text("z,y,x\n3,2,1\n")
    with pytest.raises(CompileError, match=r"3\.csv has the columns of .*1\.csv in another order"):
        read(tmp_path, (1, 3))


def test_an_archive_of_several_arrays_needs_a_name(tmp_path):
    np.savez(tmp_path / "a.npz", train=SAMPLES, test=SAMPLES[:2])
    with pytest.raises(CompileError, match=r"train, test; name one, as .*a\.npz:train"):
        read(tmp_path / "a.npz")
    assert len(read(tmp_path / "a.npz:test")) == 2


def test_nothing_is_unpickled(tmp_path):
    class Touches:
        def __reduce__(self):
            return open, (str(tmp_path / "touched"), "w")

    np.save(tmp_path / "a.npy", np.array([Touches()]))
    np.savez(tmp_path / "b.npz", np.array([Touches()]))
    torch.save(Touches(), tmp_path / "c.pt")
    (tmp_path / "d.pt").write_bytes(pickle.dumps(Touches()))
    for name in ("a.npy", "b.npz", "c.pt", "d.pt"):
        with pytest.raises(CompileError, match=r"never unpickled|not a data file"):
            read(tmp_path / name)
    assert not (tmp_path / "touched").exists()


@pytest.mark.parametrize("name", ["a.npy", "one.npz", "a.pt"])
def test_a_truncated_file(name, tmp_path):
    SAVERS[name](path := tmp_path / name)
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(CompileError, match="truncated"):
        read(path)
