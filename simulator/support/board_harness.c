/* Runs a model on every sample of the file `inputs`, and writes its outputs and counts.
 * MODEL(), ARENA_BYTES, INPUT_BYTES, OUTPUT_BYTES and BOARD_COUNTER come from the command line. */
#include "board.h"

#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))
#define GUARD_WORDS 64
#define UNTOUCHED 0xC5A3E19Bu

void *MODEL(input)(void *arena, int index);
void *MODEL(output)(void *arena, int index);
int MODEL(run)(void *arena);

static const uint32_t input_bytes[] = {INPUT_BYTES}, output_bytes[] = {OUTPUT_BYTES};
static _Alignas(16) volatile uint32_t memory[GUARD_WORDS + ARENA_BYTES / 4 + GUARD_WORDS];

/* The profiler splits its trace at this function, and reads the layers' order from the file. */
static int layer_file;
__attribute__((noinline)) void MODEL(layer_done)(int layer) {
  board_write(layer_file, &layer, sizeof layer);
}

__attribute__((noipa)) static int idle(void *arena) { return arena == 0; }

__attribute__((noipa)) static uint32_t ticks_of(int (*run)(void *), void *arena) {
  const uint32_t start = *(volatile uint32_t *)BOARD_COUNTER;
  const int status = run(arena);
  const uint32_t end = *(volatile uint32_t *)BOARD_COUNTER;
  if (status != 0) board_fail("the model returned an error");
  return end - start;
}

int main(void) {
  const int inputs = board_open("inputs", 0), outputs = board_open("outputs", 1);
  void *const arena = (void *)(memory + GUARD_WORDS);
  layer_file = board_open("layers", 1);
  uint32_t *stack, noise = 1;
  __asm__ volatile("mov %0, sp" : "=r"(stack));

  for (;;) {
    /* The arena's old contents must not matter, and nothing around it may change. */
    for (int i = 0; i < COUNT(memory); i++) {
      const int guard = i < GUARD_WORDS || i >= COUNT(memory) - GUARD_WORDS;
      memory[i] = guard ? UNTOUCHED : (noise = noise * 1664525u + 1013904223u);
    }
    for (int i = 0; i < COUNT(input_bytes); i++) {
      if (!board_read(inputs, MODEL(input)(arena, i), input_bytes[i])) return 0;
    }
    volatile uint32_t *word = board_stack_bottom;
    while (word < stack) *word++ = UNTOUCHED;

    uint32_t counts[3];
    counts[0] = ticks_of(MODEL(run), arena);
    counts[1] = ticks_of(idle, arena);
    for (word = board_stack_bottom; *word == UNTOUCHED;) word++;
    counts[2] = 4 * (uint32_t)(stack - word);

    for (int i = 0; i < GUARD_WORDS; i++) {
      if (memory[i] != UNTOUCHED || memory[COUNT(memory) - 1 - i] != UNTOUCHED) {
        board_fail("the model wrote outside its arena");
      }
    }
    for (int i = 0; i < COUNT(output_bytes); i++) {
      board_write(outputs, MODEL(output)(arena, i), output_bytes[i]);
    }
    board_write(outputs, counts, sizeof counts);
  }
}
