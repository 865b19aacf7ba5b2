/* The rescaling that is right for every shift, sum and clamp. */
#include "../include/cm_arithmetic.h"

CM_INLINE void rescale_channel(const cm_tile *tile, int32_t channel, int32_t bias,
                               const cm_scaling *scaling, int rectified) {
  const int32_t *sums = tile->sums + channel;
  int8_t *output = tile->output + channel;
  const int32_t sums_stride = tile->sums_stride, output_stride = tile->output_stride;
  for (int32_t pixel = 0, pixels = tile->pixels; pixel < pixels; pixel++) {
    const int32_t sum = sums[pixel * sums_stride] + bias;
    int32_t value = scaling->min;
    if (!rectified) {
      value = cm_to_output(sum, scaling);
    } else if (sum > 0) {
      const int32_t halves = cm_multiply(sum, scaling->multiplier) >> ~scaling->shift;
      value = cm_min(((halves + 1) >> 1) + scaling->min, scaling->max);
    }
    output[pixel * output_stride] = (int8_t)value;
  }
}

CM_KERNEL void cm_rescale_any(const cm_rescale *rescale, const cm_tile *tile) {
  for (int32_t channel = 0; channel < tile->channels; channel++) {
    const int32_t index = tile->first_channel + channel;
    const int32_t scale = rescale->per_channel ? index : 0;
    const cm_scaling scaling = {rescale->multiplier[scale], rescale->shift[scale],
                                rescale->zero_point, rescale->min, rescale->max};
    /* Under a ReLU, half the sums need no arithmetic and the others have no negative ties. */
    if (scaling.min == scaling.zero_point && scaling.shift < 0) {
      rescale_channel(tile, channel, rescale->bias[index], &scaling, 1);
    } else {
      rescale_channel(tile, channel, rescale->bias[index], &scaling, 0);
    }
  }
}
