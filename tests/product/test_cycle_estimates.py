"""The timing rules, on sequences whose cycles their sources give."""

import pytest

from cortex_m.simulator.timings import TIMINGS, Instruction

LOAD, STORE = "vldrw.u32 q0, [r0]", "vstrw.32 q2, [r1]"


@pytest.mark.parametrize(
    ("core", "code", "cycles"),
    [
        ("m4", ["ldr r0, [r1]", "ldr r1, [r2]"], 3),
        ("m4", ["ldr r0, [r1]", "ldr r1, [r0]"], 4),
        ("m4", ["ldr r0, [r1, r5]", "ldr r1, [r2]", "ldr r2, [r3, #4]"], 4),
        ("m4", ["ldmia r0!, {r1, r2, r3}", "smlad r4, r1, r2, r4"], 5),
        ("m3", ["mla r0, r1, r2, r0"], 2),
        ("m0plus", ["ldrb r0, [r1]", "muls r0, r2", "adds r3, r3, r0"], 4),
        (
            "m7",
            [
                "ldr r0, [r1]",
                "smlad r4, r2, r3, r4",
                "smlad r5, r2, r3, r5",
                "smlad r6, r2, r3, r6",
            ],
            3,
        ),
        # The last vector instruction's second cycle overlaps whatever follows, and is not counted.
        ("m55", [LOAD, "vadd.i32 q1, q0, q0", "vmul.i32 q2, q1, q1", STORE], 4),
        ("m55", [LOAD, LOAD, "vadd.i32 q2, q0, q0", STORE], 5),
        ("m55", ["vldrb.u8 q1, [r0, q0]"], 15),
    ],
)
def test_known_sequences(core, code, cycles):
    assert TIMINGS[core]([(Instruction(4, *line.split(" ", 1)), False) for line in code]) == cycles
