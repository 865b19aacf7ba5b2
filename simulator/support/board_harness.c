/* Runs a model on every sample of the file `inputs`, and writes its outputs and counts.
 * MODEL(), BOARD_COUNTER, ARENAS and the sizes come from the command line. If the model has state,
 * each sample starts with a byte that says whether to reset it. */
#include "board.h"

#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))
#define GUARD_WORDS 64
#define UNTOUCHED 0xC5A3E19Bu

void *MODEL(input)(ARENA_TYPES, int index);
void *MODEL(output)(ARENA_TYPES, int index);
#if STATE_BYTES
int MODEL(reset)(void *state);
#define RUN MODEL(step)
#define MEMORY ARENAS, state
typedef int Run(ARENA_TYPES, void *state);
#else
#define RUN MODEL(run)
#define MEMORY ARENAS
typedef int Run(ARENA_TYPES);
#endif
Run RUN;

static const uint32_t input_bytes[] = {INPUT_BYTES}, output_bytes[] = {OUTPUT_BYTES};
static const uint32_t arena_bytes[] = {ARENA_BYTES};
#define GUARDED_WORDS(bytes) (GUARD_WORDS + (int)(bytes) / 4 + GUARD_WORDS)

/* Several arenas lie far apart and in reverse, so that no offset from one reaches the next. */
#define ARENA_PITCH \
  ((GUARDED_WORDS(LARGEST_ARENA_BYTES) + 3) / 4 * 4 + (COUNT(arena_bytes) > 1) * 0x10000)
static _Alignas(16) volatile uint32_t memory[COUNT(arena_bytes)][ARENA_PITCH];
#define GUARDED_ARENA(i) memory[COUNT(arena_bytes) - 1 - (i)]
#define ARENA(i) ((void *)(GUARDED_ARENA(i) + GUARD_WORDS))

static _Alignas(16) volatile uint32_t lasting[GUARDED_WORDS(STATE_BYTES)];
__attribute__((unused)) static void *const state = (void *)(lasting + GUARD_WORDS);

/* Its old contents must not matter, and nothing around it may change. */
static void scramble(volatile uint32_t *words, int count) {
  static uint32_t noise = 1;
  for (int i = 0; i < count; i++) {
    const int guard = i < GUARD_WORDS || i >= count - GUARD_WORDS;
    words[i] = guard ? UNTOUCHED : (noise = noise * 1664525u + 1013904223u);
  }
}

static void check_guards(volatile uint32_t *words, int count, const char *failure) {
  for (int i = 0; i < GUARD_WORDS; i++) {
    if (words[i] != UNTOUCHED || words[count - 1 - i] != UNTOUCHED) board_fail(failure);
  }
}

/* The profiler splits its trace at this function, and reads the layers' order from the file. */
static int layer_file;
__attribute__((noinline)) void MODEL(layer_done)(int layer) {
  board_write(layer_file, &layer, sizeof layer);
}

/* It is called as the model is, and may ignore the other arguments: they are the caller's to drop.
 */
__attribute__((noipa)) static int idle(void *first) { return first == 0; }

/* The fast counter wraps within two billion instructions. The 100 Hz one before it tells how often.
 */
__attribute__((noipa)) static void measure(Run *run, uint32_t *elapsed) {
  volatile uint32_t *const counter = (volatile uint32_t *)BOARD_COUNTER;
  const uint32_t slow = counter[-1], fast = counter[0];
  const int status = run(MEMORY);
  elapsed[0] = counter[0] - fast;
  elapsed[1] = counter[-1] - slow;
  if (status != 0) board_fail("the model returned an error");
}

int main(void) {
  const int inputs = board_open("inputs", 0), outputs = board_open("outputs", 1);
  layer_file = board_open("layers", 1);
  uint32_t *stack;
  __asm__ volatile("mov %0, sp" : "=r"(stack));

  for (;;) {
#if STATE_BYTES
    uint8_t resets;
    if (!board_read(inputs, &resets, 1)) return 0;
    if (resets) {
      scramble(lasting, COUNT(lasting));
      if (MODEL(reset)(state) != 0) board_fail("the model's reset returned an error");
    }
#endif
    for (int i = 0; i < COUNT(arena_bytes); i++) {
      scramble(GUARDED_ARENA(i), GUARDED_WORDS(arena_bytes[i]));
    }
    for (int i = 0; i < COUNT(input_bytes); i++) {
      if (!board_read(inputs, MODEL(input)(ARENAS, i), input_bytes[i])) return 0;
    }
    volatile uint32_t *word = board_stack_bottom;
    while (word < stack) *word++ = UNTOUCHED;

    uint32_t counts[5];
    measure(RUN, counts);
    measure((Run *)(void (*)(void))idle, counts + 2);
    for (word = board_stack_bottom; *word == UNTOUCHED;) word++;
    counts[4] = 4 * (uint32_t)(stack - word);

    for (int i = 0; i < COUNT(arena_bytes); i++) {
      check_guards(GUARDED_ARENA(i), GUARDED_WORDS(arena_bytes[i]),
                   "the model wrote outside its arena");
    }
    if (STATE_BYTES) check_guards(lasting, COUNT(lasting), "the model wrote outside its state");
    for (int i = 0; i < COUNT(output_bytes); i++) {
      board_write(outputs, MODEL(output)(ARENAS, i), output_bytes[i]);
    }
    board_write(outputs, counts, sizeof counts);
  }
}
