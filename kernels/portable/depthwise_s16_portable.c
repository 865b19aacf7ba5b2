/* Depthwise filtering of int16 inputs by int16 weights, a few channels of one pixel at a time. */
#include "../include/cm_arithmetic.h"
#include "../include/cm_long.h"

typedef void channels_fn(const int8_t *window, const int32_t *offset, const int16_t *weights,
                         const int16_t *end, int32_t *sums);

/* The sums are unsigned so that they may wrap. */
static __attribute__((noinline)) void four_channels(const int8_t *window, const int32_t *offset,
                                                    const int16_t *weights, const int16_t *end,
                                                    int32_t *sums) {
  uint32_t sum0 = 0, sum1 = 0, sum2 = 0, sum3 = 0;
  do {
    const int16_t *x = (const int16_t *)(window + *offset++);
    CM_ACCUMULATE(sum0, x[0], weights[0]);
    CM_ACCUMULATE(sum1, x[1], weights[1]);
    CM_ACCUMULATE(sum2, x[2], weights[2]);
    CM_ACCUMULATE(sum3, x[3], weights[3]);
    weights += 4;
  } while (weights != end);
  sums[0] = (int32_t)sum0, sums[1] = (int32_t)sum1;
  sums[2] = (int32_t)sum2, sums[3] = (int32_t)sum3;
}

static __attribute__((noinline)) void two_long_channels(const int8_t *window, const int32_t *offset,
                                                        const int16_t *weights, const int16_t *end,
                                                        int32_t *sums) {
  int64_t sum0 = 0, sum1 = 0;
  do {
    const int16_t *x = (const int16_t *)(window + *offset++);
    sum0 = cm_accumulate_long(sum0, x[0], weights[0]);
    sum1 = cm_accumulate_long(sum1, x[1], weights[1]);
    weights += 2;
  } while (weights != end);
  cm_store_long(sums, sum0);
  cm_store_long(sums + 2, sum1);
}

/* Either function fills four words of sums. */
CM_INLINE void each_window(const cm_filter *filter, channels_fn *multiply, int32_t channels) {
  const int32_t count = channels * filter->taps, words = 4 / channels;
  for (int32_t pixel = 0; pixel < filter->pixels; pixel++) {
    const int8_t *window = filter->staged + pixel * filter->step;
    const int16_t *weights = (const int16_t *)filter->weights;
    int32_t *sums = filter->sums + pixel * filter->block * words;
    for (int32_t left = filter->channels; left > 0; left -= channels) {
      multiply(window, filter->tap_offsets, weights, weights + count, sums);
      window += 2 * channels, weights += count, sums += 4;
    }
  }
}

CM_KERNEL void cm_portable_depthwise_x16w16(const cm_filter *filter) {
  each_window(filter, four_channels, 4);
}

CM_KERNEL void cm_portable_depthwise_x16w16_long(const cm_filter *filter) {
  each_window(filter, two_long_channels, 2);
}
