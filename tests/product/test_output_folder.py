"""The folder in users' own builds."""

import json
import os
import shutil
import subprocess
from html.parser import HTMLParser
from pathlib import Path

import pytest
import torch
from torch import nn

import cortex_m
from cortex_m.simulator.tools import arm_tool, qemu, run_tool
from cortex_m.targets import TARGETS
from cortex_m.tests import support
from cortex_m.tests.support import compile_ordinary

EXAMPLE = support.ROOT / "examples" / "cmake"
STRICT = ["-O2", "-Wall", "-Wextra", "-Wshadow", "-Werror"]
FOR_M55 = ["--toolchain", EXAMPLE / "cortex_m55.cmake"]
ON_QEMU = "-display none -serial none -monitor none -nic none -semihosting".split()


def sources(*folders):
    return [path for folder in folders for path in sorted(folder.rglob("*.[cS]"))]


def clang():
    found = shutil.which("clang") or next(Path("/usr/bin").glob("clang-[0-9]*"), None)
    assert found, "install clang"
    return found


def run_on_m55(image):
    return subprocess.run(
        [qemu(), "-M", "mps3-an547", *ON_QEMU, "-kernel", image],
        capture_output=True,
        text=True,
        timeout=60,
    )


def link_for_m55(objects, image):
    options = ["-nostartfiles", "-T", EXAMPLE / "board.ld", "-Wl,--gc-sections"]
    run_tool(
        [
            arm_tool("gcc"),
            *TARGETS["cortex-m55"].flags,
            *options,
            EXAMPLE / "startup.c",
            *objects,
            "-o",
            image,
        ],
        "linking",
    )
    return run_tool([arm_tool("nm"), image], "listing")


@pytest.fixture
def cmake(tmp_path, monkeypatch):
    """Builds a project in tmp_path, and checks that the model's C is optimised for speed."""
    monkeypatch.setenv("PATH", f"{Path(arm_tool('gcc')).parent}{os.pathsep}{os.environ['PATH']}")

    def build(source, *options):
        settings = ["-DCMAKE_EXPORT_COMPILE_COMMANDS=ON", "-DCMAKE_BUILD_TYPE=MinSizeRel"]
        run_tool(["cmake", "-S", source, "-B", tmp_path, *settings, *options], "configuring")
        run_tool(["cmake", "--build", tmp_path], "building")
        levels = {
            [flag for flag in entry["command"].split() if flag.startswith("-O")][-1]
            for entry in json.loads((tmp_path / "compile_commands.json").read_text())
            if "cm_kernels" in entry["file"] and entry["file"].endswith(".c")
        }
        assert levels == {"-O2"}

    return build


def test_the_zephyr_example_against_a_stand_in(cmake, project, tmp_path):
    cmake(
        EXAMPLE.with_name("zephyr"),
        *FOR_M55,
        f"-DZephyr_DIR={support.ROOT / 'tests' / 'data' / 'zephyr_stand_in'}",
        f"-DBOARD_FILES={EXAMPLE}",
        f"-DEXTRA_ZEPHYR_MODULES={project / 'out'}",
    )
    result = run_on_m55(tmp_path / "app")
    assert (result.returncode, result.stdout) == (0, "class 1\n")


@pytest.mark.parametrize("for_device", [False, True])
def test_the_cmake_example(for_device, cmake, project, tmp_path):
    cmake(EXAMPLE, f"-DMODEL={project / 'out'}", *FOR_M55 * for_device)
    image = tmp_path / "firmware"
    result = (
        run_on_m55(image) if for_device else subprocess.run([image], capture_output=True, text=True)
    )
    assert (result.returncode, result.stdout) == (0, "class 1\n")


def test_two_models_share_kernels_and_an_arena(tmp_path):
    folders = [compile_ordinary(name).save(tmp_path / name) for name in ("residual", "ds_cnn")]
    (tmp_path / "main.c").write_text(
        '#include "residual.h"\n#include "ds_cnn.h"\n'
        "static _Alignas(16) char arena[RESIDUAL_ARENA_BYTES + DS_CNN_ARENA_BYTES];\n"
        "static int calls;\nvoid ds_cnn_layer_done(int layer) { calls += layer >= 0; }\n"
        "int main(void) { return residual_self_test(arena) || ds_cnn_self_test(arena) "
        "|| residual_self_test(arena) || calls < 5; }\n"
    )
    flags = [
        *STRICT,
        "-DDS_CNN_PROFILE",
        '-DDS_CNN_WEIGHTS_SECTION=".slow_flash"',
        *(f"-I{folder}" for folder in folders),
    ]
    symbols = link_for_m55([*flags, tmp_path / "main.c", *sources(*folders)], tmp_path / "image")
    assert run_on_m55(tmp_path / "image").returncode == 0
    assert symbols.count(" cm_conv2d_pipelined\n") == 1
    assert ".slow_flash" in run_tool([arm_tool("size"), "-A", tmp_path / "image"], "measuring")


