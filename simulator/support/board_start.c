/* Reset, faults and semihosting. It uses no library, so that all library code is the model's. */
#include "board.h"

#define CCR (*(volatile uint32_t *)0xE000ED14)
#define CPACR (*(volatile uint32_t *)0xE000ED88)

enum { SYS_OPEN = 1, SYS_WRITE0 = 4, SYS_WRITE = 5, SYS_READ = 6, SYS_EXIT_EXTENDED = 0x20 };

int main(void);

static int semihost(int operation, const void *arguments) {
  register int r0 __asm__("r0") = operation;
  register const void *r1 __asm__("r1") = arguments;
  __asm__ volatile("bkpt 0xAB" : "+r"(r0) : "r"(r1) : "memory");
  return r0;
}

int board_open(const char *name, int writing) {
  uint32_t length = 0;
  while (((const volatile char *)name)[length]) length++;
  const uint32_t arguments[] = {(uint32_t)name, writing ? 5 : 1, length}; /* "wb" or "rb" */
  const int file = semihost(SYS_OPEN, arguments);
  if (file < 0) board_fail("the firmware could not open one of its files");
  return file;
}

int board_read(int file, void *bytes, uint32_t count) {
  const uint32_t arguments[] = {(uint32_t)file, (uint32_t)bytes, count};
  return semihost(SYS_READ, arguments) == 0;
}

void board_write(int file, const void *bytes, uint32_t count) {
  const uint32_t arguments[] = {(uint32_t)file, (uint32_t)bytes, count};
  if (semihost(SYS_WRITE, arguments) != 0) board_fail("the firmware could not write its results");
}

void board_print(const char *text) { semihost(SYS_WRITE0, text); }

void board_print_hex(uint32_t value) {
  char text[9];
  for (int i = 0; i < 8; i++) text[i] = "0123456789abcdef"[value >> (28 - 4 * i) & 15];
  text[8] = 0;
  board_print(text);
}

void board_exit(int status) {
  const uint32_t arguments[] = {0x20026, (uint32_t)status}; /* "application exit" */
  for (;;) semihost(SYS_EXIT_EXTENDED, arguments);
}

void board_fail(const char *cause) {
  board_print(cause);
  board_exit(1);
}

__attribute__((used)) static void report_fault(const uint32_t *frame) {
  board_print("the core faulted at address 0x");
  board_print_hex(frame[6]);
  board_fail("; the folder's files may not belong together, so compile the model again");
}

__attribute__((naked)) static void fault(void) { __asm__("mov r0, sp\n\tbl report_fault"); }

void board_reset(void) {
#ifdef __ARM_FEATURE_UNALIGNED
  CPACR |= 0xFu << 20; /* the FPU, and Helium with it */
#else
  CCR |= 8; /* Armv6-M code runs on a later core, which must be told to fault as it would */
#endif
  __asm__ volatile("dsb\n\tisb");
  board_exit(main());
}

__attribute__((section(".vectors"), used)) static const struct {
  void *stack;
  void (*handlers[7])(void);
} vectors = {board_stack_top, {board_reset, fault, fault, fault, fault, fault, fault}};
