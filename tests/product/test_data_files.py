"""However the samples were saved, they read as the same values, or the message says why not."""

import pickle
import wave

import numpy as np
import pytest
import torch
from PIL import Image
from scipy.io import wavfile

from cortex_m import CompileError
from cortex_m.cli.data_files import DataFiles, Reading
from cortex_m.compiler.calibration import Calibration
from cortex_m.compiler.samples import Feeding

SAMPLES = np.arange(72, dtype=np.float32).reshape(12, 2, 3)
ROWS = np.array([[1.5, -2.25, 1200], [0.125, 4, -6.5]], np.float32)


def read(path, shape=(1, 2, 3), feeding=None, **reading):
    calibration = Calibration(DataFiles([path], Reading(**reading)))
    calibration.read({"x": shape}, feeding=feeding)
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
        ("x;y;z\n1,5;\u20132,25;1\u00a0200\n0,125;4;6,5-\n", "cp1252"),
        ("1.5,-2.25,1200\n0.125,4,-6.5", "utf-16-be"),
        ("Rate,100\nNa,Mg,Al\ng,g,-\n1.5,-2.25,1200\nNa,Mg,Al\n0.125,4,-6.5", "ascii"),
        ('"x\n(g)",y,"z\n(g)"\n1.5,-2.25,1200\n0.125,4,-6.5', "ascii"),
        ("Readings,,\n1.5,-2.25,1200\n0.125,4,-6.5", "ascii"),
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
        ("1,,\n4,5,6\n7,8,9\n", "line 1: a cell is empty"),
        ("1\n4,5,6\n7,8,9\n", "line 1: a cell is empty"),
        ("NA,NA,NA\n4,5,6\n7,8,9\n", "line 1: 'NA' is not a number"),
        ("x,y,z\n1,NA,NA\n4,5,6\n", "line 2: 'NA' is not a number"),
        ("x,y,z\n,,3\n4,5,6\n", "line 2: a cell is empty"),
        ("x,y,z\nnull,?,-\n4,5,6\n", "line 2: 'null' is not a number"),
        ("x,y,z\nNA,lost,NA\n4,5,6\n", "line 2: 'NA' is not a number"),
        ("1,lost,lost\n4,5,6\n7,8,9\n", "line 1.*--header or --no-header"),
    ],
)
def test_tables_that_need_a_guess(text, message, tmp_path):
    (tmp_path / "rows.csv").write_text(text)
    with pytest.raises(CompileError, match=message):
        read(tmp_path / "rows.csv", (1, 3))


def table(tmp_path, text):
    (tmp_path / "rows.csv").write_text(text)
    return tmp_path / "rows.csv"


@pytest.mark.parametrize(
    "rows",
    [
        [[0, 1], [1, 0], [0, 1], [1, 1]],
        [[1, 2, 3], [4, 5, 6], [7, 8, 9]],
        [[0, 0, 0], [0.5, 1.5, 2.5], [0.25, 1.25, 2.25]],
        [[0], [0.5], [0]],
    ],
)
def test_a_first_row_of_whole_numbers_is_data(rows, tmp_path):
    path = table(tmp_path, "\n".join(",".join(map(str, row)) for row in rows))
    assert read(path, (1, len(rows[0]))).tolist() == rows


@pytest.mark.parametrize(
    "rows",
    [
        [[0, 1], [0.5, 0.25], [0, 1]],
        [[0, 1, 2], [17, 5, 88], [3, 0, 2]],
        [[0, 1, 2, 3], [0.5, 0.25, 1, 2.5], [1.5, 0.5, 0.75, 0.5]],
        [[100, 200, 400], [0.5, 0.25, 0.75]],
        [[100, 200, 400], [913, 17, 256], [5, 700, 1023]],
        [[410, 435, 460], [3, 1, 2], [2, 4, 1]],
    ],
)
def test_a_first_row_that_could_be_a_header_is_settled_by_a_flag(rows, tmp_path):
    path, shape = table(tmp_path, "\n".join(",".join(map(str, r)) for r in rows)), (1, len(rows[0]))
    with pytest.raises(CompileError, match=r"line 1.*--header or --no-header"):
        read(path, shape)
    assert read(path, shape, header=False).tolist() == rows
    assert read(path, shape, header=True).tolist() == rows[1:]


@pytest.mark.parametrize("joined", [1, 2])
def test_pandas_numbers_its_columns_above_floats(joined, tmp_path):
    path = table(tmp_path, "0,1,2,3\n0.0,1.0,2.0,3.0\n-0.5,1e-05,7.0,2.5\n" * joined)
    rows = np.float32([[0, 1, 2, 3], [-0.5, 1e-5, 7, 2.5]] * joined)
    np.testing.assert_array_equal(read(path, (1, 4)), rows)
    assert len(read(path, (1, 4), header=False)) == 3 * joined


