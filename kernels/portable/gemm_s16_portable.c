/* One int16 pixel by four channels. int8 weights are stored plus 128, as in gemm_portable.c. */
#include "../include/cm_arithmetic.h"
#include "../include/cm_long.h"

#if CM_PORTABLE

/* So many products of an int16 and a stored byte fit an int32. */
#define SAFE_DEPTH 256

#define MULTIPLY(channel, k) CM_ACCUMULATE(sum##channel, x, weights[4 * (k) + (channel)])

#define STEP(k)                 \
  do {                          \
    const int32_t x = patch[k]; \
    MULTIPLY(0, k);             \
    MULTIPLY(1, k);             \
    MULTIPLY(2, k);             \
    MULTIPLY(3, k);             \
  } while (0)

/* All four sums start from the first. They are unsigned so that they may wrap. */
#define MULTIPLY_FOUR(name, weight_type)                                                  \
  static __attribute__((noinline)) void name(const int16_t *patch, const int16_t *end,    \
                                             const weight_type *weights, int32_t *sums) { \
    uint32_t sum0 = (uint32_t)sums[0], sum1 = sum0, sum2 = sum0, sum3 = sum0;             \
    do {                                                                                  \
      STEP(0);                                                                            \
      STEP(1);                                                                            \
      STEP(2);                                                                            \
      STEP(3);                                                                            \
      patch += 4;                                                                         \
      weights += 16;                                                                      \
    } while (patch != end);                                                               \
    sums[0] = (int32_t)sum0, sums[1] = (int32_t)sum1;                                     \
    sums[2] = (int32_t)sum2, sums[3] = (int32_t)sum3;                                     \
  }
MULTIPLY_FOUR(multiply_four_w8, uint8_t)
MULTIPLY_FOUR(multiply_four_w16, int16_t)

CM_INLINE const int16_t *patch_of(const cm_gemm *gemm, int32_t pixel) {
  return (const int16_t *)(gemm->patches + pixel * gemm->patch_stride);
}

/* What takes the weights' 128 out of a sum again. */
static int32_t correction(const int16_t *patch, int32_t depth) {
  uint32_t total = 0;
  for (int32_t k = 0; k < depth; k += 4) {
    total += (uint32_t)(patch[k] + patch[k + 1] + patch[k + 2] + patch[k + 3]);
  }
  return (int32_t)(0 - 128 * total);
}

CM_KERNEL void cm_portable_gemm_x16w8(const cm_gemm *gemm) {
  const int32_t depth = gemm->depth;
  for (int32_t pixel = 0; pixel < gemm->pixels; pixel++) {
    const int16_t *patch = patch_of(gemm, pixel);
    const int32_t start = correction(patch, depth);
    const uint8_t *weights = (const uint8_t *)gemm->weights;
    int32_t *sums = gemm->sums + pixel * gemm->sums_stride;
    for (int32_t left = gemm->channels; left > 0; left -= 4, sums += 4, weights += 4 * depth) {
      sums[0] = start;
      multiply_four_w8(patch, patch + depth, weights, sums);
    }
  }
}

CM_KERNEL void cm_portable_gemm_x16w16(const cm_gemm *gemm) {
  const int32_t depth = gemm->depth;
  for (int32_t pixel = 0; pixel < gemm->pixels; pixel++) {
    const int16_t *patch = patch_of(gemm, pixel), *weights = (const int16_t *)gemm->weights;
    int32_t *sums = gemm->sums + pixel * gemm->sums_stride;
    for (int32_t left = gemm->channels; left > 0; left -= 4, sums += 4, weights += 4 * depth) {
      sums[0] = 0;
      multiply_four_w16(patch, patch + depth, weights, sums);
    }
  }
}

CM_KERNEL void cm_portable_gemm_x16w8_long(const cm_gemm *gemm) {
  const int32_t depth = gemm->depth;
  for (int32_t pixel = 0; pixel < gemm->pixels; pixel++) {
    for (int32_t done = 0; done < depth; done += SAFE_DEPTH) {
      const int16_t *patch = patch_of(gemm, pixel) + done;
      const int32_t count = cm_min(SAFE_DEPTH, depth - done), start = correction(patch, count);
      const uint8_t *weights = (const uint8_t *)gemm->weights + 4 * done;
      int32_t *sums = gemm->sums + 2 * pixel * gemm->sums_stride;
      for (int32_t channel = 0; channel < gemm->channels; channel += 4) {
        int32_t parts[4];
        parts[0] = start;
        multiply_four_w8(patch, patch + count, weights + channel * depth, parts);
        for (int32_t i = 0; i < 4; i++, sums += 2) {
          cm_store_long(sums, (done ? cm_load_long(sums) : 0) + parts[i]);
        }
      }
    }
  }
}

static __attribute__((noinline)) int64_t dot(const int16_t *patch, const int16_t *end,
                                             const int16_t *weights) {
  int64_t sum = 0;
  do {
    sum = cm_accumulate_long(sum, patch[0], weights[0]);
    sum = cm_accumulate_long(sum, patch[1], weights[1]);
    sum = cm_accumulate_long(sum, patch[2], weights[2]);
    sum = cm_accumulate_long(sum, patch[3], weights[3]);
    patch += 4, weights += 4;
  } while (patch != end);
  return sum;
}

/* Long sums take two registers each, so this goes one channel at a time. */
CM_KERNEL void cm_portable_gemm_x16w16_long(const cm_gemm *gemm) {
  const int32_t depth = gemm->depth;
  for (int32_t pixel = 0; pixel < gemm->pixels; pixel++) {
    const int16_t *patch = patch_of(gemm, pixel), *weights = (const int16_t *)gemm->weights;
    int32_t *sums = gemm->sums + 2 * pixel * gemm->sums_stride;
    for (int32_t left = gemm->channels; left > 0; left--, sums += 2, weights += depth) {
      cm_store_long(sums, dot(patch, patch + depth, weights));
    }
  }
}

#endif
