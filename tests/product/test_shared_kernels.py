"""Folders of different releases share one copy of each kernel in a firmware."""

import re

import pytest
import torch

import cortex_m
from cortex_m.codegen.emit import emit
from cortex_m.kernels import catalogue, layouts, sources
from cortex_m.kernels.interface import Structure
from cortex_m.schedule import schedule_graph
from cortex_m.simulator import board
from cortex_m.targets import TARGETS
from cortex_m.tests import kernel_symbols, support

STORED = sorted((support.ROOT / "tests" / "data").glob("format_*/out"))
M55 = TARGETS["cortex-m55"]


def test_no_symbol_changes_what_it_means():
    pinned, current = kernel_symbols.pinned(), kernel_symbols.current()
    changed = [name for name, facts in pinned.items() if not {*facts} <= {*current.get(name, ())}]
    assert not changed, "a released kernel never changes: give the new form a new name"
    assert not current.keys() - pinned.keys(), "run tests/kernel_symbols.py to pin these"


@pytest.mark.parametrize("root", [sources.ROOT, *(path / "cm_kernels" for path in STORED)])
def test_described_layouts_are_the_c_compiler_s(root, tmp_path):
    text = "".join(path.read_text() for path in (root / "include").glob("*.h"))
    structures = [s for s in catalogue.every(Structure) if re.search(rf"\b{s.name}\b", text)]
    assert len(structures) > 25
    lines = [f'#include "{root}/include/cm_kernels.h"']
    for structure in structures:
        facts = [f"sizeof({structure.name}) == {layouts.size_on_core(structure)}"] + [
            f"offsetof({structure.name}, {field.name}) == {start}"
            for field, start in layouts.offsets_on_core(structure)
        ]
        lines += [f'_Static_assert({fact}, "{fact}");' for fact in facts]
    (tmp_path / "layouts.c").write_text("\n".join(lines) + "\n")
    board.compile_sources(M55, [tmp_path / "layouts.c"], tmp_path)


@pytest.mark.parametrize("stored", STORED, ids=lambda path: path.parent.name)
def test_a_stored_folder_beside_a_new_one_in_both_link_orders(stored, tmp_path):
    """The new one is of the same graph, so that each runs all its layers on the other's kernels."""
    graph = cortex_m.load(stored)._graph
    generator = torch.Generator().manual_seed(0)
    example = [
        torch.randint(-128, 128, x.shape, generator=generator).to(x.dtype) for x in graph.inputs
    ]
    names = [f"x{i}" for i in range(len(example))]
    for name, contents in emit(schedule_graph(graph, M55), "fresh", names, example).files.items():
        (path := tmp_path / "fresh" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(contents if isinstance(contents, bytes) else contents.encode())
    (tmp_path / "main.c").write_text(
        '#include "board.h"\n#include "fresh.h"\n#include "stored.h"\n'
        "static _Alignas(16) char arena[STORED_ARENA_BYTES + FRESH_ARENA_BYTES];\n"
        "int main(void) {\n"
        '  if (stored_self_test(arena) == 0) board_print("stored ");\n'
        '  if (fresh_self_test(arena) == 0) board_print("fresh");\n'
        "  return 0;\n}\n"
    )
    old, new = (
        board.compile_sources(M55, sorted(folder.rglob("*.[cS]")), tmp_path / f"objects{number}")
        for number, folder in enumerate([stored, tmp_path / "fresh"])
    )
    program = [tmp_path / "main.c", board.SUPPORT / "board_start.c"]
    main = board.compile_sources(M55, program, tmp_path, [f"-I{stored}", f"-I{tmp_path}/fresh"])
    for objects in ([*old, *new], [*new, *old]):
        image = board.link(M55, [*main, *objects], tmp_path / "image")
        assert board.simulate(M55, image, 60) == "stored fresh"
