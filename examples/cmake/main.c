/* Classifies one waveform with the model of ../export_model.py. */
#include <stdio.h>

#include "model.h"

static _Alignas(MODEL_ARENA_ALIGN) uint8_t arena[MODEL_ARENA_BYTES];

int main(void) {
  if (model_self_test(arena) != 0) return 1;

  /* Five periods of a sine, from a recurrence: the middle class. */
  int8_t *input = model_input(arena, 0);
  float before = 0.0f, now = 0.478f;
  for (int i = 0; i < MODEL_INPUT0_ELEMENTS; i++) {
    input[i] = (int8_t)model_quantize(0, now);
    const float next = 1.7567f * now - before;
    before = now, now = next;
  }
  if (model_run(arena) != 0) return 1;

  const int8_t *scores = model_output(arena, 0);
  int best = 0;
  for (int i = 1; i < MODEL_OUTPUT0_ELEMENTS; i++) {
    if (scores[i] > scores[best]) best = i;
  }
  static const char *const names[] = {"class 0", "class 1", "class 2"};
  puts(names[best]);
  return best == 1 ? 0 : 1;
}
