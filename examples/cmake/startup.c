/* The least start-up code for QEMU's mps3-an547, with any C library. Link it with board.ld. */
#include <stdint.h>
#include <string.h>

#define CCR (*(volatile uint32_t *)0xE000ED14)
#define CPACR (*(volatile uint32_t *)0xE000ED88)
#define FPCCR (*(volatile uint32_t *)0xE000EF34)

enum { SYS_OPEN = 0x01, SYS_WRITE = 0x05, SYS_EXIT_EXTENDED = 0x20 };
enum { FOR_WRITING = 4, APPLICATION_EXIT = 0x20026 };

int main(void);
extern char stack_top[];

/* Semihosting: QEMU, or a debugger, carries out the call. */
static uint32_t ask_host(uint32_t call, uint32_t first, uint32_t second, uint32_t third) {
  const uint32_t arguments[] = {first, second, third};
  register uint32_t r0 __asm__("r0") = call;
  register const uint32_t *r1 __asm__("r1") = arguments;
  __asm__ volatile("bkpt 0xab" : "+r"(r0) : "r"(r1) : "memory");
  return r0;
}

int puts(const char *text) {
  static uint32_t console;
  if (!console) console = ask_host(SYS_OPEN, (uintptr_t)":tt", FOR_WRITING, 3);
  ask_host(SYS_WRITE, console, (uintptr_t)text, strlen(text));
  ask_host(SYS_WRITE, console, (uintptr_t)"\n", 1);
  return 0;
}

/* QEMU loads data in place and starts with RAM cleared. On a board, do both before main. */
void reset(void) {
  CPACR |= 0xFu << 20; /* switch the FPU and Helium on */
  FPCCR |= 1u << 31;   /* ASPEN: interrupts save Helium's state */
  CCR |= 1u << 19;     /* LOB: loops run without their branches */
  CCR |= 1u << 18;     /* BP: the M85 predicts branches */
  __asm__ volatile("dsb\n\tisb");
  ask_host(SYS_EXIT_EXTENDED, APPLICATION_EXIT, (uint32_t)main(), 0);
}

__attribute__((section(".vectors"))) const struct {
  char *stack;
  void (*reset)(void);
} vectors = {stack_top, reset};
