"""The assembly's unwind tables and landing pads, against its disassembly."""

import re
from bisect import bisect_right

import pytest

from cortex_m.kernels import sources
from cortex_m.simulator import board
from cortex_m.simulator.tools import arm_tool, run_tool
from cortex_m.targets import TARGETS
from cortex_m.tests.support import ONE_TARGET_PER_ISA

PAD = "f3af 800f"
BRANCH = r"(b|b(eq|ne|cs|cc|mi|pl|hi|ls|ge|lt|gt|le|vs|vc)|cbn?z|le|letp|wls|wlstp)(\.\w+)?"


def functions(path):
    """Each one's name, its (address, encoding, mnemonic, operands), and its rows of rules."""
    listing = run_tool([arm_tool("objdump"), "-d", "--dwarf=frames-interp", path], "listing")
    frames, _, code = listing.partition("Disassembly of section")
    bodies = re.split(r"^0+ <(cm_\w+)>:$", code, flags=re.MULTILINE)[1:]
    tables = re.findall(r" FDE .*\n((?:.+\n)*)", frames)
    for name, body, table in zip(bodies[::2], bodies[1::2], tables, strict=True):
        lines = re.findall(r"^ *(\w+):\t([\w ]+?) *\t([a-z]\S*)\t?(.*)", body, re.MULTILINE)
        heading, *rows = [line.split() for line in table.splitlines()] or [[]]
        rules = {int(row[0], 16): dict(zip(heading, row, strict=False)) for row in rows}
        yield name, [(int(at, 16), *rest) for at, *rest in lines], {0: {"CFA": "r13+0"}} | rules


def growth(mnemonic, operands):
    if match := re.fullmatch(r"sp, (?:sp, )?#(\d+).*", operands):
        return int(match[1]) * (1 if mnemonic.startswith("sub") else -1)
    if not (re.match("v?(push|pop)", mnemonic) or operands.startswith("sp!")):
        assert not re.search(r"\[sp\],|\[sp.*\]!", operands) or "#" in operands
        match = re.search(r"\[sp\], #(\d+)|\[sp, #(-\d+)\]!", operands)
        return -int(match[1] or match[2]) if match else 0
    listed = operands.partition("{")[2]
    if mnemonic.startswith("v"):
        numbers = list(map(int, re.findall(r"\d+", listed)))
        size = 8 * (numbers[-1] - numbers[0] + 1)
    else:
        size = 4 * len(listed.split(","))
    return size if re.match("v?push|stmdb", mnemonic) else -size


def faults(name, instructions, rules):
    starts = sorted(rules)

    def rule(address):
        return rules[starts[bisect_right(starts, address) - 1]]

    def depth(address):
        return int(rule(address)["CFA"].removeprefix("r13+"))

    for address, encoding, mnemonic, operands in instructions:
        if mnemonic.startswith("nop"):
            continue
        after = depth(address) + growth(mnemonic, operands)
        returns = "pc}" in operands or re.fullmatch(r"pc, \[sp\], #4", operands)
        returns = returns or (mnemonic.startswith("bx") and operands in ("lr", "ip"))
        expected = [0] if returns else []
        if re.fullmatch(BRANCH, mnemonic):
            target = re.search(rf"<{name}\+0x(\w+)>", operands)
            expected.append(depth(int(target[1], 16)) if target else 0)
        if not returns and mnemonic not in ("b", "b.n", "b.w"):
            expected.append(depth(address + len(encoding.replace(" ", "")) // 2))
        loses_return = mnemonic == "bl" or operands.startswith("lr,")
        if set(expected) != {after} or (loses_return and rule(address).get("ra", "u") == "u"):
            yield f"{name}+{address:#x}: {mnemonic} {operands}"


@pytest.mark.parametrize("core", ONE_TARGET_PER_ISA)
def test_every_instruction_unwinds_and_every_function_can_be_called(core, tmp_path):
    target = TARGETS[core]
    has_bti = target.isa != "portable"
    files = sorted((sources.ROOT / target.isa).glob("*.S"))
    objects = board.compile_sources(
        target, files, tmp_path, ["-D__ARM_FEATURE_BTI_DEFAULT"] * has_bti
    )
    found = [function for path in objects for function in functions(path)]
    assert len(found) >= len(files)
    assert [fault for function in found for fault in faults(*function)] == []
    if has_bti:
        assert [name for name, instructions, _ in found if instructions[0][1] != PAD] == []
        for name, instructions, _ in found:
            jumps = any(
                re.match(r"bx\w* (?!lr)|ldr\S* pc, (?!\[sp\],)", f"{mnemonic} {operands}")
                for _, _, mnemonic, operands in instructions
            )
            assert jumps == any(encoding == PAD for _, encoding, *_ in instructions[1:]), name
