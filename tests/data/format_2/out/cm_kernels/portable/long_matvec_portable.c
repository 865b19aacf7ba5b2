/* A matrix of either width times an int16 vector, summed in 64 bits. */
#include "../include/cm_wide_lanes.h"

#if !CM_HELIUM

#if CM_DSP
#include "../dsp/cm_dsp.h"
#endif

CM_INLINE void long_matvec(const cm_long_sums *job, int64_t initial, int32_t bytes) {
  const int8_t *row = job->matrix;
  const int32_t depth = job->depth;
  for (int32_t done = 0; done < job->rows; done++) {
    const int16_t *x = job->vector;
    int64_t sum = initial;
#if CM_DSP
    for (const int16_t *const end = x + (depth & ~3); x != end; x += 4, row += 4 * bytes) {
      uint32_t first = cm_word(row), second;
      if (bytes == 1) {
        const uint32_t even = cm_add_even_bytes(0, first), odd = cm_add_odd_bytes(0, first);
        first = cm_low_halves(even, odd), second = cm_high_halves(even, odd);
      } else {
        second = cm_word(row + 4);
      }
      sum = cm_add_products(cm_add_products(sum, first, cm_word(x)), second, cm_word(x + 2));
    }
#endif
    for (; x != job->vector + depth; x++, row += bytes) sum += *x * cm_load_at(row, 0, bytes, 1);
    sum >>= job->dropped_bits;
    job->sums[done] = sum == (int32_t)sum ? (int32_t)sum : sum < 0 ? INT32_MIN : INT32_MAX;
  }
}

CM_KERNEL void cm_long_matvec_s8(const cm_long_sums *job, int64_t initial) {
  long_matvec(job, initial, 1);
}

CM_KERNEL void cm_long_matvec_s16(const cm_long_sums *job, int64_t initial) {
  long_matvec(job, initial, 2);
}

#endif
