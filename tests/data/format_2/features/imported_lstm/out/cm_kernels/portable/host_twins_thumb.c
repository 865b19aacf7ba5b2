/* The Thumb-1 micro-kernels in plain C, for hosts. */
#include "../include/cm_arithmetic.h"

#if !CM_ON_DEVICE

/* Weights are [channel / 8][k][channel % 8], plus 128. `lift` is added to every input. */
static void multiply(const cm_gemm *gemm, int32_t lift) {
  for (int32_t pixel = 0; pixel < gemm->pixels; pixel++) {
    const int8_t *patch = gemm->patches + pixel * gemm->patch_stride;
    for (int32_t channel = 0; channel < cm_round_up_to_8(gemm->channels); channel++) {
      const uint8_t *weights = (const uint8_t *)gemm->weights + (channel & ~7) * gemm->depth;
      uint32_t sum = 0;
      for (int32_t k = 0; k < gemm->depth; k++) {
        sum += (uint32_t)((patch[k] + lift) * (weights[8 * k + channel % 8] - 128));
      }
      gemm->sums[pixel * gemm->sums_stride + channel] = (int32_t)sum;
    }
  }
}

CM_KERNEL void cm_thumb_gemm(const cm_gemm *gemm) { multiply(gemm, 0); }
CM_KERNEL void cm_thumb_gemm_skipping(const cm_gemm *gemm) { multiply(gemm, 128); }
CM_KERNEL void cm_thumb_gemm_listing(const cm_gemm *gemm) { multiply(gemm, 128); }

static void slide(const cm_channel_run *run, const int8_t *input, const int8_t *weights,
                  int32_t stride) {
  const int32_t columns = run->row_bytes / run->column_stride;
  const int32_t row_offsets[] = {-run->above, 0, run->below};
  int32_t *sums = run->sums;
  for (int32_t row = 0; row < run->rows; row++) {
    const int32_t start = run->start + row * run->row_step;
    for (int32_t left = -run->pads_left; left + 3 <= columns + run->pads_right; left += stride) {
      int32_t sum = 0;
      for (int32_t tap = 0; tap < 9; tap++) {
        const int32_t y = tap / 3, x = left + tap % 3;
        if (x < 0 || x >= columns || (y != 1 && row_offsets[y] == 0)) continue;
        const int32_t value = input[start + row_offsets[y] + x * run->column_stride];
        sum += (value - run->zero_point) * weights[tap];
      }
      *sums++ = sum;
    }
  }
}

#define FILTER_TWIN(name, stride, ...)                                     \
  CM_KERNEL void cm_##name(const cm_channel_run *run, const int8_t *input, \
                           const int8_t *weights) {                        \
    slide(run, input, weights, stride);                                    \
  }
CM_PORTABLE_CHANNEL_FILTERS(FILTER_TWIN)

#define RESCALE_TWIN(name)                                                                 \
  CM_KERNEL void cm_thumb_rescale_##name(const cm_rescale *rescale, const cm_tile *tile) { \
    cm_rescale_any(rescale, tile);                                                         \
  }
RESCALE_TWIN(across_rectified)
RESCALE_TWIN(across_signed)
RESCALE_TWIN(down_rectified)
RESCALE_TWIN(down_signed)

#endif
