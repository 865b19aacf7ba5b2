/* stored, compiled by cortex_m for the cortex-m55. Do not edit.
 *
 *   static _Alignas(STORED_ARENA_ALIGN) uint8_t arena[STORED_ARENA_BYTES];
 *   fill(stored_input(arena, 0));
 *   if (stored_run(arena) == 0) use(stored_output(arena, 0));
 *
 * A run overwrites the inputs, so fill them before every run. Outputs may lie where the inputs
 * do: read them before filling in the next. Between runs, the arena is free for any other use.
 */
#ifndef STORED_CORTEX_M_H
#define STORED_CORTEX_M_H

#include <stdint.h>

#define STORED_ARENA_BYTES 2468
#define STORED_ARENA_ALIGN 16
#define STORED_LAYER_COUNT 39
#define STORED_INPUT_COUNT 1
#define STORED_OUTPUT_COUNT 3

/* Input 0: int8_t[1, 6, 6, 3], NHWC. real = (stored - ZERO_POINT) * SCALE.
 * SHAPE is PyTorch's, and DIM_ORDER lists its axes from outermost to innermost in memory. */
#define STORED_INPUT0_TYPE int8_t
#define STORED_INPUT0_SHAPE {1, 3, 6, 6}
#define STORED_INPUT0_DIM_ORDER {0, 2, 3, 1}
#define STORED_INPUT0_ELEMENTS 108
#define STORED_INPUT0_BYTES 108
#define STORED_INPUT0_SCALE 3.619574383e-02f
#define STORED_INPUT0_ZERO_POINT (7)

/* Output 0: int8_t[1, 4], row-major. real = (stored - ZERO_POINT) * SCALE.
 * SHAPE is PyTorch's, and DIM_ORDER lists its axes from outermost to innermost in memory. */
#define STORED_OUTPUT0_TYPE int8_t
#define STORED_OUTPUT0_SHAPE {1, 4}
#define STORED_OUTPUT0_DIM_ORDER {0, 1}
#define STORED_OUTPUT0_ELEMENTS 4
#define STORED_OUTPUT0_BYTES 4
#define STORED_OUTPUT0_SCALE 3.906250000e-03f
#define STORED_OUTPUT0_ZERO_POINT (-128)

/* Output 1: int8_t[1, 4, 8], row-major. real = (stored - ZERO_POINT) * SCALE.
 * SHAPE is PyTorch's, and DIM_ORDER lists its axes from outermost to innermost in memory. */
#define STORED_OUTPUT1_TYPE int8_t
#define STORED_OUTPUT1_SHAPE {1, 4, 8}
#define STORED_OUTPUT1_DIM_ORDER {0, 1, 2}
#define STORED_OUTPUT1_ELEMENTS 32
#define STORED_OUTPUT1_BYTES 32
#define STORED_OUTPUT1_SCALE 1.580663770e-02f
#define STORED_OUTPUT1_ZERO_POINT (127)

/* Output 2: int16_t[1, 4], row-major. real = (stored - ZERO_POINT) * SCALE.
 * SHAPE is PyTorch's, and DIM_ORDER lists its axes from outermost to innermost in memory. */
#define STORED_OUTPUT2_TYPE int16_t
#define STORED_OUTPUT2_SHAPE {1, 4}
#define STORED_OUTPUT2_DIM_ORDER {0, 1}
#define STORED_OUTPUT2_ELEMENTS 4
#define STORED_OUTPUT2_BYTES 8
#define STORED_OUTPUT2_SCALE 1.000000000e+00f
#define STORED_OUTPUT2_ZERO_POINT (0)

#ifdef __cplusplus
extern "C" {
#endif

/* Where a tensor lies in the arena, or NULL if there is none at that index. */
void *stored_input(void *arena, int index);
void *stored_output(void *arena, int index);

/* Returns 0, or 1 if the arena is NULL or not aligned. */
int stored_run(void *arena);

/* Runs a stored input, and returns 0 if the outputs are the known ones. Overwrites the arena. */
int stored_self_test(void *arena);

/* With STORED_PROFILE defined, a run calls this function of yours after each piece of work, with
 * that layer's index in report.json. A layer may come in several pieces. */
void stored_layer_done(int layer);

/* These two are the only code here that uses floating point. */
static inline int32_t stored_quantize(int input, float real) {
  static const float scale[] = {3.619574383e-02f};
  static const int32_t zero_point[] = {7};
  static const int32_t largest[] = {127};
  const int32_t low = -largest[input] - 1 - zero_point[input];
  const int32_t high = largest[input] - zero_point[input];
  const float steps = real * (1.0f / scale[input]);
  if (!(steps > (float)low)) return low + zero_point[input];
  if (steps > (float)high) return high + zero_point[input];
  /* To the nearest, and a tie to the even one, as PyTorch rounds. */
  const int32_t below = (int32_t)steps - ((float)(int32_t)steps > steps);
  const float rest = steps - (float)below;
  return below + (rest > 0.5f || (rest >= 0.5f && (below & 1))) + zero_point[input];
}

static inline float stored_dequantize(int output, int32_t stored) {
  static const float scale[] = {3.906250000e-03f, 1.580663770e-02f, 1.000000000e+00f};
  static const int32_t zero_point[] = {-128, 127, 0};
  return (float)(stored - zero_point[output]) * scale[output];
}

#ifdef __cplusplus
}
#endif
#endif
