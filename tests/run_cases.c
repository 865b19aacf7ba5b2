/* Runs the cases that layer_cases.py writes, on a simulated board or on the host. */
#include <stdint.h>

#define SLOTS 13

extern void (*const cases[])(void **slot);

#ifdef BOARD_COUNTER
#include "board.h"

#define SLOT_BYTES 0x10000u
#define REGISTER(offset) (*(volatile uint32_t *)(0xE000ED00 + (offset)))
#define MPU_REGIONS ((int)(REGISTER(0x90) >> 8 & 255))
#define MPU_CONTROL REGISTER(0x94)
#define MPU_NUMBER REGISTER(0x98)
#define MPU_BASE REGISTER(0x9C)
#define MPU_SIZE REGISTER(0xA0)

/* Slots alternate with forbidden gaps, from 1 MiB into RAM. */
static uint32_t slot_start(int slot) {
  return (uint32_t)board_stack_bottom + 0x100000 + (2 * slot + 1) * SLOT_BYTES;
}

static void forbid_gaps(void) {
#if __ARM_ARCH >= 8
  /* Armv8-M has no region that forbids, so it gets one for everything that is allowed. A core with
   * few regions guards only the first slots. */
  const int guarded = MPU_REGIONS - 2 < SLOTS ? MPU_REGIONS - 2 : SLOTS;
  const uint32_t others[][2] = {{0, slot_start(0) - SLOT_BYTES}, {slot_start(guarded), 0xE0000000}};
  for (int i = 0; i < guarded + 2; i++) {
    MPU_NUMBER = i;
    MPU_BASE = i < guarded ? slot_start(i) : others[i - guarded][0];
    MPU_SIZE = ((i < guarded ? slot_start(i) + SLOT_BYTES : others[i - guarded][1]) - 32) | 1;
  }
  MPU_CONTROL = 1;
#else
  /* Regions of 512 KiB with no access, and every other eighth switched off. */
  for (int i = 0; i < 4; i++) {
    MPU_NUMBER = i;
    MPU_BASE = slot_start(4 * i) - SLOT_BYTES;
    MPU_SIZE = 0xAA << 8 | 18 << 1 | 1;
  }
  MPU_CONTROL = 5;
#endif
  __asm__ volatile("dsb\n\tisb");
}

static void *allocate(int number, int slot, uint32_t bytes, uint32_t alignment) {
  if (bytes > SLOT_BYTES) board_fail("a buffer is larger than its slot");
  const uint32_t at_end = (slot_start(slot) + SLOT_BYTES - bytes) & -alignment;
  return (void *)(number % 4 == 3 ? slot_start(slot) : at_end);
}

static void release(void *buffer) { (void)buffer; }

#else
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

static int board_open(const char *name, int writing) {
  return open(name, writing ? O_WRONLY | O_CREAT | O_TRUNC : O_RDONLY, 0600);
}
#define board_read(file, bytes, count) (read(file, bytes, count) == (ssize_t)(count))
#define board_write(file, bytes, count) (void)write(file, bytes, count)
#define forbid_gaps()
#define allocate(number, slot, bytes, alignment) malloc(bytes)
#define release free
#endif

int main(void) {
  const int inputs = board_open("inputs", 0), outputs = board_open("outputs", 1);
  forbid_gaps();
  for (int number = 0; cases[number]; number++) {
    struct {
      uint32_t bytes, alignment, is_checked;
    } buffers[SLOTS];
    void *slot[SLOTS];
    uint32_t count;
    if (!board_read(inputs, &count, 4)) return 1;
    for (uint32_t i = 0; i < count; i++) {
      if (!board_read(inputs, &buffers[i], sizeof buffers[i])) return 1;
      slot[i] = allocate(number, i, buffers[i].bytes, buffers[i].alignment);
      if (buffers[i].bytes && !board_read(inputs, slot[i], buffers[i].bytes)) return 1;
    }
    cases[number](slot);
    for (uint32_t i = 0; i < count; i++) {
      if (buffers[i].is_checked && buffers[i].bytes)
        board_write(outputs, slot[i], buffers[i].bytes);
      release(slot[i]);
    }
  }
  return 0;
}
