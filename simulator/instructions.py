"""An instruction as objdump lists it: what kind it is, and which registers it reads and writes."""

import re
from dataclasses import dataclass
from functools import cached_property

_REGISTER = re.compile(r"\b(?:[rsdq]\d+|s[blp]|fp|ip|lr|pc)\b")
_LABEL = re.compile(r"\w+ <.*")
_CONDITION = "(eq|ne|cs|cc|mi|pl|vs|vc|hi|ls|ge|lt|gt|le)"

# The first pattern that matches the start of a name gives its kind.
_SCALAR_KINDS = {
    "multiple": r"v?(ldm|stm|push|pop)",
    "loop end": r"le(tp)?$",
    "branch": rf"(b|bl|bx|blx|cbn?z|tb[bh]){_CONDITION}?(\.[nw])?$",
    "if-then": r"it[te]*$",
    "double": r"ldrd|strd",
    "load": r"v?ldr",
    "store": r"v?str",
    "divide": r"[su]div",
    "long multiply": r"[su]mull|[su]mlal|smlsld|umaal",
    "multiply": r"mul|ml[as]|sm",
    "saturate": r"[su]sat|u?q(d?add|d?sub|asx|sax)|usad",
    "extend": r"[su]xt[bh](?!16)",
    "packed": r"[su]xt|pkh|[su]h?(add|sub|asx|sax)|sel",
    "bit field": r"[su]bfx|bf[ic]|rev|rbit|clz",
    "long shift": r"(asr|lsl|lsr)l$|[su]q?r?sh[lr]",
    "shift": r"asr|lsl|lsr|ror|rrx",
    "predicate": r"vctp|vpst|vpnot",
    "coprocessor": r"v",
    "alu": r"",
}
_NO_RESULT = re.compile(r"cm[pn]|tst|teq|v?msr|vcmp|vpt|vctp|pl[di]")
_UNARY = re.compile(
    r"mov(?!t)|mvn|neg|[su]xt|rev|rbit|rrx|clz|adr|[dw]ls|cset|v(?!q?r?shl|bic|orr)"
)
_TWO_RESULTS = re.compile(r"vaddlv|vr?ml[as]l|v[id]w?dup|vshlc")
_ACCUMULATING = re.compile(
    r"[su]mlal|smlsld|umaal|vadd?l?va|vabav|vm(ax|in)a?v|vr?ml[as]l?(da)?vh?a|vml[as]s?t?\."
    r"|vqr?dml|vfm"
)
_KEEPS_SOME_BITS = re.compile(r"movt|bf[ic]|vq?(mov|r?shr)u?n|vs[lr]i|vm(ax|in)a")


def _registers(text: str) -> tuple[str, ...]:
    return tuple(_REGISTER.findall(text))


