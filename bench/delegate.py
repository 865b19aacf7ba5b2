"""Runs a `.pte`'s schedule on a simulated board, by the delegate's interpreter alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from executorch.exir._serialize._program import deserialize_pte_binary
from torch import Tensor

import cortex_m
from cortex_m.simulator import board
from cortex_m.targets import Target

_ROOT = Path(cortex_m.__file__).parent
RUNTIME = _ROOT / "ops" / "runtime"
INTERPRETER = [
    RUNTIME / f"{name}.cpp" for name in ("checker", "interpreter", "kernel_table", "schedule")
]
CPP = ["-std=c++17", "-fno-exceptions", "-fno-rtti"]


@dataclass
class BoardRun:
    outputs: bytes
    load_instructions: int
    run_instructions: int
    stack_bytes: int


def blob_in(pte: bytes) -> bytes:
    return deserialize_pte_binary(pte).program.backend_delegate_data[0].data


def build_interpreter(target: Target, folder: Path) -> list[Path]:
    objects = board.compile_sources(target, INTERPRETER, folder, [*CPP, "-Werror"])
    return objects + board.compile_sources(target, [board.SUPPORT / "board_start.c"], folder)


def build_kernels(target: Target, folder: Path) -> list[Path]:
    parts = ("common", "dsp", "helium", "portable")
    sources = [path for part in parts for path in sorted(_ROOT.glob(f"kernels/{part}/*.[cS]"))]
    return board.compile_sources(target, sources, folder)


def run_on_board(
    compiled: "cortex_m.CompiledModel",
    inputs: Sequence[Tensor],
    target: Target,
    objects: Sequence[Path],
    folder: Path,
) -> BoardRun:
    """`objects` holds the interpreter and the kernels, and `inputs` one call's."""
    blob = blob_in(compiled.pte)
    sizes = [f"-DBLOB_BYTES={len(blob)}", f"-DARENA_BYTES={compiled.report['arena_bytes']}"]
    main = board.compile_sources(target, [_ROOT / "bench/run_blob.cpp"], folder, CPP + sizes)
    (folder / "blob").write_bytes(blob)
    (folder / "inputs").write_bytes(b"".join(x.numpy().tobytes() for x in inputs))
    board.simulate(target, board.link(target, [*main, *objects], folder / "image"), 120)
    data = (folder / "outputs").read_bytes()
    load, run, stack = np.frombuffer(data[-12:], np.uint32).tolist()
    load, run = (board.instructions(target, ticks, 0) for ticks in (load, run))
    return BoardRun(data[:-12], load, run, stack)
