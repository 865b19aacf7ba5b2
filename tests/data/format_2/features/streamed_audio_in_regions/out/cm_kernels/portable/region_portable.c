/* The maximum and the sum of one pooling window. DSP cores take four channels at a time. */
#include "../include/cm_arithmetic.h"

#if !CM_HELIUM

#if CM_DSP
#include "../dsp/cm_dsp.h"
#endif

/* Visits every pixel of a copy of the region, from `corner`. */
#define FOR_EACH_PIXEL(pixel, corner, region)                                                     \
  for (int32_t row = 0; row < (region).rows; row++)                                               \
    for (int32_t left = (region).columns, pixel = (corner) + row * (region).row_stride; left > 0; \
         left--, pixel += (region).column_stride)

CM_KERNEL void cm_region_max(const int8_t *input, const cm_region *region, int8_t *output) {
  const cm_region window = *region;
  int32_t channel = 0;
#if CM_DSP
  for (; channel + 4 <= window.channels; channel += 4) {
    uint32_t largest = 0x80808080u;
    FOR_EACH_PIXEL(at, channel, window) { largest = cm_max_bytes(largest, cm_word(input + at)); }
    __builtin_memcpy(output + channel, &largest, 4);
  }
#endif
  for (; channel < window.channels; channel++) {
    int32_t largest = INT8_MIN;
    FOR_EACH_PIXEL(at, channel, window) { largest = cm_max(largest, input[at]); }
    output[channel] = (int8_t)largest;
  }
}

CM_KERNEL void cm_region_sum(const int8_t *input, const cm_region *region, int32_t *sums) {
  const cm_region window = *region;
  int32_t channel = 0;
#if CM_DSP
  /* Sixteen bits hold the sum of 256 bytes. */
  for (; channel + 4 <= window.channels && window.rows * window.columns <= 256; channel += 4) {
    uint32_t even = 0, odd = 0;
    FOR_EACH_PIXEL(at, channel, window) {
      const uint32_t bytes = cm_word(input + at);
      even = cm_add_even_bytes(even, bytes);
      odd = cm_add_odd_bytes(odd, bytes);
    }
    sums[channel] = (int16_t)even, sums[channel + 2] = (int32_t)even >> 16;
    sums[channel + 1] = (int16_t)odd, sums[channel + 3] = (int32_t)odd >> 16;
  }
#endif
  for (; channel < window.channels; channel++) {
    int32_t sum = 0;
    FOR_EACH_PIXEL(at, channel, window) { sum += input[at]; }
    sums[channel] = sum;
  }
}

#endif
