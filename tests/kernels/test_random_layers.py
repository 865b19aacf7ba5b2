"""Every kernel variant against the integer reference."""

import re
import shutil
import subprocess
from dataclasses import replace
from functools import cache

import pytest

from cortex_m.kernels import catalogue, packing, sources
from cortex_m.kernels.interface import Function, Routine
from cortex_m.simulator import board
from cortex_m.simulator.tools import arm_tool, qemu, run_tool
from cortex_m.targets import TARGETS
from cortex_m.tests import layer_cases
from cortex_m.tests.fused_cases import FUSED_FUNCTIONS, fused_cases
from cortex_m.tests.helium_cases import HELIUM_FUNCTIONS, helium_cases
from cortex_m.tests.interrupt_storm import run_in_a_storm
from cortex_m.tests.layer_cases import assert_as_expected, run_on_board
from cortex_m.tests.nibble_cases import nibble_cases
from cortex_m.tests.one_pixel_cases import one_pixel_cases
from cortex_m.tests.support import ONE_TARGET_PER_ISA, kernel_archive

ISAS = [TARGETS[name].isa for name in ONE_TARGET_PER_ISA]


@cache
def cases_for(isa):
    target = TARGETS[ONE_TARGET_PER_ISA[ISAS.index(isa)]]
    random = layer_cases.random_cases(0, target, 1150)
    cases = [*layer_cases.wide_cases(0, target), *random, *layer_cases.one_of_each(0, target)]
    cases[:0] = [*nibble_cases(target), *one_pixel_cases(target)]
    if isa == "helium":  # first, so that the tests that take only some cases take these
        return helium_cases() + cases
    return cases + fused_cases() if isa == "dsp" else cases


def kernel_files(target, root=sources.ROOT):
    parts = {"common", "portable", target.isa}
    return sorted(path for part in parts for path in (root / part).glob("*.[cS]"))


def build_kernels(target, folder, flags=()):
    return board.compile_sources(target, kernel_files(target), folder, ["-Werror", *flags])


@pytest.mark.parametrize("target", TARGETS.values(), ids=TARGETS)
def test_on_qemu_between_forbidden_regions(target, tmp_path):
    cases = cases_for(target.isa)[: None if target.name in ONE_TARGET_PER_ISA else 200]
    assert_as_expected(cases, run_on_board(cases, target, [kernel_archive(target.name)], tmp_path))


def one_for_each_variant(isa):
    first = {variant: case for case in reversed(cases_for(isa)) for variant in case.variants}
    return list({id(case): case for case in first.values()}.values())


@pytest.mark.parametrize("name", ["cortex-m55", "cortex-m4"])
def test_with_landing_pads_in_a_storm_of_interrupts(name, tmp_path):
    """The pads lengthen the steps of loops that are entered part way."""
    target = TARGETS[name]
    assembly = sorted((sources.ROOT / target.isa).glob("*.S"))
    padded = board.compile_sources(target, assembly, tmp_path, ["-D__ARM_FEATURE_BTI_DEFAULT"])
    cases = one_for_each_variant(target.isa)
    assert run_in_a_storm(cases, target, [*padded, kernel_archive(name)], tmp_path) > 5000


def test_without_aspen_an_integer_handler_faults(tmp_path):
    cases, libraries = cases_for("helium")[::100], [kernel_archive("cortex-m55")]
    with pytest.raises(AssertionError, match="the core faulted"):
        run_in_a_storm(cases, TARGETS["cortex-m55"], libraries, tmp_path, keeps_aspen=False)


def test_on_the_host_under_sanitizers(tmp_path):
    cases = [*cases_for("portable"), *cases_for("dsp")[:400], *cases_for("helium")[:400]]
    cases += fused_cases()
    kernels = layer_cases.build_sanitized_kernels(tmp_path / "kernels")
    assert_as_expected(cases, layer_cases.run_on_host(cases, kernels, tmp_path))


