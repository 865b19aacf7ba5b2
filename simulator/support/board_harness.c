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

/* The fast counter wraps within two billion instructions. The 100 Hz one before it tells how often.
 */
__attribute__((noipa)) static void measure(int (*run)(void *), void *arena, uint32_t *elapsed) {
  volatile uint32_t *const counter = (volatile uint32_t *)BOARD_COUNTER;
  const uint32_t slow = counter[-1], fast = counter[0];
  const int status = run(arena);
  elapsed[0] = counter[0] - fast;
  elapsed[1] = counter[-1] - slow;
  if (status != 0) board_fail("the model returned an error");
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

    uint32_t counts[5];
    measure(MODEL(run), arena, counts);
    measure(idle, arena, counts + 2);
    for (word = board_stack_bottom; *word == UNTOUCHED;) word++;
    counts[4] = 4 * (uint32_t)(stack - word);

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
