/* The matrix products with 4-bit weights in plain C, for hosts. */
#include <string.h>

#include "../include/cm_nibbles.h"

#if !CM_ON_DEVICE

/* `lift` is added to every input. With `swaps`, each four weights lie in the order 0, 2, 1, 3. */
typedef struct {
  int32_t pixels, channels, run, is_unsigned, is_wide, swaps, lift;
} micro_kernel;

static uint32_t dot(micro_kernel kind, const int8_t *patch, const int8_t *weights, int32_t depth,
                    int32_t channel) {
  uint32_t sum = 0;
  for (int32_t k = 0; k < depth; k++) {
    const int32_t x = kind.is_wide ? ((const int16_t *)patch)[k] : 16 * (patch[k] + kind.lift);
    const int32_t place = kind.swaps ? (k & ~3) + k % 2 * 2 + k % 4 / 2 : k;
    sum += (uint32_t)(x * cm_nibble(weights, depth, channel, place, kind.channels, kind.run,
                                    kind.is_unsigned));
  }
  return sum;
}

static void multiply(const cm_gemm *gemm, micro_kernel kind) {
  const int32_t pixels = (gemm->pixels + kind.pixels - 1) / kind.pixels * kind.pixels;
  const int32_t channels = (gemm->channels + kind.channels - 1) / kind.channels * kind.channels;
  for (int32_t pixel = 0; pixel < pixels; pixel++) {
    const int8_t *patch = gemm->patches + pixel * gemm->patch_stride;
    for (int32_t channel = 0; channel < channels; channel++) {
      gemm->sums[pixel * gemm->sums_stride + channel] =
          (int32_t)dot(kind, patch, gemm->weights, gemm->depth, channel);
    }
  }
}

#define TWIN(name, ...) \
  CM_KERNEL void cm_##name(const cm_gemm *gemm) { multiply(gemm, (micro_kernel){__VA_ARGS__}); }
#define HELIUM_GEMM .pixels = 3, .channels = 2
#define HELIUM_GEMV .pixels = 1, .channels = 4
#define DSP_GEMM .pixels = 3, .channels = 2, .run = 4, .is_unsigned = 1
#define DSP_GEMV .pixels = 1, .channels = 4, .run = 4, .is_unsigned = 1
#define THUMB_GEMM .pixels = 1, .channels = 8, .run = 1, .is_unsigned = 1
TWIN(helium_gemm_w4, HELIUM_GEMM, .run = 16)
TWIN(helium_gemv_w4, HELIUM_GEMV, .run = 16)
TWIN(helium_gemm_x16w4, HELIUM_GEMM, .run = 8, .is_wide = 1)
TWIN(helium_gemv_x16w4, HELIUM_GEMV, .run = 8, .is_wide = 1)
TWIN(dsp_gemm_w4, DSP_GEMM)
TWIN(dsp_gemm_dual_w4, DSP_GEMM)
TWIN(dsp_gemv_w4, DSP_GEMV)
TWIN(dsp_gemm_x16w4, DSP_GEMM, .is_wide = 1, .swaps = 1)
TWIN(dsp_gemv_x16w4, DSP_GEMV, .is_wide = 1, .swaps = 1)
TWIN(thumb_gemm_w4, THUMB_GEMM)
TWIN(thumb_gemm_w4_skipping, THUMB_GEMM, .lift = 128)
TWIN(thumb_gemm_w4_listing, THUMB_GEMM, .lift = 128)

CM_KERNEL void cm_helium_triples_w4(const cm_triples *tile) {
  const micro_kernel kind = {HELIUM_GEMM, .run = 16};
  for (int32_t pixel = 0; pixel < (tile->pixels + 2) / 3 * 3; pixel++) {
    for (int32_t channel = 0; channel < tile->channels; channel++) {
      const int8_t *pair = tile->weights + channel / 2 * (8 + tile->depth);
      uint32_t sum;
      memcpy(&sum, pair + channel % 2 * 4, sizeof sum);
      sum += dot(kind, tile->base + tile->offsets[pixel], pair + 8, tile->depth, channel % 2);
      tile->sums[pixel * tile->channels + channel] = (int32_t)sum;
    }
  }
}

#endif
