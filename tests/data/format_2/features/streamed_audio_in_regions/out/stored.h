/* stored, compiled by cortex_m for the cortex-m55. Do not edit.
 *
 *   static _Alignas(STORED_ARENA_ALIGN) uint8_t dtcm_ram[STORED_DTCM_BYTES];
 *   static _Alignas(STORED_ARENA_ALIGN) uint8_t sram_ram[STORED_SRAM_BYTES];
 *   static _Alignas(STORED_ARENA_ALIGN) uint8_t state[STORED_STATE_BYTES];
 *   stored_reset(state);
 *   for (;;) {
 *     fill(stored_input(dtcm_ram, sram_ram, 0));
 *     if (stored_step(dtcm_ram, sram_ram, state) == 0) use(stored_output(dtcm_ram, sram_ram, 0));
 *   }
 *
 * A run overwrites the inputs, so fill them before every run. Outputs may lie where the inputs
 * do: read them before filling in the next. Between runs, the arena is free for any other use.
 */
#ifndef STORED_CORTEX_M_H
#define STORED_CORTEX_M_H

#include <stdint.h>

#define STORED_DTCM_BYTES 80
#define STORED_SRAM_BYTES 576
#define STORED_ARENA_ALIGN 16
#define STORED_STATE_BYTES 256
#define STORED_LAYER_COUNT 17
#define STORED_INPUT_COUNT 1
#define STORED_OUTPUT_COUNT 1

/* The linker section of the constants that belong in itcm. */
#ifndef STORED_ITCM_SECTION
#define STORED_ITCM_SECTION ".rodata.stored_itcm"
#endif

/* The linker section of the constants that belong in flash. */
#ifndef STORED_FLASH_SECTION
#define STORED_FLASH_SECTION ".rodata.stored_flash"
#endif

/* Input 0: int16_t[1, 32], row-major. real = (stored - ZERO_POINT) * SCALE.
 * SHAPE is the model's own, and DIM_ORDER lists its axes from outermost to innermost in memory. */
#define STORED_INPUT0_TYPE int16_t
#define STORED_INPUT0_SHAPE {1, 32}
#define STORED_INPUT0_DIM_ORDER {0, 1}
#define STORED_INPUT0_ELEMENTS 32
#define STORED_INPUT0_BYTES 64
#define STORED_INPUT0_SCALE 3.051757812e-05f
#define STORED_INPUT0_ZERO_POINT (0)
/* The same, by the name of its argument. */
#define STORED_INPUT_A_INDEX 0
#define STORED_INPUT_A_TYPE STORED_INPUT0_TYPE
#define STORED_INPUT_A_SHAPE STORED_INPUT0_SHAPE
#define STORED_INPUT_A_DIM_ORDER STORED_INPUT0_DIM_ORDER
#define STORED_INPUT_A_ELEMENTS STORED_INPUT0_ELEMENTS
#define STORED_INPUT_A_BYTES STORED_INPUT0_BYTES
#define STORED_INPUT_A_SCALE STORED_INPUT0_SCALE
#define STORED_INPUT_A_ZERO_POINT STORED_INPUT0_ZERO_POINT

/* Output 0: int16_t[1, 3], row-major. real = (stored - ZERO_POINT) * SCALE.
 * SHAPE is the model's own, and DIM_ORDER lists its axes from outermost to innermost in memory. */
#define STORED_OUTPUT0_TYPE int16_t
#define STORED_OUTPUT0_SHAPE {1, 3}
#define STORED_OUTPUT0_DIM_ORDER {0, 1}
#define STORED_OUTPUT0_ELEMENTS 3
#define STORED_OUTPUT0_BYTES 6
#define STORED_OUTPUT0_SCALE 1.018327021e-04f
#define STORED_OUTPUT0_ZERO_POINT (0)

#ifdef __cplusplus
extern "C" {
#endif

/* Where a tensor lies in the arena, or NULL if there is none at that index. */
void *stored_input(void *dtcm_ram, void *sram_ram, int index);
void *stored_output(void *dtcm_ram, void *sram_ram, int index);

/* Each returns 0, or 1 if its memory is NULL or not aligned. Reset a state before its first step,
 * and whenever the input starts anew. Each stream needs a state of its own; they may share an arena. */
int stored_reset(void *state);
int stored_step(void *dtcm_ram, void *sram_ram, void *state);

/* Runs a few steps on a stored input, and returns 0 if the outputs are the known ones. Overwrites
 * the arena, and leaves the state reset. */
int stored_self_test(void *dtcm_ram, void *sram_ram, void *state);

/* What start-up code has left undone, such as "set FPCCR.ASPEN", or NULL. The self-test returns 3
 * for a setting that can make a run fault, and passes with one that only slows it. */
const char *stored_check_core(void);

/* With STORED_PROFILE defined, a run calls this function of yours after each piece of work, with
 * that layer's index in report.json. A layer may come in several pieces. */
void stored_layer_done(int layer);

/* The helpers below are the only code here that uses floating point. `element` counts from the
 * start of the tensor, as it is stored. */
static inline int32_t stored_quantize_at(int input, int32_t element, float real) {
  static const float scales[] = {3.051757812e-05f};
  static const int32_t zero_points[] = {0};
  const int at = input;
  (void)element;
  const float scale = scales[at];
  const int32_t zero_point = zero_points[at];
  static const int32_t largest[] = {32767};
  static const int32_t least[] = {-32768};
  const int32_t low = least[input] - zero_point;
  const int32_t high = largest[input] - zero_point;
  const float steps = real * (1.0f / scale);
  if (!(steps > (float)low)) return low + zero_point;
  if (steps >= (float)high) return high + zero_point;
  /* To the nearest, and a tie to the even one, as PyTorch rounds. */
  const int32_t below = (int32_t)steps - ((float)(int32_t)steps > steps);
  const float rest = steps - (float)below;
  return below + (rest > 0.5f || (rest >= 0.5f && (below & 1))) + zero_point;
}

static inline float stored_dequantize_at(int output, int32_t element, int32_t stored) {
  static const float scales[] = {1.018327021e-04f};
  static const int32_t zero_points[] = {0};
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
