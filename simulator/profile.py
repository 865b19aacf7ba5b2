"""Instructions and estimated cycles per layer, from QEMU's trace of executed blocks."""

import re
import subprocess
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np

from cortex_m.errors import SimulationError
from cortex_m.simulator import board
from cortex_m.simulator.timings import TIMINGS, Instruction
from cortex_m.simulator.tools import arm_tool, run_tool
from cortex_m.targets import Target

_LISTED = re.compile(r"^ *([0-9a-f]+):\t([0-9a-f ]+?) *\t(\S+)\t?([^@;\n]*)", re.MULTILINE)
_EXECUTED = re.compile(rb"Trace \d+: (\w+) ")
# A block is listed when it is translated, just before it first runs under a new host address.
_TRANSLATED = re.compile(
    rb"IN:[^\n]*\n0x([0-9a-f]+):(.*?)\n\n(?:-+\n)?Trace \d+: (\w+) ", re.DOTALL
)
_FUNCTION = re.compile(r"^([0-9a-f]+) <(.+)>:$", re.MULTILINE)


@dataclass
class LayerCost:
    instructions: int = 0
    estimated_cycles: float = 0


def _disassemble(target: Target, image: Path) -> tuple[dict[int, Instruction], dict[str, int]]:
    options = ["-marmv8.1-m.main"] if target.isa == "helium" else []
    listing = run_tool([arm_tool("objdump"), "-d", *options, image], "disassembling")
    code = {
        int(address, 16): Instruction(len(encoding.replace(" ", "")) // 2, name, operands.strip())
        for address, encoding, name, operands in _LISTED.findall(listing)
    }
    return code, {name: int(address, 16) for address, name in _FUNCTION.findall(listing)}


def _block_bytes(listing: bytes) -> int:
    """The length of a block, whether QEMU disassembled it or could only dump it."""
    if dumped := re.findall(rb"OBJD-T: (\w+)", listing):
        return sum(map(len, dumped)) // 2
    encodings = re.findall(rb"(?:^|:)  ([0-9a-f]{4}(?: [0-9a-f]{4})?) ", listing)
    return sum(len(encoding.replace(b" ", b"")) for encoding in encodings) // 2


def _trace(target: Target, image: Path) -> Iterator[bytes]:
    """The log, in pieces that each end with an executed block."""
    command = [*board.qemu_command(target, image), "-d", "in_asm,exec,nochain", "-D", "/dev/stdout"]
    with subprocess.Popen(
        command,
        cwd=image.parent,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    ) as process:
        assert process.stdout is not None
        while piece := process.stdout.read(1 << 22):
            piece += process.stdout.readline()
            while not piece[piece.rfind(b"\n", 0, -1) + 1 :].startswith(b"Trace"):
                if not (line := process.stdout.readline()):
                    break
                piece += line
            yield piece
    if process.returncode:
        raise SimulationError("the simulation failed while it was being profiled")


def profile(target: Target, image: Path, name: str, layers: int) -> list[LayerCost]:
    """`image` must be built with the model's layer hook, and its input must be in place."""
    code, functions = _disassemble(target, image)
    run, hook = (
        functions.get(f"{name}_step") or functions[f"{name}_run"],
        functions[f"{name}_layer_done"],
    )
    extents: dict[bytes, range] = {}
    pieces: list[Counter[tuple[bytes, bytes]]] = []  # how often one block followed another
    last = b""
    for text in _trace(target, image):
        for start, listing, block in _TRANSLATED.findall(text):
            extents[block] = range(int(start, 16), int(start, 16) + _block_bytes(listing))
        marks = {block for block, extent in extents.items() if extent.start in (run, hook)}
        blocks = [last, *_EXECUTED.findall(text)]
        cuts = [i for i, block in enumerate(blocks) if block in marks and i]
        for start, end in pairwise([0, *cuts, len(blocks) - 1]):
            if start:
                pieces.append(Counter())
            if pieces:
                pieces[-1].update(pairwise(blocks[start : end + 1]))
        last = blocks[-1]

    def executed(block: bytes, following: bytes | None) -> list[tuple[Instruction, bool]]:
        listed, address = [], extents[block].start
        while address < extents[block].stop:
            listed.append((code[address], False))
            address += code[address].size
        jumps = following is not None and extents[following].start != address
        return [*listed[:-1], (listed[-1][0], jumps)]

    estimate, model_start = TIMINGS[target.timing], _model_start(image)
    known: dict[tuple[bytes, bytes], tuple[int, float]] = {}
    costs = [LayerCost() for _ in range(layers)]
    for layer, piece in zip(np.fromfile(image.with_name("layers"), "<i4"), pieces, strict=False):
        for (before, block), count in piece.items():
            if extents[block].start < model_start:
                continue
            if (before, block) not in known:
                # A block's cycles are what it adds to the one before, so that overlap carries over.
                own = executed(block, None)
                cycles = estimate(executed(before, block) + own) - estimate(executed(before, None))
                known[before, block] = len(own), cycles
            costs[layer].instructions += count * known[before, block][0]
            costs[layer].estimated_cycles += count * known[before, block][1]
    return costs


def _model_start(image: Path) -> int:
    """Where the harness's code ends and the model's begins."""
    listing = run_tool([arm_tool("size"), "-A", image], "measuring the firmware")
    return int(re.findall(r"^\.text\s+\d+\s+(\d+)", listing, re.MULTILINE)[0])