@pytest.mark.parametrize("isa", ISAS)
def test_every_variant_is_chosen(isa):
    routines = [routine for routine in catalogue.every(Routine) if routine.isa in (None, isa)]
    described = {x.name for x in (*catalogue.every(Function), *routines) if x.library == "native"}
    if isa == "dsp":  # its own filter takes any weights
        described.remove("cm_portable_filter")
    else:
        described -= FUSED_FUNCTIONS
    if isa != "portable":
        described.remove("cm_portable_depthwise_x16w16_long")  # Helium: beyond 65,536 taps
        described.remove("cm_depthwise_by_channel")  # drives only the Thumb-1 routines
    if isa != "helium":
        described -= {"cm_conv2d_sliding", *HELIUM_FUNCTIONS}
    chosen = set().union(*(case.variants for case in cases_for(isa)))
    # Only a .pte has float inputs and outputs: tests/compiler/test_stages.py runs those two.
    assert described - chosen == {"cm_quantize", "cm_dequantize"}


@pytest.mark.parametrize("name", ONE_TARGET_PER_ISA)
@pytest.mark.parametrize(
    ("level", "frame_pointer", "is_soft"),
    [("-O0", True, False), ("-Os", False, True), ("-O3", True, True)],
)
def test_with_users_compiler_flags(name, level, frame_pointer, is_soft, tmp_path):
    target = TARGETS[name]
    if is_soft:
        soft = "-mfloat-abi=softfp" if target.isa == "helium" else "-mfloat-abi=soft"
        target = replace(target, flags=(target.flags[0], soft))
    flags = [level, "-fno-omit-frame-pointer" if frame_pointer else "-fomit-frame-pointer"]
    cases = cases_for(target.isa)[:150]
    assert_as_expected(
        cases, run_on_board(cases, target, build_kernels(target, tmp_path, flags), tmp_path)
    )


def misaligned_accesses(cases, kernels, folder):
    """QEMU 7 forgives a vector access that is not aligned to its elements, and a real core faults.
    So have QEMU log the registers at each such instruction, and work out its address."""
    target = TARGETS["cortex-m55"]
    image = layer_cases.build_for_board(cases, target, kernels, folder)
    listing = run_tool([arm_tool("objdump"), "-d", "-marmv8.1-m.main", image], "disassembling")
    aliases = {"sl": "r10", "fp": "r11", "ip": "r12", "sp": "r13", "lr": "r14"}
    pattern = r"(\w+):\t[\w ]+\tv(?:ldr([hw])|str([hw])|(?:ld|st)[24]\d)\S*\t.*\[(?!q)(\w+)"
    checked = {
        int(address, 16): (int(aliases.get(base, base)[1:]), 2 if "h" in (load, store) else 4)
        for address, load, store, base in re.findall(pattern, listing)
    }
    is_newer = "one-insn-per-tb" in run_tool([qemu(), "-help"], "QEMU")
    logging = [
        *(["-accel", "tcg,one-insn-per-tb=on"] if is_newer else ["-singlestep"]),
        "-d",
        "cpu,nochain",
        "-dfilter",
        ",".join(f"{a:#x}+2" for a in checked),
        "-D",
        "log",
    ]
    command = [*board.qemu_command(target, image), *logging]
    run = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    faulted = {int(x, 16) for x in re.findall(r"faulted at address (\w+)", run.stderr + run.stdout)}
    if faulted & checked.keys():  # as QEMU 11 does
        return faulted
    run.check_returncode()
    values = [
        int(value, 16) for value in re.findall(r"R\d\d=(\w{8})", (folder / "log").read_text())
    ]
    states = [values[i : i + 16] for i in range(0, len(values), 16)]
    assert len(states) > 1000
    return {state[15] for state in states if state[checked[state[15]][0]] % checked[state[15]][1]}


def small_helium_cases():
    return [
        case for case in cases_for("helium") if sum(len(data) for data, _ in case.buffers) < 2500
    ][:300]


