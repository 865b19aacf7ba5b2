"""The self-test's view of start-up code, and the cores that borrow another's kernels."""

import pytest
import torch
from torch import nn

import cortex_m
from cortex_m.simulator import board
from cortex_m.targets import VARIANTS, find_target
from cortex_m.tests import support

PROGRAM = r"""
#include "board.h"
#include "model.h"
#define CCR (*(volatile uint32_t *)0xE000ED14)
#define CPACR (*(volatile uint32_t *)0xE000ED88)
#define FPCCR (*(volatile uint32_t *)0xE000EF34)
#define SET_CONTROL(value) __asm__ volatile("msr control, %0" : : "r"(value))
static _Alignas(16) char arena[MODEL_ARENA_BYTES];
int main(void) {
  SETTING;
  __asm__ volatile("dsb\n\tisb");
  board_print_hex(model_self_test(arena));
  board_print(model_check_core() ? model_check_core() : "");
  return 0;
}
"""
NO_ASPEN, UNPRIVILEGED = "FPCCR &= ~(1u << 31)", "SET_CONTROL(1)"


@pytest.fixture(autouse=True)
def _let_unprivileged_code_print(monkeypatch):
    usual, allowed = board.qemu_command, ["-semihosting-config", "userspace=on"]
    monkeypatch.setattr(board, "qemu_command", lambda *given: usual(*given) + allowed)


def firmware(core, folder):
    """A function from a start-up setting to the self-test's status and the check's advice."""
    torch.manual_seed(0)
    model, samples = nn.Conv2d(4, 4, 3).eval(), torch.randn(4, 4, 6, 6)
    compiled = cortex_m.compile(model, samples, core, flash_budget=20_000, **support.NO_SEARCH)
    out = compiled.save(folder / "out")
    target = find_target(cortex_m.load(out).report["target"])
    sources = [*out.rglob("*.[cS]"), board.SUPPORT / "board_start.c"]
    objects = board.compile_sources(target, sources, folder, ["-Werror"])
    (folder / "main.c").write_text(PROGRAM)

    def run(setting):
        flags = [f"-I{out}", f"-DSETTING={setting}"]
        main = board.compile_sources(target, [folder / "main.c"], folder, flags)
        printed = board.simulate(target, board.link(target, main + objects, folder / "image"), 60)
        return int(printed[:8], 16), printed[8:]

    return run


def test_helium_settings(tmp_path):
    run = firmware("cortex-m52", tmp_path)
    assert run("") == (0, "set CCR.LOB")
    assert run("CPACR = 0") == (3, "enable the FPU in CPACR")
    assert run(NO_ASPEN) == (3, "set FPCCR.ASPEN")
    assert run(UNPRIVILEGED) == (0, "")
    assert run(f"{NO_ASPEN}; {UNPRIVILEGED}") == (3, "set FPCCR.ASPEN")


@pytest.mark.parametrize("core", ["cortex-m33+nodsp", "Cortex-M85+NOMVE"])
def test_trapping_unaligned_accesses(core, tmp_path):
    run = firmware(core, tmp_path)
    assert run("") == run(UNPRIVILEGED) == (0, "")
    assert run("CCR |= 8") == (3, "clear CCR.UNALIGN_TRP")


def test_the_m23_never_needs_unaligned_accesses(tmp_path):
    assert firmware("cortex-m23", tmp_path)("CCR |= 8") == (0, "")


def test_names_of_targets():
    assert find_target("cortex-m0+").name == "cortex-m0plus"
    assert {target.isa for name, target in VARIANTS.items() if "+nomve" in name} == {"dsp"}
    with pytest.raises(cortex_m.CompileError, match=r"choose from .*cortex-m33\+nodsp"):
        find_target("cortex-m4+nomve")
