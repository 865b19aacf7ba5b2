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

#define STORED_ARENA_BYTES 1204
#define STORED_ARENA_ALIGN 16
#define STORED_LAYER_COUNT 80
#define STORED_INPUT_COUNT 1
#define STORED_OUTPUT_COUNT 3

/* Input 0: int8_t[1, 6, 6, 3], NHWC. real = (stored - ZERO_POINT) * SCALE.
 * SHAPE is PyTorch's, and DIM_ORDER lists its axes from outermost to innermost in memory. */
#define STORED_INPUT0_TYPE int8_t
#define STORED_INPUT0_SHAPE {1, 3, 6, 6}
#define STORED_INPUT0_DIM_ORDER {0, 2, 3, 1}
#define STORED_INPUT0_ELEMENTS 108
#define STORED_INPUT0_BYTES 108
#define STORED_INPUT0_SCALE 3.486076742e-02f
#define STORED_INPUT0_ZERO_POINT (5)
/* The same, by the name of its argument. */
#define STORED_INPUT_X_INDEX 0
#define STORED_INPUT_X_TYPE STORED_INPUT0_TYPE
#define STORED_INPUT_X_SHAPE STORED_INPUT0_SHAPE
#define STORED_INPUT_X_DIM_ORDER STORED_INPUT0_DIM_ORDER
#define STORED_INPUT_X_ELEMENTS STORED_INPUT0_ELEMENTS
#define STORED_INPUT_X_BYTES STORED_INPUT0_BYTES
#define STORED_INPUT_X_SCALE STORED_INPUT0_SCALE
#define STORED_INPUT_X_ZERO_POINT STORED_INPUT0_ZERO_POINT

/* Output 0: int8_t[1, 4], row-major. real = (stored - ZERO_POINT) * SCALE.
 * SHAPE is PyTorch's, and DIM_ORDER lists its axes from outermost to innermost in memory. */
#define STORED_OUTPUT0_TYPE int8_t
#define STORED_OUTPUT0_SHAPE {1, 4}
#define STORED_OUTPUT0_DIM_ORDER {0, 1}
#define STORED_OUTPUT0_ELEMENTS 4
#define STORED_OUTPUT0_BYTES 4
#define STORED_OUTPUT0_SCALE 1.311575994e-02f
#define STORED_OUTPUT0_ZERO_POINT (45)

/* Output 1: int8_t[1, 4], row-major. real = (stored - ZERO_POINT) * SCALE.
 * SHAPE is PyTorch's, and DIM_ORDER lists its axes from outermost to innermost in memory. */
#define STORED_OUTPUT1_TYPE int8_t
#define STORED_OUTPUT1_SHAPE {1, 4}
#define STORED_OUTPUT1_DIM_ORDER {0, 1}
#define STORED_OUTPUT1_ELEMENTS 4
#define STORED_OUTPUT1_BYTES 4
#define STORED_OUTPUT1_SCALE 2.098273858e-02f
#define STORED_OUTPUT1_ZERO_POINT (38)

/* Output 2: int8_t[1, 4], row-major. real = (stored - ZERO_POINT) * SCALE.
 * SHAPE is PyTorch's, and DIM_ORDER lists its axes from outermost to innermost in memory. */
#define STORED_OUTPUT2_TYPE int8_t
#define STORED_OUTPUT2_SHAPE {1, 4}
#define STORED_OUTPUT2_DIM_ORDER {0, 1}
#define STORED_OUTPUT2_ELEMENTS 4
#define STORED_OUTPUT2_BYTES 4
#define STORED_OUTPUT2_SCALE 3.906250000e-03f
#define STORED_OUTPUT2_ZERO_POINT (-128)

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

/* The helpers below are the only code here that uses floating point. `element` counts from the
 * start of the tensor, as it is stored. */
static inline int32_t stored_quantize_at(int input, int32_t element, float real) {
  static const float scales[] = {3.486076742e-02f};
  static const int32_t zero_points[] = {5};
  const int at = input;
  (void)element;
  const float scale = scales[at];
  const int32_t zero_point = zero_points[at];
  static const int32_t largest[] = {127};
  const int32_t low = -largest[input] - 1 - zero_point;
  const int32_t high = largest[input] - zero_point;
  const float steps = real * (1.0f / scale);
  if (!(steps > (float)low)) return low + zero_point;
  if (steps > (float)high) return high + zero_point;
  /* To the nearest, and a tie to the even one, as PyTorch rounds. */
  const int32_t below = (int32_t)steps - ((float)(int32_t)steps > steps);
  const float rest = steps - (float)below;
  return below + (rest > 0.5f || (rest >= 0.5f && (below & 1))) + zero_point;
}

static inline float stored_dequantize_at(int output, int32_t element, int32_t stored) {
  static const float scales[] = {1.311575994e-02f, 2.098273858e-02f, 3.906250000e-03f};
  static const int32_t zero_points[] = {45, 38, -128};
  const int at = output;
  (void)element;
  const float scale = scales[at];
  const int32_t zero_point = zero_points[at];
  return (float)(stored - zero_point) * scale;
}

static inline int32_t stored_quantize(int input, float real) {
  return stored_quantize_at(input, 0, real);
}

static inline float stored_dequantize(int output, int32_t stored) {
  return stored_dequantize_at(output, 0, stored);
}

#ifdef __cplusplus
}
#endif
#endif
