"""Single calls of kernels: what the cost model counts in each, and its cycles by QEMU's trace."""

import hashlib
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np

from cortex_m.codegen.c_data import CData
from cortex_m.ir import OPERATORS, InvalidGraph, Layer, Value
from cortex_m.kernels import families, sources  # noqa: F401 - importing registers the kernels
from cortex_m.kernels.calls import Call, Slot, Tiling
from cortex_m.kernels.costs import USUAL, Counts, at_worst
from cortex_m.kernels.registry import KERNELS, candidates
from cortex_m.kernels.tiles import whole_windows
from cortex_m.ops.drawing import Draw
from cortex_m.ops.geometry import Sliding, round_up
from cortex_m.simulator import board
from cortex_m.simulator.profile import profile, worst_case_objects
from cortex_m.targets import TARGETS, Target

# The first core with each timing model stands for the others.
TARGET_OF_TIMING = {target.timing: target for target in reversed(TARGETS.values())}

_MOST_BYTES = 1 << 17  # of a tensor, or of scratch
# Tracing takes time in proportion to the work, so a large layer runs only some of its rows.
_MOST_PRODUCTS, _MOST_ELEMENTS = 150_000, 3_000
_SAMPLES_AN_IMAGE = 400


class _Realistic(Draw):
    """Makes an operator's `example` draw what networks have: round sizes and ordinary windows."""

    def size(self, most: int) -> int:
        sizes = [size for size in (3, 8, 16, 16, 24, 32, 32, 48, 64, 64, 128) if size <= 4 * most]
        return self.pick(*sizes, self.between(1, most)) if most >= 16 else self.between(1, most)

    def sliding(self) -> tuple[tuple[int, int, int], Sliding]:
        tall, wide = self.pick((1, 1), (1, 1), (3, 3), (3, 3), (3, 3), (5, 5), (2, 2), (1, 5))
        stride = 1 if wide == 1 else self.pick(1, 1, 2)
        before, after = ((tall - 1) // 2, (wide - 1) // 2), (tall // 2, wide // 2)
        sliding = Sliding((tall, wide), (stride, stride), (1, 1), before, after)
        return (1, self.between(3, 24), self.pick(3, 5, 6, 7, 12, 14, 16, 24, 32, 48)), sliding


class _Streamed(_Realistic):
    """A window that is its whole input, as in one step of a stream."""

    def sliding(self) -> tuple[tuple[int, int, int], Sliding]:
        tall = self.between(2, 24)
        return (1, tall, 1), Sliding((tall, 1))


@dataclass(frozen=True)
class Sample:
    """`code` is C that finds its constants at DATA, and any input at `noise` or `rectified`."""

    title: str
    counts: Counts
    code: str
    constants: bytes
    is_worst_case: bool = False

    @property
    def digest(self) -> str:
        return hashlib.sha256(
            f"{self.is_worst_case}{self.code}".encode() + self.constants
        ).hexdigest()[:16]


class _InBinary(CData):
    """The assembler takes in a binary file much sooner than the compiler reads its numbers."""

    def __init__(self) -> None:
        super().__init__("")
        self.constants = b""

    def array(self, name: str, values: np.ndarray) -> str:
        offset = len(self.constants)
        self.constants += values.tobytes().ljust(round_up(values.nbytes, 4), b"\0")
        return f"(const void *)(DATA + {offset})"


def _sample(call: Call, tiling: Tiling, first: int, rows: int) -> Sample:
    data = _InBinary()
    structure = data.structure("layer", call.function.structure, call.describe({}, tiling))
    slots = {Slot.SCRATCH: "arena", Slot.FIRST_ROW: first, Slot.ROWS: rows, None: "NULL"}

    counts = {event: count for event, count in call.counts(tiling, rows).items() if count}
    is_rectified = call.layer.operator.zero_points[:1] == (-128,)
    noise = "rectified" if is_rectified and at_worst(counts) != counts else "noise"

    def pointer(value: Value) -> str:
        if value in call.outputs:
            return f"(void *)(arena + {(1 + call.outputs.index(value)) * _MOST_BYTES})"
        return f"(const void *)({noise} + {call.inputs.index(value) * 1024})"

    arguments = [pointer(x) if isinstance(x, Value) else str(slots[x]) for x in call.arguments]
    code = f"{''.join(data.structures)}{call.function.name}({structure}, {', '.join(arguments)});"
    shapes = " to ".join(str(x.shape) for x in (call.inputs[0], call.output))
    title = f"{call.layer.operator.title} {call.kernel} {shapes}, {rows} rows, {tiling.fields}"
    return Sample(title, counts, code, data.constants)


def _with_worst_case(sample: Sample) -> Iterator[Sample]:
    yield sample
    if (counts := at_worst(sample.counts)) != sample.counts:
        yield replace(sample, title=f"at worst, {sample.title}", counts=counts, is_worst_case=True)


@cache
def _example(operator: str, is_realistic: bool, seed: int) -> Layer | None:
    realistic = _Streamed if operator == "depthwise_conv2d" and seed % 4 == 3 else _Realistic
    try:
        layer: Layer = OPERATORS[operator].example((realistic if is_realistic else Draw)(seed))
    except InvalidGraph:  # the sizes were enlarged past what the operator takes
        if not is_realistic:
            raise
        return None
    return layer if all(x.nbytes <= _MOST_BYTES for x in (*layer.inputs, *layer.outputs)) else None


def _skips_padded_rows(call: Call, tiling: Tiling) -> bool:
    """If so, only all of its rows together take as long as average ones."""
    skips = any(event.endswith(".input") for event in call.counts(tiling) if USUAL in event)
    return skips and len(whole_windows(call.window.y)) < call.window.y.output


def _invocations(
    operator: str, is_realistic: bool, seed: int, target: Target
) -> Iterator[tuple[Call, Tiling, int, int]]:
    """For each kernel that can run an example: a tiling, a first row and a number of rows."""
    if not (layer := _example(operator, is_realistic, seed)):
        return
    draw, elements = Draw(seed), max(x.count for x in (*layer.inputs, *layer.outputs))
    share = min(_MOST_PRODUCTS / max(layer.macs, 1), _MOST_ELEMENTS / elements, 1)
    for call in candidates(layer, target):
        tiling = call.tilings[draw.pick(-1, *[draw.between(0, len(call.tilings) - 1)] * 3)]
        most = int(call.rows * share) if call.readings else int(share > 0.5)
        if most and tiling.scratch_bytes <= _MOST_BYTES:
            rows = draw.pick(most, draw.between(1, most))
            if rows == call.rows or not _skips_padded_rows(call, tiling):
                yield call, tiling, draw.between(0, call.rows - rows), rows


def draw_samples(
    target: Target, seeds: range, each: int, only: Sequence[str] = ()
) -> Iterator[Sample]:
    """From every operator's examples, small and realistic, until `each` of them count each event.

    Skipping those that count only what is well covered leaves time for the rare micro-kernels.
    `only` narrows the operators, by name.
    """
    covered = tuple(kind for kernel in KERNELS for kind in kernel.covers)
    operators = only or [name for name, kind in OPERATORS.items() if issubclass(kind, covered)]
    for is_realistic in (False, True):
        seen: Counter[str] = Counter()
        for operator in operators:
            enough = 3 * each  # draws; an operator that keeps showing new events gets more
            for drawn, seed in enumerate(seeds):
                if drawn > enough:
                    break
                for call, tiling, first, rows in _invocations(operator, is_realistic, seed, target):
                    events = [event for event, count in call.counts(tiling, rows).items() if count]
                    if any(seen[event] < each for event in events):
                        seen.update(events)
                        enough = max(enough, 2 * drawn)
                        yield from _with_worst_case(_sample(call, tiling, first, rows))


def _write_program(samples: Sequence[Sample], folder: Path) -> Path:
    """In the shape of a model, with a layer for each sample, as the harness and profiler expect."""
    noise = np.frombuffer(np.random.RandomState(0).bytes(2 * _MOST_BYTES), np.int8)
    constants = bytearray(noise.tobytes() + np.where(noise < 0, -128, noise).tobytes())
    lines = [
        '#include "cm_kernels.h"',
        '__asm__(".section .rodata\\n.balign 4\\n"',
        f'        "noise: .incbin \\"{folder}/constants\\"\\n.text");',
        "extern const uint8_t noise[];",
        f"#define rectified (noise + {noise.size})",
        f"static _Alignas(16) uint8_t arena[{4 * _MOST_BYTES}];",
        "void samples_layer_done(int layer);",
        "void *samples_input(void *own, int index) { return own; }",
        "void *samples_output(void *own, int index) { return own; }",
        "int samples_run(void *own) {",
    ]
    for number, sample in enumerate(samples):
        code = sample.code.replace("DATA", f"noise + {len(constants)}")
        lines += [f"{{\n{code}\n}}", f"samples_layer_done({number});"]
        constants += sample.constants
    (folder / "constants").write_bytes(constants)
    (folder / "inputs").write_bytes(bytes(4))
    (folder / "samples.c").write_text("\n".join([*lines, "return 0;", "}\n"]))
    return folder / "samples.c"


def _trace(samples: Sequence[Sample], target: Target, kernels: Sequence[Path]) -> Iterator[float]:
    flags = [f"-I{sources.ROOT / 'include'}", "-w", "-DMODEL(suffix)=samples_##suffix"]
    flags += ["-DSTATE_BYTES=0", *(f"-D{size}_BYTES=4" for size in ("ARENA", "INPUT", "OUTPUT"))]
    flags += ["-DLARGEST_ARENA_BYTES=4", "-DARENAS=ARENA(0)", "-DARENA_TYPES=void*"]
    support = [board.SUPPORT / "board_start.c", board.SUPPORT / "board_harness.c"]
    for first in range(0, len(samples), _SAMPLES_AN_IMAGE):
        some = samples[first : first + _SAMPLES_AN_IMAGE]
        with tempfile.TemporaryDirectory(prefix="cortex_m_") as name:
            folder = Path(name)
            program = [*support, _write_program(some, folder)]
            objects = board.compile_sources(target, program, folder, flags)
            if some[0].is_worst_case:
                objects += worst_case_objects(target, sources.ROOT.glob("*/*"), folder)
            image = board.link(target, [*objects, *kernels], folder / "image")
            yield from (x.estimated_cycles for x in profile(target, image, "samples", len(some)))


def trace_samples(
    samples: Sequence[Sample], target: Target, kernels: Sequence[Path]
) -> Iterator[float]:
    """Each one's cycles, as simulator/profile.py estimates them. `kernels` are built already."""
    traces = {
        is_worst: _trace([x for x in samples if x.is_worst_case == is_worst], target, kernels)
        for is_worst in (False, True)
    }
    return (next(traces[sample.is_worst_case]) for sample in samples)
