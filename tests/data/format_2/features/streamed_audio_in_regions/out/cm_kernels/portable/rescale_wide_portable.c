/* From int32 sums to int16 or int8, one channel at a time down all the pixels. */
#include "../include/cm_arithmetic.h"

#if CM_PORTABLE

CM_INLINE void rescale_channel(const cm_tile *tile, int32_t channel, int32_t bias,
                               const cm_scaling *to, int32_t bytes, int rectified) {
  const int32_t *sums = tile->sums + channel;
  const int32_t sums_stride = tile->sums_stride, output_stride = tile->output_stride;
  int8_t *output = tile->output + bytes * channel;
  for (int32_t pixel = 0, pixels = tile->pixels; pixel < pixels; pixel++) {
    const int32_t sum = (int32_t)((uint32_t)sums[pixel * sums_stride] + (uint32_t)bias);
    int32_t value = to->zero_point;
    if (!rectified) {
      value = cm_to_output(sum, to);
    } else if (sum > 0) {
      const uint32_t halves = (uint32_t)cm_multiply(sum, to->multiplier) >> ~to->shift;
      value = cm_min((int32_t)((halves + 1) >> 1) + to->zero_point, to->max);
    }
    if (bytes == 1) {
      output[pixel * output_stride] = (int8_t)value;
    } else {
      *(int16_t *)(output + pixel * output_stride) = (int16_t)value;
    }
  }
}

CM_INLINE void rescale_tile(const cm_wide_rescale *rescale, const cm_tile *tile, int32_t bytes) {
  for (int32_t channel = 0; channel < tile->channels; channel++) {
    const int32_t index = tile->first_channel + channel;
    const int32_t scale = rescale->per_channel ? index : 0;
    const cm_scaling to = {rescale->multiplier[scale], rescale->shift[scale],
                           bytes == 1 ? rescale->zero_point : 0, rescale->min, rescale->max};
    /* Under a ReLU, half the sums need no arithmetic and the others have no negative ties. */
    if (to.min == to.zero_point && to.shift < 0) {
      rescale_channel(tile, channel, rescale->bias[index], &to, bytes, 1);
    } else {
      rescale_channel(tile, channel, rescale->bias[index], &to, bytes, 0);
    }
  }
}

CM_KERNEL void cm_rescale_s16_clamped(const cm_wide_rescale *rescale, const cm_tile *tile) {
  rescale_tile(rescale, tile, 2);
}

CM_KERNEL void cm_rescale_s8_clamped(const cm_wide_rescale *rescale, const cm_tile *tile) {
  rescale_tile(rescale, tile, 1);
}

#endif