def test_one_column_from_pandas(tmp_path):
    assert read(table(tmp_path, ",x\n0,1.5\n1,2.5\n"), (1, 1)).tolist() == [[1.5], [2.5]]


def test_true_and_false(tmp_path):
    assert read(table(tmp_path, "True,FALSE\nfalse,true"), (1, 2)).tolist() == [[1, 0], [0, 1]]


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("time,Z,x,y,label\n10:00,1200,1.5,-2.25,x\n10:01,-6.5,0.125,4,z\n", "x,y,z"),
        ('t;x;y;z;note\ns;g;g;g;\n1;1,5;-2,25;1200;"a\nb"\n2;0,125;4;-6,5;\n', "x,y,z"),
        ("# t x y z\n1 1.5 -2.25 1200\n2 0.125 4 -6.5\n", "x,y,z"),
        ("t,100,200,400\n1,1.5,-2.25,1200\n2,0.125,4,-6.5\n", None),
        ("walk,1200,1.5,-2.25\nrun,-6.5,0.125,4\n", "2,3,1"),
    ],
)
def test_columns(text, columns, tmp_path):
    options = {"columns": [(columns or "100,200,400").split(",")], "header": not columns or None}
    np.testing.assert_array_equal(read(table(tmp_path, text), (1, 3), **options), ROWS)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("t,x,z\n1,2,3\n", "no column 'y'; its columns are t, x, z"),
        ("1,2,3\n", "no column 'x'; without --header, its columns are called 0 to 2"),
        ("x,x,y\n1,2,3\n", "2 columns called 'x'"),
        ("t,x,y\n1,2,3\n1,200,2,3\n", "line 3 has 4 cells, but the table has 3"),
        ("t,x,y\n0,1,2,3\n1,1,2,3\n", "line 2 has 4 cells"),
        ("label,x,y\nwalk,,\nwalk,1,2\n", "line 2: a cell is empty"),
        ("time,x,y\n10:00,lost,lost\n10:01,1,2\n", "line 2: 'lost' is not a number"),
        ("time,x,y\n10:00,NA,NA\n10:01,1,2\n", "line 2: 'NA' is not a number"),
        ('x,y,note\n1,2,"a\n3,4,b\n5,6,c\n', "line 2: a quotation mark is not closed"),
        ("id,x,y\na,1,2\n#b,3,4\nc,5,6\n", "line 3 could be a comment or a row"),
        ("t,x,y\n1,1,2\n2,3,4\nTotal,4,6\n", "line 4 sums up the others"),
    ],
)
def test_columns_that_cannot_be_picked(text, message, tmp_path):
    with pytest.raises(CompileError, match=message):
        read(table(tmp_path, text), (1, 2), columns=[["x", "y"]])


def test_other_columns_show_that_a_point_groups_digits(tmp_path):
    assert read(table(tmp_path, "x;y\n1,5;1.200\n"), (1, 1), columns=[["y"]]).tolist() == [[1200]]


def test_a_log_is_cut_into_windows(tmp_path, capsys):
    path = table(tmp_path, "t,a,b\n" + "".join(f"{t},{t},{-t}\n" for t in range(7)))
    windows = np.arange(6).reshape(2, 3, 1) * [1, -1]
    np.testing.assert_array_equal(read(path, (1, 3, 2), columns=[["a", "b"]]), windows)
    np.testing.assert_array_equal(read(path, (1, 2, 3), columns=[["a", "b"]]), windows.mT)
    assert "rows.csv, are left out" in capsys.readouterr().err
    # Where the sizes are equal, only the streamed axis says which is time.
    streamed = read(path, (1, 2, 2), Feeding(stream_axis=-1), columns=[["a", "b"]])
    assert streamed[1].tolist() == [[2, 3], [-2, -3]]


PIXELS = np.random.default_rng(0).integers(0, 256, (5, 6, 3), np.uint8)
GREY = PIXELS[..., 0]


