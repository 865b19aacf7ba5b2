/* One pixel by four channels of 4-bit weights, which are stored plus 8.
 *
 * A byte is 16 times one channel's weight plus another's. So the products with the whole byte and
 * with its upper nibble give both sums. Those are unsigned so that they may wrap.
 */
#include "../include/cm_arithmetic.h"

#if CM_PORTABLE

#define STEP(k)                                          \
  do {                                                   \
    const int32_t x = patch[k];                          \
    CM_ACCUMULATE(upper0, x, weights[2 * (k)] >> 4);     \
    CM_ACCUMULATE(whole0, x, weights[2 * (k)]);          \
    CM_ACCUMULATE(upper1, x, weights[2 * (k) + 1] >> 4); \
    CM_ACCUMULATE(whole1, x, weights[2 * (k) + 1]);      \
  } while (0)

/* `unit` is what a step of a weight counts for. */
#define GEMM(name, input_type, unit)                                                              \
  static __attribute__((noinline)) void name##_four(                                              \
      const input_type *patch, const input_type *end, const uint8_t *weights, uint32_t *sums) {   \
    uint32_t upper0 = 0, whole0 = 0, upper1 = 0, whole1 = 0;                                      \
    do {                                                                                          \
      STEP(0);                                                                                    \
      STEP(1);                                                                                    \
      STEP(2);                                                                                    \
      STEP(3);                                                                                    \
      patch += 4;                                                                                 \
      weights += 8;                                                                               \
    } while (patch != end);                                                                       \
    const uint32_t excess = sums[0];                                                              \
    sums[0] = unit * (upper0 - excess), sums[2] = unit * (whole0 - 16 * upper0 - excess);         \
    sums[1] = unit * (upper1 - excess), sums[3] = unit * (whole1 - 16 * upper1 - excess);         \
  }                                                                                               \
                                                                                                  \
  CM_KERNEL void cm_portable_##name(const cm_gemm *gemm) {                                        \
    const int32_t depth = gemm->depth;                                                            \
    for (int32_t pixel = 0; pixel < gemm->pixels; pixel++) {                                      \
      const input_type *patch = (const input_type *)(gemm->patches + pixel * gemm->patch_stride); \
      uint32_t total = 0;                                                                         \
      for (int32_t k = 0; k < depth; k += 4) {                                                    \
        total += (uint32_t)(patch[k] + patch[k + 1] + patch[k + 2] + patch[k + 3]);               \
      }                                                                                           \
      const uint8_t *weights = (const uint8_t *)gemm->weights;                                    \
      uint32_t *sums = (uint32_t *)gemm->sums + pixel * gemm->sums_stride;                        \
      for (int32_t left = gemm->channels; left > 0; left -= 4, sums += 4, weights += 2 * depth) { \
        sums[0] = 8 * total;                                                                      \
        name##_four(patch, patch + depth, weights, sums);                                         \
      }                                                                                           \
    }                                                                                             \
  }

GEMM(gemm_w4, int8_t, 16)
GEMM(gemm_x16w4, int16_t, 1)

#endif
