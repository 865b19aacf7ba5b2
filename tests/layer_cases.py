"""Runs many single layers in one program, each on buffers of exactly the stated size.

On QEMU, the MPU forbids the memory on either side of a buffer's slot, and the buffer touches one
end of it. On the host, buffers come from malloc, under AddressSanitizer and UBSan.
"""

import subprocess
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import torch

from cortex_m.codegen.c_data import CData
from cortex_m.ir import Value
from cortex_m.ir.printing import attribute_text
from cortex_m.kernels import sources
from cortex_m.kernels.calls import Slot
from cortex_m.kernels.checking import fault_in, value_of
from cortex_m.kernels.choosing import choose_call
from cortex_m.kernels.registry import candidates
from cortex_m.ops.drawing import Draw
from cortex_m.simulator import board
from cortex_m.simulator.tools import run_tool
from cortex_m.tests.random_layers import WITH_KERNELS, any_layer, mixed_layers, wide_layers

RUNNER = Path(__file__).with_name("run_cases.c")
SLOTS, _SLOT_BYTES = 13, 1 << 16
_UNTOUCHED = 0x5A


@dataclass
class Case:
    """`buffers` holds each slot's first contents and alignment, and `expected` some slots' last."""

    title: str
    variants: set
    code: str
    buffers: list
    expected: dict


class _InSlots(CData):
    """Constants get slots too, as long as there are any."""

    def __init__(self, buffers):
        super().__init__("__attribute__((aligned(4)))")
        self.buffers = buffers

    def array(self, name, values):
        if len(self.buffers) == SLOTS:
            return super().array(name, values)
        self.buffers.append((values.tobytes(), 4 if "weights" in name else values.itemsize))
        return f"slot[{len(self.buffers) - 1}]"


def _laid_out(content, rows, width, pixel_bytes, stride):
    """Some rows of a tensor, with pixels `stride` bytes apart and nothing after the last."""
    pixels = np.frombuffer(content, np.int8).reshape(-1, width, pixel_bytes)[rows]
    gap = stride - pixel_bytes
    padded = np.pad(pixels, ((0, 0), (0, 0), (0, gap)), constant_values=_UNTOUCHED)
    return padded.tobytes()[: max(0, padded.size - gap)]


def make_case(layer, draw, target, kernels="native", whole=False):
    """Unless it is `whole`, a kernel that works by rows gets some rows, strides and any tiling."""
    return case_of(choose_call(layer, target, kernels), draw, whole)


def case_of(call, draw, whole=False):
    layer = call.layer
    inputs = {value: draw.values(1, *value.shape, dtype=value.dtype) for value in layer.inputs}
    results = dict(zip(layer.outputs, layer.run(inputs.get), strict=True))
    contents = {value: x.contiguous().numpy().tobytes() for value, x in (inputs | results).items()}
    first, end, strides = 0, call.rows if call.readings else 0, {}
    tiling = call.tilings[-1] if whole else draw.pick(*call.tilings)
    if not whole and len(call.readings) == len(layer.inputs):
        first = draw.pick(0, draw.between(0, end - 1))
        end = draw.pick(end, draw.between(first + 1, end))
        views = [(call.output, slice(first, end), call.window.x.output, call.output_pixel_bytes)]
        for reading in call.readings:
            read = [reading.window.rows_read(row) for row in range(first, end)]
            rows = slice(read[0][0], max(stop for _, stop in read))
            views.append((reading.value, rows, reading.window.x.input, reading.pixel_bytes))
        for value, rows, width, pixel_bytes in views:
            strides[value] = pixel_bytes + value.dtype.itemsize * draw.pick(0, 0, 0, draw.size(9))
            contents[value] = _laid_out(contents[value], rows, width, pixel_bytes, strides[value])

    buffers, expected, arguments = [], {}, []
    for item in call.arguments:
        if item is Slot.SCRATCH:
            buffers.append((draw.random.bytes(tiling.scratch_bytes), 4))
        elif isinstance(item, Value):
            is_output = item in results
            buffers.append(
                (
                    bytes([_UNTOUCHED]) * len(contents[item]) if is_output else contents[item],
                    item.dtype.itemsize,
                )
            )
            expected[len(buffers) - 1] = contents[item]
        else:
            arguments.append(
                str({Slot.FIRST_ROW: first, Slot.ROWS: end - first, None: "NULL"}[item])
            )
            continue
        arguments.append(f"slot[{len(buffers) - 1}]")
    data, fields = _InSlots(buffers), call.describe(strides, tiling)
    function = call.function
    pointer = data.structure("layer", function.structure, fields)
    structures = "".join(data.structures).replace("static const", "const")
    code = f"{''.join(data.arrays)}{structures}{function.name}({pointer}, {', '.join(arguments)});"
    shapes = [value.shape for value in layer.inputs]
    title = f"{layer.operator.title}{attribute_text(layer.operator)} of {shapes} rows {first}:{end}"
    title += f" strides {list(strides.values())} {tiling.fields}"
    assert (fault := fault_in(function, fields)) is None, f"{title}: {fault}"
    # The runtime trusts these extents, so each buffer is cut to its own. Digests cover whole ones.
    operands = [
        operand
        for operand, item in zip(function.arguments, call.arguments, strict=True)
        if item is Slot.SCRATCH or isinstance(item, Value)
    ]
    for slot, operand in enumerate([] if whole else operands):
        extent = value_of(operand.bytes, function, fields, first_row=first, rows=end - first)
        content, alignment = buffers[slot]
        assert extent <= len(content), f"{title}: {operand.name} is said to have {extent} bytes"
        buffers[slot] = content[:extent], alignment
        if slot in expected and call.arguments[function.arguments.index(operand)] not in results:
            expected[slot] = content[:extent]
    variants = {item.name for item in (function, *sources.routines_in(fields))}
    return Case(title, variants, code, buffers, expected)


