/* One pixel by four channels. Weights are stored plus 128, because Armv6-M can load an unsigned
 * byte at a fixed offset but not a signed one. */
#include "../include/cm_arithmetic.h"

#if CM_PORTABLE

#define MULTIPLY(channel, k) CM_ACCUMULATE(sum##channel, x, weights[4 * (k) + (channel)])

#define STEP(k)                 \
  do {                          \
    const int32_t x = patch[k]; \
    MULTIPLY(0, k);             \
    MULTIPLY(1, k);             \
    MULTIPLY(2, k);             \
    MULTIPLY(3, k);             \
  } while (0)

static __attribute__((noinline)) void multiply_four(const int8_t *patch, const int8_t *end,
                                                    const uint8_t *weights, int32_t *sums) {
  int32_t sum0 = sums[0], sum1 = sum0, sum2 = sum0, sum3 = sum0;
  do {
    STEP(0);
    STEP(1);
    STEP(2);
    STEP(3);
    patch += 4;
    weights += 16;
  } while (patch != end);
  sums[0] = sum0, sums[1] = sum1, sums[2] = sum2, sums[3] = sum3;
}

CM_KERNEL void cm_portable_gemm(const cm_gemm *gemm) {
  const int32_t depth = gemm->depth;
  for (int32_t pixel = 0; pixel < gemm->pixels; pixel++) {
    const int8_t *patch = gemm->patches + pixel * gemm->patch_stride;
    int32_t total = 0;
    for (int32_t k = 0; k < depth; k += 4) {
      total += patch[k] + patch[k + 1] + patch[k + 2] + patch[k + 3];
    }
    const uint8_t *weights = (const uint8_t *)gemm->weights;
    int32_t *sums = gemm->sums + pixel * gemm->sums_stride;
    for (int32_t left = gemm->channels; left > 0; left -= 4, sums += 4, weights += 4 * depth) {
      sums[0] = -128 * total;
      multiply_four(patch, patch + depth, weights, sums);
    }
  }
}

#endif