def test_there_is_no_float_heap_or_global_and_an_unused_self_test_is_dropped(tmp_path):
    for name in ("transformer", "lstm", "mnist_log_softmax", "unet_bilinear"):
        folder = compile_ordinary(name, "cortex-m0plus").save(tmp_path / name)
        options = ["-O2", "-nostartfiles", f"-Wl,--gc-sections,--entry={name}_run"]
        run_tool(
            [
                arm_tool("gcc"),
                *TARGETS["cortex-m0plus"].flags,
                *options,
                *sources(folder),
                "-o",
                tmp_path / "image",
            ],
            "linking",
        )
        symbols = [
            line.split()[-2:]
            for line in run_tool([arm_tool("nm"), "-S", tmp_path / "image"], "listing").splitlines()
            if len(line.split()) == 4
        ]
        assert f"{name}_run" in {symbol for _, symbol in symbols}
        assert not [
            s
            for kind, s in symbols
            if kind in "bBdD" or s.startswith(("__aeabi_f", "__aeabi_d", "malloc", f"{name}_self"))
        ]


@pytest.mark.parametrize("target", support.ONE_TARGET_PER_ISA)
def test_it_builds_from_cxx_on_the_host_and_with_clang(target, tmp_path):
    folder = compile_ordinary("unet_bilinear", target, name="net").save(tmp_path / "net")
    (tmp_path / "main.cpp").write_text(
        '#include "net.h"\nalignas(NET_ARENA_ALIGN) static char arena[NET_ARENA_BYTES];\n'
        "int main() { return net_self_test(arena) || net_run(arena + 1) != 1"
        "  || net_input(arena, 1)\n"
        "  || net_quantize(0, 1e9f) != 127"
        "  || net_quantize(0, -2.6f * NET_INPUT0_SCALE) != NET_INPUT0_ZERO_POINT - 3\n"
        "  || net_dequantize(0, NET_OUTPUT0_ZERO_POINT + 1) != NET_OUTPUT0_SCALE; }\n"
    )
    run_tool(
        [
            "cc",
            *STRICT,
            f"-I{folder}",
            tmp_path / "main.cpp",
            *sources(folder),
            "-o",
            tmp_path / "host",
        ],
        "building",
    )
    run_tool([tmp_path / "host"], "the self-test")

    cross = [
        clang(),
        "--target=arm-none-eabi",
        *TARGETS[target].flags,
        "-fshort-enums",
        *STRICT,
        "-c",
    ]
    subprocess.run([*cross, *sources(folder)], cwd=tmp_path, check=True)
    if target == "cortex-m55":
        (tmp_path / "main.c").write_text(
            '#include "net.h"\nint main(void) {'
            " static _Alignas(16) char a[NET_ARENA_BYTES]; return net_self_test(a); }"
        )
        link_for_m55(
            [f"-I{folder}", tmp_path / "main.c", *tmp_path.glob("*.o")], tmp_path / "image"
        )
        assert run_on_m55(tmp_path / "image").returncode == 0


def test_the_self_test_notices_a_wrong_weight(project, tmp_path):
    folder = shutil.copytree(project / "out", tmp_path / "out")
    constants = folder / "model_constants.inc"
    constants.write_text(constants.read_text().replace("127", "0"))
    run_tool(
        ["cc", f"-I{folder}", EXAMPLE / "main.c", *sources(folder), "-o", tmp_path / "host"],
        "building",
    )
    result = subprocess.run([tmp_path / "host"], capture_output=True)
    assert (result.returncode, result.stdout) == (1, b"")


def test_another_cores_flags_are_refused(project):
    with pytest.raises(cortex_m.CompileError, match="needs the helium kernels"):
        run_tool(
            [
                arm_tool("gcc"),
                *TARGETS["cortex-m4"].flags,
                "-fsyntax-only",
                project / "out" / "model.c",
            ],
            "compiling",
        )


def test_module_names_stay_text(tmp_path):
    names, model = ["<script>alert(1)</script>", "*/ oops /*", "??/"], nn.Sequential()
    for name in names:
        model.add_module(name, nn.Linear(4, 4))
    result = cortex_m.compile(model, torch.randn(8, 4))
    assert [layer["name"] for layer in result.report["layers"]] == names
    run_tool(
        ["cc", *STRICT, "-std=c11", "-fsyntax-only", result.save(tmp_path) / "model.c"], "compiling"
    )

    parser, tags, texts = HTMLParser(), [], []
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.append(tag), texts.append
    parser.feed((tmp_path / "report.html").read_text())
    assert all(name in "".join(texts) for name in names)
    assert "svg" in tags and not {"script", "link", "img"} & set(tags)
