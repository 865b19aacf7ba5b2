/* The maximum and the sum of one window of int16. DSP cores take two channels at a time. */
#include "../include/cm_arithmetic.h"

#if !CM_HELIUM

#if CM_DSP
#include "../dsp/cm_dsp.h"
#endif

/* Visits every pixel of a copy of the region, as an offset in bytes. */
#define FOR_EACH_PIXEL(at, region)                                                  \
  for (int32_t row = 0; row < (region).rows; row++)                                 \
    for (int32_t left = (region).columns, at = row * (region).row_stride; left > 0; \
         left--, at += (region).column_stride)

CM_INLINE const int16_t *moved(const int16_t *element, int32_t bytes) {
  return (const int16_t *)(const void *)((const int8_t *)element + bytes);
}

CM_KERNEL void cm_region_max_s16(const int16_t *input, const cm_region *region, int16_t *output) {
  const cm_region window = *region;
  int32_t channel = 0;
#if CM_DSP
  for (; channel + 2 <= window.channels; channel += 2) {
    uint32_t largest = cm_pair_of(INT16_MIN);
    FOR_EACH_PIXEL(at, window) {
      largest = cm_max_halves(largest, cm_word(moved(input + channel, at)));
    }
    __builtin_memcpy(output + channel, &largest, 4);
  }
#endif
  for (; channel < window.channels; channel++) {
    int32_t largest = INT16_MIN;
    FOR_EACH_PIXEL(at, window) { largest = cm_max(largest, *moved(input + channel, at)); }
    output[channel] = (int16_t)largest;
  }
}

CM_KERNEL void cm_region_sum_s16(const int16_t *input, const cm_region *region, int32_t *sums) {
  const cm_region window = *region;
  int32_t channel = 0;
  for (; channel + 2 <= window.channels; channel += 2) {
    int32_t first = 0, second = 0;
    FOR_EACH_PIXEL(at, window) {
      const int16_t *pair = moved(input + channel, at);
      first += pair[0], second += pair[1];
    }
    sums[channel] = first, sums[channel + 1] = second;
  }
  if (channel < window.channels) {
    int32_t sum = 0;
    FOR_EACH_PIXEL(at, window) { sum += *moved(input + channel, at); }
    sums[channel] = sum;
  }
}

#endif
