"""Each package's example builds from what its manifest lists, and runs on QEMU."""

import json
import shutil
import zipfile
from xml.etree import ElementTree

import pytest
import torch
from torch import nn

import cortex_m
from cortex_m.cli.main import main
from cortex_m.simulator import board
from cortex_m.simulator.tools import arm_tool, run_tool
from cortex_m.targets import find_target
from cortex_m.tests import support

# The little of Arduino and of stdio that the examples use, printing through semihosting.
ARDUINO = r"""
extern "C" {
#include "board.h"
}
static struct {
  void begin(long) {}
  explicit operator bool() { return true; }
  void print(const char *text) { board_print(text); }
  void println(const char *text) { print(text), print("\n"); }
  void println(long value) { board_print_hex(value), print("\n"); }
} Serial;
static unsigned long millis() { return 0; }
static unsigned long micros() { return 0; }
static void delay(long) {}
#include "RunModel.ino"
int main() { setup(), loop(); }
"""
STDIO = r"""
#include "board.h"
#define printf(format, value) (board_print(format), _Generic((value), \
  long: board_print_hex, default: board_print)(value))
"""


def unpacked(folder, kind, tmp_path):
    assert main(["package", str(folder), "--format", kind, "-o", str(tmp_path / "made")]) == 0
    (path,) = (tmp_path / "made").iterdir()
    with zipfile.ZipFile(path) as archive:
        archive.extractall(tmp_path / "library")
    return tmp_path / "library"


def printed_by(target, sources, flags, tmp_path, objects=()):
    sources = [*sources, board.SUPPORT / "board_start.c"]
    built = board.compile_sources(target, sources, tmp_path, ["-Werror", *flags])
    return board.simulate(target, board.link(target, [*built, *objects], tmp_path / "image"), 60)


def compiled(target, tmp_path, **options):
    """A model whose largest output is always the one at 2."""
    torch.manual_seed(0)
    model = nn.Sequential(nn.Conv1d(4, 4, 3), nn.Flatten(), nn.Linear(24, 3)).eval()
    model[2].bias.data[2] = 4
    samples = torch.randn(8, 4, 8)
    result = cortex_m.compile(model, samples, target, name="net", **support.NO_SEARCH, **options)
    return result.save(tmp_path / "out")


@pytest.mark.parametrize("core", ["cortex-m0plus", "cortex-m4"])
def test_arduino_where_the_assembler_is_not_told_the_core(core, tmp_path):
    folder = compiled(core, tmp_path, stream_axis=2, stream_step=1)
    library = unpacked(folder, "arduino", tmp_path) / "net"
    assert "includes=net.h\n" in (library / "library.properties").read_text()
    objects = {path: tmp_path / f"{path.name}.o" for path in library.glob("src/**/*.S")}
    for source, output in objects.items():
        run_tool([arm_tool("gcc"), "-c", source, "-o", output], "assembling")
    (tmp_path / "sketch.cpp").write_text(ARDUINO)
    flags = ["-Os", "-fno-exceptions", f"-I{library}/src", f"-I{library}/examples/RunModel"]
    sources = [tmp_path / "sketch.cpp", *library.glob("src/**/*.c")]
    printed = printed_by(find_target(core), sources, flags, tmp_path, objects.values())
    assert objects and "self-test: passed\nlargest output: 00000002" in printed


def c_example_passes(core, sources, include, tmp_path):
    (tmp_path / "stdio.h").write_text(STDIO)
    printed = printed_by(find_target(core), sources, [f"-I{include}", f"-I{tmp_path}"], tmp_path)
    return "passed" in printed and printed.count("00000002") == 3


def test_platformio(tmp_path):
    library = unpacked(compiled("cortex-m55", tmp_path, io="int16"), "platformio", tmp_path)
    assert (
        library / "src" / json.loads((library / "library.json").read_text())["headers"]
    ).exists()
    assert c_example_passes("cortex-m55", library.rglob("*.[cS]"), library / "src", tmp_path)


def test_cmsis_pack_with_two_regions(tmp_path):
    folder = compiled("cortex-m7", tmp_path, ram_budget={"dtcm": 64, "sram": 4096})
    library = unpacked(folder, "cmsis-pack", tmp_path)
    assert (tmp_path / "made" / "cortex-m.net.1.0.0.pack").exists()
    listed = ElementTree.parse(library / "cortex-m.net.pdsc").iter("file")
    header, *sources = (library / file.get("name") for file in listed)
    assert c_example_passes("cortex-m7", sources, header.parent, tmp_path)


def test_only_an_earlier_package_is_replaced(tmp_path, capsys):
    path, stored = tmp_path / "mine.zip", support.ROOT / "tests" / "data" / "format_1" / "out"
    command = ["package", str(stored), "--format", "arduino", "-o", str(path)]
    assert main(command) == 0
    first = path.read_bytes()
    assert main(command) == 0 and path.read_bytes() == first
    zipfile.ZipFile(path, "w").close()
    assert main(command) == 1 and "not an earlier package" in capsys.readouterr().err
    assert zipfile.ZipFile(path).namelist() == []


def test_bad_requests_are_refused(tmp_path, capsys):
    stored = support.ROOT / "tests" / "data" / "format_1" / "out"
    lacking = shutil.copytree(stored, tmp_path / "out", ignore=shutil.ignore_patterns("stored.c"))
    for arguments, cause in (
        ([stored, "--version", "1.0"], "three numbers"),
        ([tmp_path], "no report.json"),
        ([lacking], "has lost stored.c"),
    ):
        options = ["--format", "platformio", "-o", tmp_path / "made"]
        assert main(["package", *map(str, arguments + options)]) == 1
        assert cause in capsys.readouterr().err and not (tmp_path / "made").exists()