@pytest.mark.parametrize(
    ("image", "shape", "expected"),
    [
        (Image.fromarray(PIXELS), (1, 3, 5, 6), PIXELS.transpose(2, 0, 1) / 255),
        (Image.fromarray(PIXELS), (1, 5, 6, 3), PIXELS / 255),
        (Image.fromarray(PIXELS).convert("RGBA"), (1, 5, 6, 3), PIXELS / 255),
        (Image.fromarray(GREY), (1, 1, 5, 6), GREY[None] / 255),
        (Image.fromarray(GREY).convert("P"), (1, 5, 6, 1), GREY[..., None] / 255),
        (Image.fromarray(GREY * np.uint16(257)), (1, 5, 6), GREY / 255),
        (Image.fromarray(GREY[:, :5] > 99), (1, 25), GREY[:, :5].ravel() > 99),
    ],
)
def test_pictures(image, shape, expected, tmp_path):
    (tmp_path / "cat").mkdir()
    image.save(tmp_path / "cat" / "a.PNG")
    (tmp_path / "README.txt").write_text("Our cats")
    image.save(tmp_path / "cat" / "b.png")
    np.testing.assert_allclose(read(tmp_path, shape), [expected] * 2, atol=1e-7)


@pytest.mark.parametrize(
    ("image", "shape", "message"),
    [
        (Image.fromarray(PIXELS), (1, 3, 6, 5), "size 6x5, but .* 5 wide and 6 high"),
        (Image.fromarray(PIXELS), (1, 1, 5, 6), "has 3 channels .* takes 1 channel"),
        (Image.fromarray(GREY), (1, 3, 5, 6), "has 1 channel .* takes 3 channels"),
        (Image.new("RGBA", (6, 5)), (1, 3, 5, 6), "transparent"),
        (Image.fromarray(GREY), (1, 30), r"is a picture, but the model takes \[1, 30\]"),
    ],
)
def test_pictures_that_do_not_fit(image, shape, message, tmp_path):
    image.save(tmp_path / "a.png")
    with pytest.raises(CompileError, match=rf"a\.png.*{message}"):
        read(tmp_path, shape)


def test_an_input_of_whole_numbers_needs_its_range(tmp_path):
    Image.fromarray(GREY).save(tmp_path / "a.bmp")
    feeding = Feeding(whole_inputs=frozenset("x"))
    with pytest.raises(CompileError, match="--value-range=0,255"):
        read(tmp_path, (1, 5, 6), feeding)
    np.testing.assert_array_equal(read(tmp_path, (1, 5, 6), feeding, value_range=(0, 255)), [GREY])


SOUND = np.array([[-1, 0.5], [0, 0.25], [0.75, -0.5]], np.float32)


@pytest.mark.parametrize("width", [1, 2, 3, 4, None])
def test_wav_files(width, tmp_path):
    if width is None:
        wavfile.write(tmp_path / "a.wav", 8000, SOUND)
    else:
        steps = ((SOUND + (width == 1)) * 2.0 ** (8 * width - 1)).astype("<i8")
        with wave.open(str(tmp_path / "a.wav"), "wb") as file:
            file.setparams((2, width, 8000, 0, "NONE", ""))
            file.writeframes(steps.view(np.uint8).reshape(-1, 8)[:, :width].tobytes())
    np.testing.assert_array_equal(read(tmp_path, (1, 3, 2)), [SOUND])
    np.testing.assert_array_equal(read(tmp_path, (1, 2, 3)), [SOUND.T])


@pytest.mark.parametrize(
    ("rate", "sound", "message"),
    [
        (16000, SOUND[:, 0], r"sample rate of 16000 Hz, but .*a\.wav has 8000 Hz"),
        (8000, SOUND, r"has 2 channels, but the model takes \[1, 3\]"),
        (8000, SOUND[:2, 0], "length of 2 samples.* takes 3"),
        (8000, SOUND.ravel(), "length of 6 samples.* takes 3"),
    ],
)
def test_wav_files_that_do_not_fit(rate, sound, message, tmp_path):
    wavfile.write(tmp_path / "a.wav", 8000, SOUND[:, 0])
    wavfile.write(tmp_path / "b.wav", rate, sound)
    with pytest.raises(CompileError, match=rf"b\.wav .*{message}"):
        read(tmp_path, (1, 3))


@pytest.mark.parametrize("length", [0, 20, -20])
def test_damaged_pictures_and_sounds(length, tmp_path):
    Image.fromarray(PIXELS).save(tmp_path / "a.bmp")
    wavfile.write(tmp_path / "a.wav", 8000, np.zeros(100, np.int16))
    for name, shape in (("a.bmp", (1, 3, 5, 6)), ("a.wav", (1, 10))):
        (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:length])
        with pytest.raises(CompileError, match="damaged"):
            read(tmp_path / name, shape, Feeding(has_state=True))


def test_a_folder_of_other_files_is_not_called_empty(tmp_path):
    (tmp_path / "a.mp3").write_bytes(b"")
    with pytest.raises(CompileError, match=r"holds only files such as a\.mp3"):
        read(tmp_path)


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


def test_a_data_file_runs_no_code(tmp_path):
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
