/* Depthwise filtering, one pixel by four channels. */
#include "../include/cm_micro.h"

CM_KERNEL void cm_portable_filter(const cm_filter *filter) {
  for (int32_t pixel = 0; pixel < filter->pixels; pixel++) {
    const int8_t *weights = filter->weights;
    for (int32_t channel = 0; channel < filter->channels; channel += 4) {
      const int8_t *window = filter->staged + pixel * filter->step + channel;
      const int32_t *offset = filter->tap_offsets, *end = offset + filter->taps;
      int32_t sum0 = 0, sum1 = 0, sum2 = 0, sum3 = 0;
      do {
        const int8_t *x = window + *offset++;
        sum0 += x[0] * weights[0];
        sum1 += x[1] * weights[1];
        sum2 += x[2] * weights[2];
        sum3 += x[3] * weights[3];
        weights += 4;
      } while (offset != end);
      int32_t *sums = filter->sums + pixel * filter->block + channel;
      sums[0] = sum0, sums[1] = sum1, sums[2] = sum2, sums[3] = sum3;
    }
  }
}
