/* The DSP and Helium micro-kernels that read packed weights, in plain C. They let any target's
 * model run on a host, and spell out what the assembly computes. */
#include "../include/cm_micro.h"

#if !CM_ON_DEVICE

typedef int32_t weight_fn(const int8_t *weights, int32_t depth, int32_t channel, int32_t k);

static void multiply(const cm_gemm *gemm, int32_t tile_pixels, int32_t tile_channels,
                     weight_fn *weight) {
  const int32_t pixels = (gemm->pixels + tile_pixels - 1) / tile_pixels * tile_pixels;
  const int32_t channels = (gemm->channels + tile_channels - 1) / tile_channels * tile_channels;
  for (int32_t pixel = 0; pixel < pixels; pixel++) {
    const int8_t *patch = gemm->patches + pixel * gemm->patch_stride;
    for (int32_t channel = 0; channel < channels; channel++) {
      int32_t sum = 0;
      for (int32_t k = 0; k < gemm->depth; k++) {
        sum += patch[k] * weight(gemm->weights, gemm->depth, channel, k);
      }
      gemm->sums[pixel * gemm->sums_stride + channel] = sum;
    }
  }
}

/* Where a weight lies in [channel / channels][k / run][channel % channels][k % run]. */
CM_INLINE int32_t blocked(int32_t depth, int32_t channel, int32_t k, int32_t channels,
                          int32_t run) {
  return channel / channels * channels * depth + (k / run * channels + channel % channels) * run +
         k % run;
}

#define HELIUM_TWIN(name, pixels, channels, ...)                                             \
  static int32_t name##_weight(const int8_t *weights, int32_t depth, int32_t c, int32_t k) { \
    return weights[blocked(depth, c, k, channels, 16)];                                      \
  }                                                                                          \
  CM_KERNEL void cm_##name(const cm_gemm *gemm) { multiply(gemm, pixels, channels, name##_weight); }
CM_HELIUM_GEMMS(HELIUM_TWIN)

/* Eight bytes hold four k of two channels, in the order k = 0, 2, 1, 3. */
CM_INLINE int32_t paired(const int8_t *weights, int32_t depth, int32_t channel, int32_t k,
                         int32_t pairs, int borrowed) {
  const int8_t *pair =
      weights + 2 * (blocked(depth, channel / 2, k & ~3, pairs, 4) + (k & 1) * 2 + (k & 2) / 2);
  return channel % 2 == 0 ? pair[0] : pair[1] + (borrowed && pair[0] < 0);
}

#define DSP_TWIN(name, pixels, channels, borrowed)                                           \
  static int32_t name##_weight(const int8_t *weights, int32_t depth, int32_t c, int32_t k) { \
    return paired(weights, depth, c, k, channels / 2, borrowed);                             \
  }                                                                                          \
  CM_KERNEL void cm_##name(const cm_gemm *gemm) { multiply(gemm, pixels, channels, name##_weight); }
DSP_TWIN(dsp_gemm, 3, 2, 1)
DSP_TWIN(dsp_gemm_exact, 3, 2, 0)
DSP_TWIN(dsp_gemv, 1, 4, 1)
DSP_TWIN(dsp_gemv_exact, 1, 4, 0)

static void filter_any(const cm_filter *filter, int32_t channels) {
  for (int32_t pixel = 0; pixel < filter->pixels; pixel++) {
    for (int32_t channel = 0; channel < filter->channels; channel++) {
      const int8_t *window = filter->staged + pixel * filter->step + channel;
      int32_t sum = 0;
      for (int32_t tap = 0; tap < filter->taps; tap++) {
        sum += window[filter->tap_offsets[tap]] *
               filter->weights[blocked(filter->taps, channel, tap, channels, 1)];
      }
      filter->sums[pixel * filter->block + channel] = sum;
    }
  }
}

/* The weight of tap (y, x) lies at first + y * down + x * across among its channel's. */
static void filter_3x3(const cm_filter *filter, int32_t first, int32_t down, int32_t across) {
  for (int32_t pixel = 0; pixel < filter->pixels; pixel++) {
    for (int32_t channel = 0; channel < filter->channels; channel++) {
      const int8_t *window = filter->staged + pixel * filter->step + channel;
      const int8_t *weights = filter->weights + channel * filter->taps + first;
      int32_t sum = 0;
      for (int32_t y = 0; y < 3; y++) {
        for (int32_t x = 0; x < 3; x++) {
          sum += window[y * filter->pitch + x * filter->block] * weights[y * down + x * across];
        }
      }
      filter->sums[pixel * filter->block + channel] = sum;
    }
  }
}

CM_KERNEL void cm_dsp_filter(const cm_filter *filter) { filter_any(filter, 4); }
CM_KERNEL void cm_dsp_filter_3x3_s1(const cm_filter *filter) { filter_3x3(filter, 0, 3, 1); }
CM_KERNEL void cm_dsp_filter_3x3_s2(const cm_filter *filter) { filter_3x3(filter, 0, 3, 1); }
CM_KERNEL void cm_helium_filter(const cm_filter *filter) { filter_any(filter, 8); }
CM_KERNEL void cm_helium_filter_3x3_s1(const cm_filter *filter) { filter_3x3(filter, 4, 1, 4); }
CM_KERNEL void cm_helium_filter_3x3_s2(const cm_filter *filter) { filter_3x3(filter, 4, 1, 4); }

#endif
