/* Depthwise filtering, one pixel by four channels. */
#include "../include/cm_arithmetic.h"

static __attribute__((noinline)) void filter_four(const int8_t *window, const int32_t *offset,
                                                  const int8_t *weights, const int8_t *end,
                                                  int32_t *sums) {
  int32_t sum0 = 0, sum1 = 0, sum2 = 0, sum3 = 0;
  do {
    const int8_t *x = window + *offset++;
    CM_ACCUMULATE(sum0, x[0], weights[0]);
    CM_ACCUMULATE(sum1, x[1], weights[1]);
    CM_ACCUMULATE(sum2, x[2], weights[2]);
    CM_ACCUMULATE(sum3, x[3], weights[3]);
    weights += 4;
  } while (weights != end);
  sums[0] = sum0, sums[1] = sum1, sums[2] = sum2, sums[3] = sum3;
}

CM_KERNEL void cm_portable_filter(const cm_filter *filter) {
  const int32_t bytes = 4 * filter->taps;
  for (int32_t pixel = 0; pixel < filter->pixels; pixel++) {
    const int8_t *window = filter->staged + pixel * filter->step, *weights = filter->weights;
    int32_t *sums = filter->sums + pixel * filter->block;
    for (int32_t left = filter->channels; left > 0; left -= 4) {
      filter_four(window, filter->tap_offsets, weights, weights + bytes, sums);
      window += 4, weights += bytes, sums += 4;
    }
  }
}
