/* The least start-up code for QEMU's mps3-an547: newlib does the rest, through semihosting. */
#include <stdint.h>

void _start(void);

static void reset(void) {
  *(volatile uint32_t *)0xE000ED88 |= 0xFu << 20; /* switch the FPU and Helium on */
  __asm__ volatile("dsb\n\tisb");
  _start();
}

__attribute__((section(".vectors"))) const struct {
  uint32_t stack;
  void (*reset)(void);
} vectors = {0x20080000, reset};
