"""Instructions and estimated cycles per layer, from QEMU's trace of executed blocks."""

import re
import subprocess
from bisect import bisect
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from operator import getitem
from pathlib import Path

import numpy as np

from cortex_m.errors import SimulationError
from cortex_m.simulator import board
from cortex_m.simulator.flash_reads import bytes_from_flash, wait_cycles
from cortex_m.simulator.instructions import Instruction
from cortex_m.simulator.timings import TIMINGS
from cortex_m.simulator.timings.pipeline import Core, Pipeline, State
from cortex_m.simulator.tools import arm_tool, run_tool
from cortex_m.targets import Target

_LISTED = re.compile(r"^ *([0-9a-f]+):\t([0-9a-f ]+?) *\t(\S+)\t?([^@;\n]*)", re.MULTILINE)
_EXECUTED = re.compile(rb"Trace \d+: (\w+) ")
_REGISTERS = re.compile(rb"\nR00=[^X]*")
# A block is listed when it is translated, just before it first runs under a new host address.
_TRANSLATED = re.compile(
    rb"IN:[^\n]*\n0x([0-9a-f]+):(.*?)\n\n(?:-+\n)?Trace \d+: (\w+) ", re.DOTALL
)
_FUNCTION = re.compile(r"^([0-9a-f]+) <(.+)>:$", re.MULTILINE)


@dataclass
class LayerCost:
    """`flash_bytes_read` is counted only if wait states are charged. `by_function` has none."""

    instructions: int = 0
    estimated_cycles: float = 0
    flash_bytes_read: int = 0
    by_function: Counter[str] = field(default_factory=Counter)


@dataclass(frozen=True, eq=False)
class _Block:
    extent: range
    instructions: list[Instruction]
    function: str


def varying_sources(sources: Iterable[Path]) -> list[Path]:
    """Those of the kernels that skip work according to the data."""
    return sorted(path for path in sources if path.name.endswith("_thumb.S"))


def worst_case_objects(target: Target, sources: Iterable[Path], folder: Path) -> list[Path]:
    """Those kernels, built to take their longest.

    Kernels are weak symbols, so these replace the usual ones if they are linked first.
    """
    flags = ["-DCM_WORST_CASE"]
    return board.compile_sources(target, varying_sources(sources), folder / "worst_case", flags)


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


def _trace(target: Target, image: Path, with_registers: bool) -> Iterator[bytes]:
    """The log, in pieces that each end with an executed block."""
    logged = "in_asm,exec,nochain" + (",cpu" if with_registers else "")
    last_line = b"XPSR" if with_registers else b"Trace"
    command = [*board.qemu_command(target, image), "-d", logged]
    with subprocess.Popen(
        command,
        cwd=image.parent,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,  # the log
    ) as process:
        assert process.stdout is not None
        while piece := process.stdout.read(1 << 22):
            piece += process.stdout.readline()
            while not piece[piece.rfind(b"\n", 0, -1) + 1 :].startswith(last_line):
                if not (line := process.stdout.readline()):
                    break
                piece += line
            yield piece.replace(b"\r\n", b"\n")  # as Windows writes it
    if process.returncode:
        raise SimulationError("the simulation failed while it was being profiled")


class _Step(dict[bytes, "_Step"]):
    """A block as it ran: the cycles that it added, and the state that it left the pipeline in.

    It maps the next block's name to the next step, which is worked out when first needed. A loop
    soon repeats its steps, so following a trace is a look-up for each block.
    """

    __hash__ = object.__hash__  # type: ignore[assignment]
    __eq__ = object.__eq__

    def __init__(self, steps: "_Steps", block: _Block | None, cycles: int, state: State) -> None:
        self.steps, self.block, self.cycles, self.state = steps, block, cycles, state

    def __missing__(self, name: bytes) -> "_Step":
        self[name] = self.steps.after(self, self.steps.blocks[name])
        return self[name]


