/* helium/regions_helium.S in plain C, for hosts. */
#include "../include/cm_arithmetic.h"

#if !CM_HELIUM

CM_INLINE void pool(const int8_t *input, const cm_regions *run, int8_t *output, int divides) {
  for (int32_t window = 0; window < run->count; window++) {
    for (int32_t channel = 0; channel < run->channels; channel++) {
      const int8_t *corner = input + window * run->input_step + channel;
      int32_t largest = INT8_MIN, sum = run->padding;
      for (int32_t y = 0; y < run->rows; y++) {
        for (int32_t x = 0; x < run->columns; x++) {
          const int32_t value = corner[y * run->row_stride + x * run->column_stride];
          largest = cm_max(largest, value);
          sum += value;
        }
      }
      const int32_t mean = cm_clamp(cm_multiply_signed(sum, run->reciprocal), INT8_MIN, INT8_MAX);
      output[window * run->output_step + channel] = (int8_t)(divides ? mean : largest);
    }
  }
}

CM_KERNEL void cm_helium_regions_max(const int8_t *input, const cm_regions *run, int8_t *output) {
  pool(input, run, output, 0);
}

CM_KERNEL void cm_helium_regions_mean(const int8_t *input, const cm_regions *run, int8_t *output) {
  pool(input, run, output, 1);
}

#endif