def random_cases(seed, target, count):
    draw = Draw(seed)
    # Every other layer gets the kernel that a tight ram_budget falls back on.
    calls = (choose_call(any_layer(draw), target, has_room=x) for x in cycle((True, False)))
    cases = (case_of(call, draw) for call in calls)
    fitting = (case for case in cases if all(len(data) <= _SLOT_BYTES for data, _ in case.buffers))
    return list(islice(fitting, count))


def wide_cases(seed, target):
    draw = Draw(seed)
    return [make_case(layer, draw, target) for layer in (*wide_layers(draw), *mixed_layers(draw))]


def one_of_each(seed, target):
    """A case for each function and micro-kernel, since the random ones may miss a rare one."""
    draw = Draw(seed)
    layers = (kind.example(draw) for kind in WITH_KERNELS for _ in range(24))
    by_variant = {}
    for call in (call for layer in layers for call in candidates(layer, target)):
        routines = sources.routines_in(call.describe({}, call.tilings[-1]))
        by_variant |= dict.fromkeys((call.function, *routines), call)
    cases = (case_of(call, draw) for call in dict.fromkeys(by_variant.values()))
    return [case for case in cases if all(len(data) <= _SLOT_BYTES for data, _ in case.buffers)]


def write_cases(cases, folder):
    folder.mkdir(parents=True, exist_ok=True)
    functions = [
        f"static void case{i}(void **slot) {{\n{case.code}\n}}" for i, case in enumerate(cases)
    ]
    names = ", ".join(f"case{i}" for i in range(len(cases)))
    header = sources.ROOT / "cmsis_nn" / "cm_cmsis_nn.h"
    table = f"void (*const cases[])(void **) = {{{names}, 0}};\n"
    (folder / "cases.c").write_text("\n".join([f'#include "{header}"', *functions, table]))
    with (folder / "inputs").open("wb") as file:
        for case in cases:
            file.write(np.uint32(len(case.buffers)).tobytes())
            for index, (content, alignment) in enumerate(case.buffers):
                file.write(
                    np.array([len(content), alignment, index in case.expected], np.uint32).tobytes()
                )
                file.write(content)
    return folder / "cases.c"


def _read_results(cases, folder, failure):
    data, results = (folder / "outputs").read_bytes(), []
    for case in cases:
        sizes = {slot: len(content) for slot, content in case.expected.items()}
        assert len(data) >= sum(sizes.values()), f"{case.title} did not finish: {failure}"
        results.append({})
        for slot, size in sizes.items():
            results[-1][slot], data = data[:size], memoryview(data)[size:]
    assert not failure, failure
    return results


def build_for_board(cases, target, libraries, folder):
    program = [write_cases(cases, folder), RUNNER, board.SUPPORT / "board_start.c"]
    objects = board.compile_sources(target, program, folder, ["-O0", "-w"])
    return board.link(target, [*objects, *libraries], folder / "image")


def run_on_board(cases, target, libraries, folder):
    failure = ""
    try:
        board.simulate(target, build_for_board(cases, target, libraries, folder), 30 + len(cases))
    except board.SimulationError as error:
        failure = str(error)
        assert (folder / "outputs").exists(), failure
    return _read_results(cases, folder, failure)


SANITIZE = ["-g", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]


def build_sanitized_kernels(folder, root=sources.ROOT):
    files = [*root.glob("common/*.c"), *root.glob("portable/*.c")]
    folder.mkdir(exist_ok=True)
    subprocess.run(["cc", "-O1", *SANITIZE, "-c", *files], cwd=folder, check=True)
    return sorted(folder.glob("*.o"))


def run_on_host(cases, objects, folder):
    program = [write_cases(cases, folder), RUNNER]
    run_tool(
        ["cc", "-w", *program, *objects, "-fsanitize=address,undefined", "-o", folder / "cases"],
        "compiling",
    )
    result = subprocess.run(
        ["./cases"],
        cwd=folder,
        capture_output=True,
        text=True,
        env={"ASAN_OPTIONS": "detect_leaks=0"},
    )
    return _read_results(cases, folder, result.stderr[:1500] or result.returncode)


def assert_as_expected(cases, results):
    for case, result in zip(cases, results, strict=True):
        for slot, content in case.expected.items():
            found, wanted = (
                torch.frombuffer(bytearray(x) + b"\0", dtype=torch.int8)
                for x in (result[slot], content)
            )
            wrong = (found != wanted).nonzero().flatten()[:6]
            assert not len(wrong), (
                f"{case.title}: slot {slot} has {found[wrong]} for {wanted[wrong]} at {wrong}"
            )