class _Steps:
    """`blocks` are by the names that the trace gives them."""

    def __init__(self, core: Core) -> None:
        self.blocks: dict[bytes, _Block] = {}
        self.first = _Step(self, None, 0, State())
        self._core = core
        self._known: dict[tuple[_Block, int, State], _Step] = {}

    def after(self, step: _Step, block: _Block) -> _Step:
        pipeline = Pipeline(self._core, step.state)
        if before := step.block:
            target = before.instructions[-1].target
            is_backward = target is not None and target < before.extent.stop
            pipeline.leave(block.extent.start != before.extent.stop, is_backward)
        for instruction in block.instructions:
            pipeline.issue(instruction)
        key = block, pipeline.cycles, pipeline.state
        return self._known.setdefault(key, _Step(self, *key))


class _Listing:
    def __init__(self, target: Target, image: Path) -> None:
        self._code, self.functions = _disassemble(target, image)
        self._names = sorted(self.functions, key=self.functions.__getitem__)

    def block(self, start: int, size: int) -> _Block:
        instructions, address = [], start
        while address < start + size:
            instructions.append(self._code[address])
            address += self._code[address].size
        function = self._names[bisect(self._names, start, key=self.functions.__getitem__) - 1]
        return _Block(range(start, address), instructions, function)


def _flash_bytes(target: Target, blocks: Sequence[_Block], dumps: Sequence[bytes]) -> int:
    """`dumps` has the registers before each block. One run of a block stands for its others."""

    def values(position: int) -> list[int]:
        dump = dumps[position] if position < len(dumps) else b""
        return [int(value, 16) for value in re.findall(rb"=(\w+)", dump)]

    positions = dict(zip(reversed(blocks), reversed(range(len(blocks))), strict=True))
    return sum(
        count
        * bytes_from_flash(
            target.board, block.instructions, values(positions[block]), values(positions[block] + 1)
        )
        for block, count in Counter(blocks).items()
    )


def profile(
    target: Target, image: Path, name: str, layers: int, flash_wait_states: float = 0
) -> list[LayerCost]:
    """`image` must be built with the model's layer hook, and its input must be in place."""
    listing, steps = _Listing(target, image), _Steps(TIMINGS[target.timing])
    boundaries = {listing.functions.get(f"{name}_{x}") for x in ("run", "step", "layer_done")}
    marks: set[bytes] = set()
    pieces: list[Counter[_Step]] = [Counter()]  # before the run, and then from mark to mark
    flash_bytes: Counter[int] = Counter()
    step = steps.first
    for text in _trace(target, image, with_registers=flash_wait_states > 0):
        for address, listed, translated in _TRANSLATED.findall(text):
            steps.blocks[translated] = listing.block(int(address, 16), _block_bytes(listed))
            if int(address, 16) in boundaries:
                marks.add(translated)
        names = _EXECUTED.findall(text)
        dumps = _REGISTERS.findall(text) if flash_wait_states else []
        taken = list(accumulate(names, getitem, initial=step))
        cuts = [position for position, block in enumerate(names) if block in marks]
        for number, (start, end) in enumerate(pairwise([0, *cuts, len(names)])):
            if number:
                pieces.append(Counter())
            pieces[-1].update(taken[start + 1 : end + 1])
            if dumps:
                blocks = [steps.blocks[block] for block in names[start:end]]
                flash_bytes[len(pieces) - 1] += _flash_bytes(target, blocks, dumps[start : end + 1])
        step = taken[-1]

    costs, model_start = [LayerCost() for _ in range(layers)], _model_start(image)
    for number, layer in enumerate(np.fromfile(image.with_name("layers"), "<i4"), 1):
        cost = costs[layer]
        cost.flash_bytes_read += flash_bytes[number]
        for step, count in pieces[number].items():
            if step.block and step.block.extent.start >= model_start:
                cost.instructions += count * len(step.block.instructions)
                cost.by_function[step.block.function] += count * step.cycles
    for cost in costs:
        waiting = wait_cycles(cost.flash_bytes_read, flash_wait_states)
        cost.estimated_cycles = cost.by_function.total() + waiting
    return costs


def _model_start(image: Path) -> int:
    """Where the harness's code ends and the model's begins."""
    listing = run_tool([arm_tool("size"), "-A", image], "measuring the firmware")
    return int(re.findall(r"^\.text\s+\d+\s+(\d+)", listing, re.MULTILINE)[0])
