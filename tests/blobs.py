"""Runs mutants of the delegate's blobs on the host, without ExecuTorch."""

import subprocess
from unittest import mock

import numpy as np

from cortex_m.bench.delegate import CPP, INTERPRETER, RUNTIME
from cortex_m.codegen import blob as writer
from cortex_m.ir import Graph, Value
from cortex_m.kernels.calls import Slot
from cortex_m.kernels.choosing import choose_call
from cortex_m.schedule.statements import Address, Invoke, Schedule, Step, Task
from cortex_m.simulator.tools import run_tool
from cortex_m.tests import support

_MOST_REGIONS = 8
# Hostile multipliers and biases do overflow sums. That gives wrong answers, and nothing worse.
_SANITIZE = ["-O1", "-fsanitize=address,alignment,integer-divide-by-zero", "-fno-sanitize-recover"]


def schedule_of_layer(layer, draw, target, kernels):
    """One call on some of its rows, with no ports. While they last, operands get a region each."""
    call = choose_call(layer, target, kernels)
    tiling, first = draw.pick(*call.tilings), draw.between(0, call.rows - 1) if call.readings else 0
    integers = {Slot.FIRST_ROW: first, Slot.ROWS: call.rows - first} if call.readings else {}
    regions, arguments = {}, []
    for item in call.arguments:
        if item is Slot.SCRATCH or isinstance(item, Value):
            name = f"region{min(len(regions), _MOST_REGIONS - 1)}"
            start = -(-regions.get(name, 0) // 16) * 16
            regions[name] = start + (tiling.scratch_bytes if item is Slot.SCRATCH else item.nbytes)
            arguments.append(Address(name, start))
        else:
            arguments.append(integers.get(item))
    task = Task(call, 0, call.describe({}, tiling), tiling, {})
    steps = [Step((Invoke(task, tuple(arguments), None),))]
    return Schedule(Graph([]), target, regions, [], [], [], (), steps, [], 0)


def for_mutation(schedule, mutants):
    """An entry of mutate_blobs.cpp's file. Most of the weights are left alone."""
    long_arrays, add_array = [], writer._Contents.array

    def recorded(contents, values, alignment=1):
        start = add_array(contents, values, alignment)
        long_arrays.extend(range(start // 4 + 3, (start + values.nbytes) // 4 - 3))
        return start

    with mock.patch.object(writer._Contents, "array", recorded):
        data = writer.write_blob(schedule)
    words = np.frombuffer(data + bytes(-len(data) % 4), np.uint32).copy()
    words[2] = words.nbytes
    is_resized = not schedule.inputs
    # Where it resizes regions, the harness has to find them.
    fixed = [*range(6), *range(words[5] // 4, words[5] // 4 + words[4])] if is_resized else [3]
    places = np.setdiff1d(np.arange(len(words)), [*long_arrays, *fixed])
    counts = [len(words), mutants, is_resized, len(places)]
    return np.concatenate([counts, places, words]).astype(np.uint32).tobytes()


def build_mutator(folder, extra=()):
    kernels = [
        path for part in ("common", "portable") for path in support.ROOT.glob(f"kernels/{part}/*.c")
    ]
    subprocess.run(["cc", *_SANITIZE, "-c", *kernels], cwd=folder, check=True)
    own = [RUNTIME / "ports.cpp", RUNTIME / "cmsis_nn_twins.cpp"]
    sources = [support.ROOT / "tests/mutate_blobs.cpp", *INTERPRETER, *own, *folder.glob("*.o")]
    run_tool(["c++", *CPP, *_SANITIZE, *sources, *extra, "-o", folder / "mutate"], "compiling")
    return folder / "mutate"


def mutate(program, entries, timeout):
    """How many mutants ran, and how many were refused."""
    (program.parent / "blobs").write_bytes(b"".join(entries))
    result = subprocess.run(
        [program],
        cwd=program.parent,
        capture_output=True,
        text=True,
        timeout=timeout,
        env={"ASAN_OPTIONS": "detect_leaks=0"},
    )
    assert result.returncode == 0, result.stderr[:2500]
    return tuple(map(int, result.stdout.split()))
