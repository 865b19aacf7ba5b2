"""The timing rules, on sequences whose cycles their sources give, and on traces."""

import pytest
import torch
from torch import nn

import cortex_m
from cortex_m.cli.main import main
from cortex_m.simulator import Firmware
from cortex_m.simulator.flash_reads import REGISTERS, bytes_from_flash
from cortex_m.simulator.timings import TIMINGS, Instruction
from cortex_m.targets import TARGETS
from cortex_m.tests import support

LOAD, STORE = "vldrw.u32 q0, [r0]", "vstrw.32 q2, [r1]"
DOT = "vmlava.s8 r0, q0, q1"


def parsed(code):
    """A name that ends in .n is of a 16-bit instruction."""
    lines = [line.strip().partition(" ") for line in code.split(";")]
    return [
        Instruction(2 if name.endswith(".n") else 4, name.removesuffix(".n"), operands)
        for name, _, operands in lines
    ]


@pytest.mark.parametrize(
    ("core", "code", "cycles"),
    [
        ("m0plus", "ldrb r0, [r1]; muls r0, r2; adds r3, r3, r0", 4),
        ("m3", "mla r0, r1, r2, r0", 2),
        ("m3", "ldr r0, [r1]; ldr r2, [r3], #4", 4),
        ("m4", "ldr r0, [r1]; ldr r1, [r2]", 3),
        ("m4", "ldr r0, [r1]; ldr r1, [r0]", 4),
        ("m4", "ldr r0, [r1, r5]; ldr r1, [r2]; ldr r2, [r3, #4]", 4),
        ("m4", "ldr r0, [r1, r2]; str r0, [r3, #20]", 3),
        ("m4", "ldr r0, [r1], #4; ldr r2, [r1], #4", 4),
        ("m4", "ldmia r0!, {r1, r2, r3}; smlad r4, r1, r2, r4", 5),
        ("m4", "adds r1, #4; ldr r0, [r1]", 4),
        ("m4", "cmp.n r0, r1; it.n gt; movgt r0, r1", 2),
        ("m33", "ldr r0, [r1]; adds r2, #1; adds r0, #1", 3),
        ("m33", "ldr r0, [r1]; adds r0, #1", 3),
        ("m33", "smlad r0, r1, r2, r0; smlad r0, r1, r2, r0", 2),
        ("m33", "mul r0, r1, r2; mul r0, r0, r2", 3),
        ("m7", "ldr r0, [r1]; smlad r4, r2, r3, r4; smlad r4, r2, r3, r4", 2),
        ("m7", "ldr r0, [r1]; smlad r4, r0, r3, r4", 3),
        ("m7", "ldr r0, [r1]; ldr r2, [r1, #4]", 1),
        ("m7", "ldr r0, [r1]; ldr r2, [r1, #8]", 2),
        ("m7", "sxtb16 r0, r1; smlad r4, r2, r3, r4", 1),
        ("m7", "smlad r4, r2, r3, r4; sxtb16 r0, r1", 2),
        ("m7", "smlad r4, r2, r3, r4; str r0, [r1]", 2),
        ("m7", "ldrb r0, [r1]; adds r0, #1", 3),
        # The last vector instruction's second cycle overlaps whatever follows, and is not counted.
        ("m55", f"{LOAD}; vadd.i32 q1, q0, q0; vmul.i32 q2, q1, q1; {STORE}", 4),
        ("m55", f"{LOAD}; {LOAD}; vadd.i32 q2, q0, q0; {STORE}", 5),
        ("m55", "vldrb.u8 q1, [r0, q0]", 15),
        ("m55", "vmul.i32 q0, q1, q1; vadd.i32 q2, q0, q0", 3),
        ("m55", f"vqmovnb.s32 q2, q1; {STORE}", 4),
        ("m55", f"{DOT}; adds r0, #1", 4),
        ("m55", f"{DOT}; str r0, [r1]", 3),
        ("m55", "vmaxv.s8 r0, q0; vadd.i32 q1, q1, q1", 9),
        ("m55", "ldr.n r0, [r1]; adds.n r2, #1", 1),
        ("m55", "ldr r0, [r1]; adds.n r2, #1", 2),
        ("m85", f"{DOT}; {DOT}; str r0, [r1]", 6),
        ("m85", f"adds r2, #1; {DOT}; adds r3, #1; {STORE}", 2),
        ("m85", "str r0, [r1]; str r2, [r1, #4]", 1),
    ],
)
def test_known_sequences(core, code, cycles):
    assert TIMINGS[core]([(instruction, False) for instruction in parsed(code)]) == cycles


