/* Average and max pooling of int16. */
#include "../include/cm_pooling.h"
#include "../include/cm_wide_lanes.h"

static inline void average(const cm_pool_layer *layer, const void *input, cm_region *window,
                           int32_t padded_count, void *output) {
  cm_region region = *window;
  const int32_t divisor = layer->divisor ? layer->divisor : padded_count;
  const cm_lanes inverse = cm_splat(INT32_MAX / divisor);
  int32_t sums[CM_SUMS_AT_ONCE];
  for (int32_t done = 0; done < window->channels; done += CM_SUMS_AT_ONCE) {
    const int32_t count = region.channels = cm_min(CM_SUMS_AT_ONCE, window->channels - done);
    cm_region_sum_s16((const int16_t *)input + done, &region, sums);
    CM_FOR_LANES(i, active, count) {
      const cm_lanes sum = cm_load32(sums + i, active);
      const cm_lanes dividend = cm_if_negative(sum, -sum, sum) + divisor / 2;
      /* Below 2^30, the estimate is the quotient or one more. */
      const cm_lanes estimate = cm_lanes_multiply_up(dividend, inverse);
      const cm_lanes quotient = estimate + ((dividend - estimate * divisor) >> 31);
      const cm_lanes mean = cm_if_negative(sum, -quotient, quotient);
      cm_store16((int16_t *)output + done + i, cm_lanes_clamp(mean, INT16_MIN, INT16_MAX), active);
    }
  }
}

static inline void largest(const cm_pool_layer *layer, const void *input, cm_region *region,
                           int32_t padded_count, void *output) {
  (void)layer, (void)padded_count;
  cm_region_max_s16(input, region, output);
}

CM_KERNEL void cm_max_pool2d_s16(const cm_pool_layer *layer, const int16_t *input, int16_t *output,
                                 int32_t first_row, int32_t rows) {
  cm_pool(largest, layer, (const int8_t *)input, (int8_t *)output, first_row, rows);
}

CM_KERNEL void cm_avg_pool2d_s16(const cm_pool_layer *layer, const int16_t *input, int16_t *output,
                                 int32_t first_row, int32_t rows) {
  cm_pool(average, layer, (const int8_t *)input, (int8_t *)output, first_row, rows);
}
