/* The DSP and Helium micro-kernels that multiply int16 by packed weights, in plain C. */
#include "../include/cm_long.h"

#if !CM_ON_DEVICE

/* Where a weight lies in [channel / channels][k / run][channel % channels][k % run]. */
CM_INLINE int32_t blocked(int32_t depth, int32_t channel, int32_t k, int32_t channels,
                          int32_t run) {
  return channel / channels * channels * depth + (k / run * channels + channel % channels) * run +
         k % run;
}

CM_INLINE void store_sum(int32_t *sums, int32_t index, int32_t words, int64_t sum) {
  if (words == 2) {
    cm_store_long(sums + 2 * index, sum);
  } else {
    sums[index] = (int32_t)sum;
  }
}

/* With `paired`, two channels' int8 weights alternate, and move as one int16 weight would. */
CM_INLINE int32_t weight(const cm_gemm *gemm, int32_t channel, int32_t k, int32_t channels,
                         int32_t run, int32_t bytes, int paired) {
  if (bytes == 2) {
    return ((const int16_t *)gemm->weights)[blocked(gemm->depth, channel, k, channels, run)];
  }
  if (!paired) return gemm->weights[blocked(gemm->depth, channel, k, channels, run)];
  return gemm->weights[2 * blocked(gemm->depth, channel / 2, k, channels / 2, run) + channel % 2];
}

CM_INLINE void multiply(const cm_gemm *gemm, int32_t tile_pixels, int32_t tile_channels,
                        int32_t weight_bytes, int32_t words, int32_t run, int paired) {
  const int32_t pixels = (gemm->pixels + tile_pixels - 1) / tile_pixels * tile_pixels;
  const int32_t channels = (gemm->channels + tile_channels - 1) / tile_channels * tile_channels;
  for (int32_t pixel = 0; pixel < pixels; pixel++) {
    const int16_t *patch = (const int16_t *)(gemm->patches + pixel * gemm->patch_stride);
    for (int32_t channel = 0; channel < channels; channel++) {
      int64_t sum = 0;
      for (int32_t k = 0; k < gemm->depth; k++) {
        sum += patch[k] * weight(gemm, channel, k, tile_channels, run, weight_bytes, paired);
      }
      store_sum(gemm->sums, pixel * gemm->sums_stride + channel, words, sum);
    }
  }
}

#define TWIN(run, paired, name, pixels, channels, weight_bytes, sum_words, ...) \
  CM_KERNEL void cm_##name(const cm_gemm *gemm) {                               \
    multiply(gemm, pixels, channels, weight_bytes, sum_words, run, paired);     \
  }
#define HELIUM_TWIN(...) TWIN(8, 0, __VA_ARGS__)
#define DSP_TWIN(...) TWIN(2, 1, __VA_ARGS__)
CM_HELIUM_WIDE_GEMMS(HELIUM_TWIN)
CM_DSP_WIDE_GEMMS(DSP_TWIN)

/* Depth runs through [plane][half of its channels][column][8]. */
CM_KERNEL void cm_helium_sliding_x16w8(const cm_sliding *sliding) {
  for (int32_t pixel = 0; pixel < (sliding->pixels + 3) / 4 * 4; pixel++) {
    for (int32_t channel = 0; channel < (sliding->channels + 1) / 2 * 2; channel++) {
      int64_t sum = 0;
      for (int32_t k = 0; k < sliding->depth; k += 8) {
        const int16_t *plane = (const int16_t *)(sliding->staged + k / 48 * sliding->pitch);
        const int16_t *inputs = plane + (pixel + k / 8 % 3) * CM_SLIDING_PLANE + k / 24 % 2 * 8;
        const int8_t *weights = sliding->weights + blocked(sliding->full_depth, channel, k, 2, 8);
        for (int32_t i = 0; i < 8; i++) sum += inputs[i] * weights[i];
      }
      store_sum(sliding->sums, pixel * sliding->sums_stride + channel, 1, sum);
    }
  }
}

CM_INLINE int32_t input_at(const cm_filter *filter, int32_t pixel, int32_t channel, int32_t tap) {
  return ((const int16_t *)(filter->staged + pixel * filter->step + tap))[channel];
}

CM_INLINE void depthwise(const cm_filter *filter, int32_t channels, int32_t words) {
  const int16_t *weights = (const int16_t *)filter->weights;
  for (int32_t pixel = 0; pixel < filter->pixels; pixel++) {
    for (int32_t channel = 0; channel < filter->channels; channel++) {
      int64_t sum = 0;
      for (int32_t tap = 0; tap < filter->taps; tap++) {
        sum += input_at(filter, pixel, channel, filter->tap_offsets[tap]) *
               weights[blocked(filter->taps, channel, tap, channels, 1)];
      }
      store_sum(filter->sums, pixel * filter->block + channel, words, sum);
    }
  }
}

/* A channel's weights are the upper two rows column by column, and then the third row. */
static void depthwise_3x3(const cm_filter *filter) {
  for (int32_t pixel = 0; pixel < filter->pixels; pixel++) {
    for (int32_t channel = 0; channel < filter->channels; channel++) {
      const int16_t *weights = (const int16_t *)filter->weights + channel * filter->taps;
      int64_t sum = 0;
      for (int32_t y = 0; y < 3; y++) {
        for (int32_t x = 0; x < 3; x++) {
          sum += input_at(filter, pixel, channel, y * filter->pitch + 2 * x * filter->block) *
                 weights[y < 2 ? 2 * x + y : 6 + x];
        }
      }
      store_sum(filter->sums, pixel * filter->block + channel, 1, sum);
    }
  }
}

CM_KERNEL void cm_dsp_depthwise_x16w16(const cm_filter *filter) { depthwise(filter, 4, 1); }
CM_KERNEL void cm_dsp_depthwise_x16w16_long(const cm_filter *filter) { depthwise(filter, 2, 2); }
CM_KERNEL void cm_dsp_depthwise_x16w16_3x3_s1(const cm_filter *filter) { depthwise_3x3(filter); }
CM_KERNEL void cm_dsp_depthwise_x16w16_3x3_s2(const cm_filter *filter) { depthwise_3x3(filter); }
CM_KERNEL void cm_helium_depthwise_x16w16(const cm_filter *filter) { depthwise(filter, 8, 1); }
CM_KERNEL void cm_helium_depthwise_x16w16_long(const cm_filter *filter) { depthwise(filter, 4, 2); }

#endif
