"""Runs cases under a storm of interrupts, whose handlers use all that the ABI lets them."""

from cortex_m.simulator import board
from cortex_m.tests import layer_cases

STORM = r"""
#include "board.h"
#define REGISTER(address) (*(volatile uint32_t *)(address))
#define SYST_CSR REGISTER(0xE000E010)
#define SYST_RVR REGISTER(0xE000E014)
#define VTOR REGISTER(0xE000ED08)
#define FPCCR REGISTER(0xE000EF34)

static uint32_t interrupts;

static void tick(void) {
  SYST_RVR = 300 + ++interrupts * 37 % 401; /* about a hundred instructions, never in step */
#ifdef __ARM_FEATURE_MVE
  /* What a compiler makes of a loop over integers. */
  __asm__ volatile("mov lr, #2\n dls lr, lr\n 1: nop\n le lr, 1b" : : : "lr");
  if (KEEPS_ASPEN && interrupts % 2) {
    __asm__ volatile("vmov.i8 q0, #1\n vmov q1, q0\n vmov q2, q0\n vmov q3, q0\n vcmp.i8 ne, q0, q1"
                     : : : "q0", "q1", "q2", "q3");
  }
#else
  __asm__ volatile("uadd8 r0, %0, %0" : : "r"(interrupts * 0x9E3779B9u) : "r0", "cc");
#endif
}

static _Alignas(1024) uint32_t vectors[16];
int __real_main(void);

int __wrap_main(void) {
  for (int i = 0; i < 8; i++) vectors[i] = REGISTER(VTOR + 4 * i);
  vectors[15] = (uint32_t)tick;
  VTOR = (uint32_t)vectors;
  if (!KEEPS_ASPEN) FPCCR &= ~(1u << 31);
  SYST_RVR = 300;
  SYST_CSR = 7;
  const int status = __real_main();
  SYST_CSR = 0;
  board_write(board_open("interrupts", 1), &interrupts, sizeof interrupts);
  return status;
}
"""


def run_in_a_storm(cases, target, libraries, folder, keeps_aspen=True):
    """Checks the answers, and returns the number of interrupts."""
    (folder / "storm.c").write_text(STORM)
    flags = [f"-DKEEPS_ASPEN={int(keeps_aspen)}"]
    storm = board.compile_sources(target, [folder / "storm.c"], folder, flags)
    results = layer_cases.run_on_board(
        cases, target, [*storm, "-Wl,--wrap=main", *libraries], folder
    )
    layer_cases.assert_as_expected(cases, results)
    return int.from_bytes((folder / "interrupts").read_bytes(), "little")