@pytest.mark.parametrize(
    ("code", "read"),
    [
        ("ldr r2, [r0]; ldrb r3, [r1]; ldmia r0!, {r2, r3}", 12),
        ("adds r2, r0, #4; ldrsh r2, [r2]", 2),
        ("ldr r2, [r0]; vldrb.s32 q0, [r2]; movs r2, #0", 8),
        ("ldr r2, [r0]; adds r2, r2, r1; ldr r2, [r2]", 4),
        ("str r0, [r1]; ldr r2, [pc, #8]", 0),
    ],
)
def test_reads_of_flash_are_told_from_reads_of_ram(code, read):
    board = TARGETS["cortex-m55"].board
    registers = [board.constants.start, board.ram.start, *[0] * (len(REGISTERS) - 2)]
    assert bytes_from_flash(board, parsed(code), registers, registers) == read


@pytest.mark.parametrize("target", ["cortex-m55", "cortex-m4"])
def test_wait_states_charge_for_each_weight_of_a_linear_layer(target, tmp_path):
    torch.manual_seed(0)
    data = torch.randn(8, 256)
    compiled = cortex_m.compile(nn.Linear(256, 64).eval(), data, target, **support.NO_SEARCH)
    inputs = [x.numpy() for x in compiled.encode(data)]
    with Firmware(compiled.save(tmp_path), kernels=support.kernel_archive(target)) as firmware:
        (free,), (waiting,) = firmware.profile(inputs), firmware.profile(inputs, 4)
    assert 256 * 64 <= waiting.flash_bytes_read < 1.05 * 256 * 64
    assert waiting.estimated_cycles == free.estimated_cycles + 4 * waiting.flash_bytes_read / 8


def test_the_command_takes_wait_states(tmp_path, capsys):
    data = torch.randn(8, 16)
    cortex_m.compile(nn.Linear(16, 4).eval(), data, "cortex-m3", **support.NO_SEARCH).save(tmp_path)
    assert main(["run", str(tmp_path), "--flash-wait-states", "3"]) == 0
    printed = capsys.readouterr().out
    assert "with 3 flash wait states" in printed
    assert "In the worst case" in printed
    assert "in the worst case" in (tmp_path / "report.html").read_text()
    assert main(["run", str(tmp_path), "--flash-wait-states=-1"]) == 1
    assert "0 or more" in capsys.readouterr().err


def test_no_input_takes_longer_than_the_worst_case(tmp_path):
    torch.manual_seed(0)
    layers = [nn.Conv2d(8, 8, 3, 1, 1, groups=8), nn.ReLU(), nn.Conv2d(8, 32, 1), nn.ReLU()]
    data, target = torch.rand(4, 8, 10, 10), "cortex-m0plus"
    compiled = cortex_m.compile(nn.Sequential(*layers).eval(), data, target, **support.NO_SEARCH)
    blank, busy = ([x.numpy() for x in compiled.encode(given)] for given in (0 * data, 1 + data))
    with Firmware(compiled.save(tmp_path), kernels=support.kernel_archive(target)) as firmware:
        least, most, worst = (
            sum(layer.estimated_cycles for layer in firmware.profile(inputs, worst_case=is_worst))
            for inputs, is_worst in ((blank, False), (busy, False), (blank, True))
        )
    assert least < most < worst
    assert compiled.report["worst_case_cycles"] == pytest.approx(worst, rel=0.04)
