/* The least start-up code for QEMU's mps3-an547: newlib does the rest, through semihosting. */
#include <stdint.h>

#define CCR (*(volatile uint32_t *)0xE000ED14)
#define CPACR (*(volatile uint32_t *)0xE000ED88)
#define FPCCR (*(volatile uint32_t *)0xE000EF34)

void _start(void);

static void reset(void) {
  CPACR |= 0xFu << 20; /* switch the FPU and Helium on */
  FPCCR |= 1u << 31;   /* ASPEN: interrupts save Helium's state */
  CCR |= 1u << 19;     /* LOB: loops run without their branches */
  CCR |= 1u << 18;     /* BP: the M85 predicts branches */
  __asm__ volatile("dsb\n\tisb");
  _start();
}

__attribute__((section(".vectors"))) const struct {
  uint32_t stack;
  void (*reset)(void);
} vectors = {0x20080000, reset};