def test_vector_accesses_are_aligned(tmp_path):
    assert not misaligned_accesses(small_helium_cases(), [kernel_archive("cortex-m55")], tmp_path)


def with_fault(target, folder, file, old, new):
    """The kernels to link. They are weak symbols, so those that are built again come first."""
    root = shutil.copytree(sources.ROOT, folder / "planted", copy_function=shutil.copyfile)
    text = (root / file).read_text()
    assert old in text
    (root / file).write_text(text.replace(old, new))
    files = [*root.glob("*/*.[chS]"), *root.glob("*/*.inc")]
    changed, texts = {root / file}, {path: path.read_text() for path in files}
    while including := {
        path
        for path, text in texts.items()
        if path not in changed and any(f'{header.name}"' in text for header in changed)
    }:
        changed |= including
    rebuilt = sorted(changed & set(kernel_files(target, root)))
    return [*board.compile_sources(target, rebuilt, folder), kernel_archive(target.name)]


@pytest.mark.parametrize(
    ("name", "file", "old", "new", "symptom"),
    [
        ("cortex-m55", "helium/rescale_helium.S", "vpt.s32     lt", "vpt.s32     gt", "slot"),
        (
            "cortex-m55",
            "helium/copy_helium.S",
            "vpstt\n    vldrbt.8    q0, [r11]",
            "vldrb.8 q0, [r11]\n    vpst",
            "faulted",
        ),
        ("cortex-m4", "dsp/rescale_dsp.S", "smmlar", "smmla", "slot"),
        ("cortex-m4", "dsp/cm_fused.inc", "r4, lsr #2", "r4, lsr #1", "slot"),
        ("cortex-m4", "include/cm_conv2d_tiles.h", "excess > 0 &&", "excess > 4 &&", "faulted"),
        ("cortex-m0plus", "include/cm_arithmetic.h", "(1u << 14) + ", "", "slot"),
    ],
)
def test_a_fault_planted_in_a_kernel_is_caught(name, file, old, new, symptom, tmp_path):
    target = TARGETS[name]
    kernels = with_fault(target, tmp_path, file, old, new)
    cases = cases_for(target.isa)[: None if target.isa == "dsp" else 700]  # two sets of kernels
    with pytest.raises(AssertionError, match=symptom):
        assert_as_expected(cases, run_on_board(cases, target, kernels, tmp_path))


def test_a_planted_misalignment_is_caught(tmp_path):
    kernels = with_fault(
        TARGETS["cortex-m55"],
        tmp_path,
        "helium/bytes_helium.S",
        "vldrb.8 q0, [r1], #16",
        "vldrw.32 q3, [r1]\n    vldrb.8 q0, [r1], #16",
    )
    cases = [
        case for i, case in enumerate(small_helium_cases()) if "cm_span_lookup" not in case.variants
    ]
    lookup = next(
        case
        for case in cases_for("helium")
        if "cm_span_lookup" in case.variants and len(case.buffers[0][0]) % 4
    )
    lookup = replace(lookup, buffers=[(lookup.buffers[0][0] + bytes(16), 1), *lookup.buffers[1:]])
    cases = [
        lookup,
        *(case for case in cases[:80] if not case.variants & {"cm_span_min", "cm_span_max"}),
    ]
    assert misaligned_accesses(cases, kernels, tmp_path)


def test_a_fault_planted_in_a_packer_is_caught(tmp_path, monkeypatch):
    positions = packing.Layout._positions
    monkeypatch.setattr(packing.Layout, "_positions", lambda *args: positions(*args)[:, ::-1])
    target = TARGETS["cortex-m4"]
    cases = layer_cases.random_cases(0, target, 20)
    with pytest.raises(AssertionError, match="slot"):
        assert_as_expected(
            cases, run_on_board(cases, target, [kernel_archive(target.name)], tmp_path)
        )
