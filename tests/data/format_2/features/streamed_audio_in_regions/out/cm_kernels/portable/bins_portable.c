/* The powers of a spectrum's bins. See Spectrogram in ops/spectrum.py. */
#include "../include/cm_levels.h"

#if CM_PORTABLE

CM_INLINE uint32_t magnitude(int32_t x) { return x < 0 ? 0 - (uint32_t)x : (uint32_t)x; }
CM_INLINE uint32_t high_square(uint32_t x) { return (uint32_t)((uint64_t)x * x >> 32); }

CM_KERNEL void cm_rough_powers(const int32_t *bins, int32_t count, int32_t exponent,
                               int32_t *values) {
  for (int32_t i = 0; i < count; i++, bins += 2) {
    const uint32_t real = magnitude(bins[0]), imaginary = magnitude(bins[1]);
    int32_t rough = CM_LOG_OF_ZERO;
    if (real | imaginary) {
      const int32_t shift = cm_max(__builtin_clz(real | imaginary) - 1, 0);
      const uint32_t power = high_square(real << shift) + high_square(imaginary << shift);
      const int32_t zeros = __builtin_clz(power);
      rough =
          (62 - zeros - 2 * shift) * CM_OCTAVE + (int32_t)(power << zeros >> (31 - CM_LOG_BITS));
    }
    values[i] = rough + 2 * exponent * CM_OCTAVE;
  }
}

CM_KERNEL int32_t cm_scaled_logs(int32_t *values, int32_t count, const int16_t *table,
                                 int32_t floor, int32_t multiplier) {
  int32_t highest = INT32_MIN;
  for (int32_t i = 0; i < count; i++) {
    values[i] = cm_multiply(cm_max(cm_true_log(table, values[i]), floor), multiplier);
    highest = cm_max(highest, values[i]);
  }
  return highest;
}

CM_KERNEL void cm_bins_of_logs(const int32_t *logs, int32_t count, const int16_t *table,
                               int32_t exponent, int32_t *bins) {
  for (int32_t i = 0; i < count; i++) {
    *bins++ = cm_power_of_two(table, logs[i] - exponent * CM_OCTAVE);
    *bins++ = 0;
  }
}

#endif
#if !CM_HELIUM

CM_INLINE uint64_t weighted_square(int32_t x, int32_t weight) {
  return (uint64_t)((int64_t)x * (int32_t)((int64_t)x * weight >> 32));
}

CM_KERNEL void cm_rough_bands(const cm_bands *bands, const int32_t *bins, int32_t exponent,
                              int32_t *values) {
  const int32_t *runs = bands->runs;
  const int16_t *weights = bands->weights;
  for (int32_t band = 0; band < bands->count; band++) {
    uint64_t sum = 0;
    for (int32_t left = bands->run_counts[band]; left > 0; left--, runs += 2) {
      const int32_t *bin = bins + 2 * runs[0], *const end = bin + 2 * runs[1];
      for (; bin < end; bin += 2) {
        const int32_t weight = *weights++ * 65536;
        sum += weighted_square(bin[0], weight);
        sum += weighted_square(bin[1], weight);
      }
    }
    values[band] = cm_rough_log(sum) + (bands->exponents[band] + 2 * exponent) * CM_OCTAVE;
  }
}

#endif
