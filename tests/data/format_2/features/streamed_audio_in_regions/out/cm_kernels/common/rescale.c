/* The rescaling that is right for every shift, sum and clamp. */
#include "../include/cm_lanes.h"

#if CM_HELIUM

CM_KERNEL void cm_rescale_any(const cm_rescale *rescale, const cm_tile *tile) {
  const cm_rescale to = *rescale;
  const cm_tile from = *tile;
  cm_lanes multiplier = cm_splat(to.multiplier[0]), shift = cm_splat(to.shift[0]);
  CM_FOR_LANES(channel, active, from.channels) {
    const int32_t index = from.first_channel + channel;
    const cm_lanes bias = cm_load32(to.bias + index, active);
    if (to.per_channel) {
      multiplier = cm_load32(to.multiplier + index, active);
      shift = cm_load(to.shift + index, active);
    }
    for (int32_t pixel = 0; pixel < from.pixels; pixel++) {
      const cm_lanes sum = cm_load32(from.sums + pixel * from.sums_stride + channel, active) + bias;
      const cm_lanes scaled = cm_lanes_scale(sum, multiplier, shift);
      const cm_lanes y = cm_lanes_clamp(scaled, to.min - to.zero_point, to.max - to.zero_point);
      cm_store(from.output + pixel * from.output_stride + channel, y + to.zero_point, active);
    }
  }
}

#else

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

#endif
