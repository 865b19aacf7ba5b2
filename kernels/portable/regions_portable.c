/* Pools a run of like windows. DSP cores take eight channels at a time, and then four. */
#include "../include/cm_arithmetic.h"
#include "../include/cm_halves.h"

#if !CM_HELIUM

#if CM_DSP
#include "../dsp/cm_dsp.h"
#endif

/* Runs `visit` with `at` on each pixel of the window at `corner`, which has at least one. */
#define FOR_EACH_PIXEL(at, corner, run, visit) \
  do {                                         \
    const int8_t *line = (corner);             \
    int32_t rows = (run).rows;                 \
    do {                                       \
      const int8_t *at = line;                 \
      int32_t columns = (run).columns;         \
      do {                                     \
        visit;                                 \
        at += (run).column_stride;             \
      } while (--columns > 0);                 \
      line += (run).row_stride;                \
    } while (--rows > 0);                      \
  } while (0)

#if CM_DSP
/* The commonest window of all, with no loop over its pixels. */
CM_INLINE void largest_of_2x2(const int8_t *input, cm_regions run, int8_t *output) {
  for (; run.count > 0; run.count--, input += run.input_step, output += run.output_step) {
    const int8_t *above = input, *below = input + run.row_stride;
    int8_t *to = output;
    do {
      const uint32_t a = cm_word(above), b = cm_word(above + run.column_stride);
      const uint32_t c = cm_word(below), d = cm_word(below + run.column_stride);
      const uint32_t largest = cm_max_bytes(cm_max_bytes(a, b), cm_max_bytes(c, d));
      __builtin_memcpy(to, &largest, 4);
      above += 4, below += 4, to += 4;
    } while (to != output + run.channels);
  }
}
#endif

CM_KERNEL void cm_regions_max(const int8_t *input, const cm_regions *regions, int8_t *output) {
  const cm_regions run = *regions;
#if CM_DSP
  if (run.rows == 2 && run.columns == 2 && run.channels % 4 == 0) {
    largest_of_2x2(input, run, output);
    return;
  }
#endif
  for (int32_t left = run.count; left > 0; left--) {
    int32_t channel = 0;
#if CM_DSP
    for (; channel + 8 <= run.channels; channel += 8) {
      uint32_t low = 0x80808080u, high = low;
      FOR_EACH_PIXEL(at, input + channel, run, {
        const uint32_t first = cm_word(at);
        const uint32_t second = cm_word(at + 4);
        low = cm_max_bytes(low, first);
        high = cm_max_bytes(high, second);
      });
      __builtin_memcpy(output + channel, &low, 4);
      __builtin_memcpy(output + channel + 4, &high, 4);
    }
    if (channel + 4 <= run.channels) {
      uint32_t largest = 0x80808080u;
      FOR_EACH_PIXEL(at, input + channel, run, largest = cm_max_bytes(largest, cm_word(at)));
      __builtin_memcpy(output + channel, &largest, 4);
      channel += 4;
    }
#endif
    for (; channel < run.channels; channel++) {
      int32_t largest = INT8_MIN;
      FOR_EACH_PIXEL(at, input + channel, run, largest = cm_max(largest, *at));
      output[channel] = (int8_t)largest;
    }
    input += run.input_step, output += run.output_step;
  }
}

CM_INLINE int8_t mean_of(int32_t sum, const cm_regions *run) {
#if CM_DSP

  const uint32_t doubled = 2 * (uint32_t)(sum + run->padding);
  int32_t mean = cm_add_rounded_product(0, doubled, run->reciprocal);
  __asm__("ssat %0, #8, %0" : "+r"(mean));
  return (int8_t)mean;
#else
  return (int8_t)cm_clamp(cm_multiply(sum + run->padding, run->reciprocal), INT8_MIN, INT8_MAX);
#endif
}

/* A window has at most 256 pixels, so sixteen bits hold its sum. */
CM_KERNEL void cm_regions_mean(const int8_t *input, const cm_regions *regions, int8_t *output) {
  const cm_regions run = *regions;
  for (int32_t left = run.count; left > 0; left--) {
    int32_t channel = 0;
#if CM_DSP
    for (; channel + 4 <= run.channels; channel += 4) {
      uint32_t even = 0, odd = 0;
      FOR_EACH_PIXEL(at, input + channel, run, {
        even = cm_add_even_bytes(even, cm_word(at));
        odd = cm_add_odd_bytes(odd, cm_word(at));
      });
      output[channel] = mean_of((int16_t)even, &run);
      output[channel + 1] = mean_of((int16_t)odd, &run);
      output[channel + 2] = mean_of((int32_t)even >> 16, &run);
      output[channel + 3] = mean_of((int32_t)odd >> 16, &run);
    }
#endif
    for (; channel < run.channels; channel++) {
      int32_t sum = 0;
      FOR_EACH_PIXEL(at, input + channel, run, sum += *at);
      output[channel] = mean_of(sum, &run);
    }
    input += run.input_step, output += run.output_step;
  }
}

#endif