@dataclass(frozen=True)
class Instruction:
    size: int
    name: str
    operands: str

    def is_named(self, pattern: str) -> bool:
        """Whether its name starts so. Conditions, widths and types come after."""
        return bool(re.match(pattern, self.name))

    @cached_property
    def registers(self) -> tuple[str, ...]:
        return _registers(_LABEL.sub("", self.operands))

    @cached_property
    def kind(self) -> str:
        if self.name.startswith("v") and any(x.startswith("q") for x in self.registers):
            return "vector memory" if self.is_named("vld|vst") else "vector"
        if self.is_named("vldr|vstr") and self.operands.startswith("d"):
            return "double"
        return next(kind for kind, pattern in _SCALAR_KINDS.items() if self.is_named(pattern))

    @cached_property
    def loads(self) -> bool:
        return self.is_named("v?(ld|pop)")

    @cached_property
    def stores(self) -> bool:
        return self.is_named("v?(st|push)")

    @cached_property
    def is_conditional_branch(self) -> bool:
        return self.is_named(rf"b{_CONDITION}(\.[nw])?$|cbn?z")

    @cached_property
    def target(self) -> int | None:
        """Where a direct branch goes."""
        label = _LABEL.search(self.operands)
        return int(label[0].split()[0], 16) if label else None

    @cached_property
    def lanes(self) -> int:
        """Of a vector instruction, by the width that its name ends in."""
        width = re.search(r"\.\D?(\d+)$", self.name)
        return 128 // int(width[1]) if width else 4

    @cached_property
    def words(self) -> int:
        """How many a load or store of several registers moves."""
        listed = self.operands.partition("{")[2]
        if not listed:
            return 2
        span = re.match(r"[ds](\d+)-[ds](\d+)", listed)
        count = int(span[2]) - int(span[1]) + 1 if span else listed.count(",") + 1
        return count * (2 if listed.startswith("d") else 1)

    @cached_property
    def bytes_moved(self) -> int:
        """By a load or a store. A vector's lanes are all taken to be active."""
        if self.kind in ("multiple", "double"):
            return 4 * self.words
        width = re.match(r"v?(?:ld|st)rs?(b|h(?!i$)|w|d)", self.name)
        element = {"b": 1, "h": 2, "w": 4, "d": 8}[width[1]] if width else 4
        if self.kind == "vector memory":
            return element * self.lanes if width else 16
        return element

    @cached_property
    def address(self) -> tuple[str, ...]:
        """The registers that a load or store finds its address from, with the base first."""
        if self.kind == "multiple":
            return ("sp",) if self.is_named("v?p") else self.registers[:1]
        return _registers(self.operands.partition("[")[2]) if self.loads or self.stores else ()

    @cached_property
    def offset(self) -> int:
        """The constant that is added to the base."""
        constant = re.search(r"\[\w+, #(-?\d+)\]", self.operands)
        return int(constant[1]) if constant else 0

    @cached_property
    def is_gather(self) -> bool:
        """Or a scatter."""
        return any(register.startswith("q") for register in self.address)

    @cached_property
    def updated_base(self) -> str | None:
        updates = "!" in self.operands or "], " in self.operands or self.is_named("v?p")
        return self.address[0] if self.address and updates else None

    @cached_property
    def transferred(self) -> tuple[str, ...]:
        """The registers that a load fills or a store empties."""
        if "{" in self.operands:
            return _registers(self.operands.partition("{")[2].partition("}")[0])
        return _registers(self.operands.partition("[")[0])

    @cached_property
    def results(self) -> tuple[str, ...]:
        """Without an updated base."""
        if self.loads:
            return self.transferred
        if self.stores or self.kind == "branch" or _NO_RESULT.match(self.name):
            return ()
        is_pair = (
            self.kind == "long multiply"
            or _TWO_RESULTS.match(self.name)
            or (self.kind == "long shift" and self.is_named(r"(asr|lsl|lsr|[su]q?r?sh[lr])l"))
            or (self.is_named("vmov") and len(self.registers) > 2 and self.operands[0] != "d")
        )
        return self.registers[: 2 if is_pair else 1]

    @cached_property
    def accumulators(self) -> tuple[str, ...]:
        """What a product or a reduction is added to."""
        if _ACCUMULATING.match(self.name):
            return self.results
        return self.registers[3:] if self.kind == "multiply" else ()

    @cached_property
    def sources(self) -> tuple[str, ...]:
        """What it reads besides its accumulators."""
        if self.loads or self.stores:
            return self.address + (self.transferred if self.stores else ())
        if self.kind == "multiply" and self.accumulators:
            return self.registers[1:3]
        is_short_form = self.operands.count(",") == 1 and not _UNARY.match(self.name)
        reads_results = is_short_form or self.kind == "long shift" or "[" in self.operands[:3]
        if not self.accumulators and (reads_results or _KEEPS_SOME_BITS.match(self.name)):
            return self.registers
        return self.registers[len(self.results) :]

    @cached_property
    def shift(self) -> str | None:
        """How arithmetic or logic shifts its last register on the way in."""
        found = re.search(r", (lsl|lsr|asr|ror|rrx)", self.operands)
        return found[1] if found and self.kind == "alu" else None
