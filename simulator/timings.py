"""Estimates the cycles of a run of instructions. docs/benchmarks.md gives sources and limits.

Memory has no wait states here, and a branch is taken if the next instruction is not the one after.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

_REGISTER = re.compile(r"\b(?:r\d+|s[lp]|fp|ip|lr|pc)\b")
_BRANCH = re.compile(
    r"(b|bl|bx|blx|cbn?z|tb[bh])(eq|ne|cs|cc|mi|pl|vs|vc|hi|ls|ge|lt|gt|le)?(\.[nw])?"
)
_VECTOR_MULTIPLY = re.compile(r"v(mul|mla|mls|q?r?dml|qr?dmul|r?mulh|rml|addl?v|fma|cvt)")


@dataclass(frozen=True)
class Instruction:
    size: int
    name: str
    operands: str

    @cached_property
    def kind(self) -> str:
        name = self.name
        if name.startswith(("ldm", "stm", "push", "pop", "vpush", "vpop", "vldm", "vstm")):
            return "multiple"
        if name.startswith("v") and re.search(r"\bq\d", self.operands):
            if name.startswith(("vld", "vst")):
                return "vector memory"
            return "vector multiply" if _VECTOR_MULTIPLY.match(name) else "vector integer"
        if name in ("le", "letp"):
            return "loop end"
        if _BRANCH.fullmatch(name):
            return "branch"
        prefixes = {
            ("ldrd", "strd"): "double",
            ("ldr", "vldr"): "load",
            ("str", "vstr"): "store",
            ("sdiv", "udiv"): "divide",
            ("smull", "umull", "smlal", "umlal"): "long multiply",
            ("mla", "mls"): "accumulate",
            ("mul", "sm"): "multiply",
            ("sxt", "uxt", "pkh", "ssat", "usat", "sadd", "ssub", "qadd", "qsub", "sel"): "simd",
        }
        return next((kind for starts, kind in prefixes.items() if name.startswith(starts)), "alu")

    @cached_property
    def words(self) -> int:
        """How many words a load or store of several registers moves."""
        listed = self.operands.partition("{")[2]
        if span := re.match(r"([ds])(\d+)-[ds](\d+)", listed):
            return (int(span[3]) - int(span[2]) + 1) * (2 if span[1] == "d" else 1)
        return listed.count(",") + 1 if listed else 2

    @cached_property
    def registers(self) -> list[str]:
        return _REGISTER.findall(self.operands)

    def feeds(self, later: "Instruction") -> bool:
        reads = later.registers[later.kind not in ("store", "branch") and later.name != "cmp" :]
        return self.kind not in ("store", "branch") and bool(set(self.registers[:1]) & set(reads))


# An instruction, and whether it branched.
Executed = Sequence[tuple[Instruction, bool]]


def _m0plus(run: Executed) -> float:
    cycles = 0
    for instruction, taken in run:
        cost = {"load": 2, "store": 2, "multiple": 1 + instruction.words}.get(instruction.kind, 1)
        cycles += cost + taken * (1 + (instruction.name in ("bl", "pop")))
    return cycles


def _three_stage(multiplies: dict[str, int]) -> Callable[[Executed], float]:
    costs = {"load": 2, "double": 3, "divide": 7, **multiplies}

    def estimate(run: Executed) -> float:
        cycles, previous = 0, None
        for instruction, taken in run:
            kind = instruction.kind
            cost = 1 + instruction.words if kind == "multiple" else costs.get(kind, 1)
            if kind == "store" and len(instruction.registers) > 2:  # at a register offset
                cost = 2
            if kind in ("load", "store") and previous and previous.kind == "load":
                cost = cost if previous.feeds(instruction) else 1
            cycles += cost + 2 * taken
            previous = instruction
        return cycles

    return estimate


def _m7(run: Executed) -> float:
    """Two instructions a cycle, unless one needs the other or both need the same single unit."""
    single = {
        "multiply": "mac",
        "accumulate": "mac",
        "long multiply": "mac",
        "simd": "simd",
        "store": "store",
    }
    cycles, alone, previous = 0, False, None
    for instruction, _ in run:
        kind, needs = instruction.kind, previous is not None and previous.feeds(instruction)
        if kind in ("multiple", "double", "divide"):
            cycles, alone = (
                cycles + (7 if kind == "divide" else (instruction.words + 1) // 2),
                False,
            )
        elif (
            previous
            and alone
            and not needs
            and single.get(kind, kind + "!") != single.get(previous.kind)
        ):
            alone = False
        else:
            cycles += 1 + bool(needs and previous and previous.kind == "load")
            alone = True
        previous = instruction
    return cycles


def _m55(run: Executed) -> float:
    """A vector instruction holds its pipe for two cycles; only the last overlaps what follows."""
    now, previous = 0, None
    free: dict[str, int] = {}
    for instruction, taken in run:
        kind = instruction.kind
        if kind.startswith("vector"):
            beats = 2
            if re.search(r"\[[^]]*q\d", instruction.operands):  # a gather or scatter, lane by lane
                beats = 128 // int(re.findall(r"\d+", instruction.name)[-1])
            free[kind] = max(now, free.get(kind, 0)) + beats
            now = free[kind] - 1
        elif kind != "loop end":
            if kind in ("load", "store", "double", "multiple"):
                now = max(now, free.get("vector memory", 0))
            now += {"multiple": (instruction.words + 1) // 2, "divide": 7}.get(kind, 1) + 2 * taken
            now += bool(previous and previous.kind == "load" and previous.feeds(instruction))
        previous = instruction
    return now


TIMINGS: dict[str, Callable[[Executed], float]] = {
    "m0plus": _m0plus,
    "m3": _three_stage({"accumulate": 2, "long multiply": 5}),
    "m4": _three_stage({}),
    "m7": _m7,
    "m55": _m55,
}
