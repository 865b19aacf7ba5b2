/* Average and max pooling. */
#include "../include/cm_pooling.h"

static void average(const cm_pool_layer *layer, const int8_t *input, cm_region region,
                    int32_t padded_count, int8_t *output) {
  const int32_t channels = region.channels, zero_point = layer->window.input_zero_point;
  const int32_t divisor = layer->divisor ? layer->divisor : padded_count;
  const int32_t padding = (divisor - region.rows * region.columns) * zero_point;
  int32_t sums[CM_SUMS_AT_ONCE];
  for (int32_t done = 0; done < channels; done += CM_SUMS_AT_ONCE) {
    region.channels = cm_min(CM_SUMS_AT_ONCE, channels - done);
    cm_region_sum(input + done, &region, sums);
    for (int32_t i = 0, count = region.channels; i < count; i++) {
      const int32_t sum = sums[i] + padding;
      const int32_t mean = (sum + (sum > 0 ? divisor / 2 : -(divisor / 2))) / divisor;
      output[done + i] = (int8_t)cm_clamp(mean, INT8_MIN, INT8_MAX);
    }
  }
}

static inline void mean(const cm_pool_layer *layer, const void *input, cm_region *region,
                        int32_t padded_count, void *output) {
  average(layer, input, *region, padded_count, output);
}

static inline void largest(const cm_pool_layer *layer, const void *input, cm_region *region,
                           int32_t padded_count, void *output) {
  (void)layer, (void)padded_count;
  cm_region_max(input, region, output);
}

CM_KERNEL void cm_max_pool2d(const cm_pool_layer *layer, const int8_t *input, int8_t *output,
                             int32_t first_row, int32_t rows) {
  cm_pool(largest, layer, input, output, first_row, rows);
}

CM_KERNEL void cm_avg_pool2d(const cm_pool_layer *layer, const int8_t *input, int8_t *output,
                             int32_t first_row, int32_t rows) {
  cm_pool(mean, layer, input, output, first_row, rows);
}
