/* Sums too wide for any one scale, as rough logarithms. ops/levels.py explains, and is the same. */
#ifndef CM_LEVELS_H
#define CM_LEVELS_H

#include "cm_kernels.h"
#include "cm_lanes.h"

#define CM_OCTAVE (1 << CM_LOG_BITS)

#if CM_HELIUM
#define cm_lanes_least vminq_s32
#define cm_lanes_greatest vmaxq_s32
#define cm_lanes_down(x, bits) vshlq_s32(x, vnegq_s32(bits))
#else
#define cm_lanes_least cm_min
#define cm_lanes_greatest cm_max
#define cm_lanes_down(x, bits) ((x) >> (bits))
#endif

CM_INLINE int32_t cm_rough_log(uint64_t x) {
  uint32_t high = (uint32_t)(x >> 32), low = (uint32_t)x;
  int32_t bits = 64;
  if (high == 0) {
    if (low == 0) return CM_LOG_OF_ZERO;
    high = low, low = 0, bits = 32;
  }
  const int32_t zeros = __builtin_clz(high);
  const uint32_t leading = high << zeros | low >> 1 >> (31 - zeros);
  return (bits - zeros - 2) * CM_OCTAVE + (int32_t)(leading >> (31 - CM_LOG_BITS));
}

CM_INLINE cm_lanes cm_mantissa(cm_lanes rough) { return (rough & (CM_OCTAVE - 1)) + CM_OCTAVE; }

CM_INLINE cm_lanes cm_rough_sum(cm_lanes a, cm_lanes b) {
  const cm_lanes high = cm_lanes_greatest(a, b), low = cm_lanes_least(a, b);
  const cm_lanes apart = cm_lanes_least((high >> CM_LOG_BITS) - (low >> CM_LOG_BITS), cm_splat(31));
  const cm_lanes total = cm_mantissa(high) + cm_lanes_down(cm_mantissa(low), apart);
  return (high & -CM_OCTAVE) + cm_lanes_least(total - CM_OCTAVE, total >> 1);
}

/* A table has 128 steps to the octave, and entries that lack their last two bits. */
CM_INLINE cm_lanes cm_correction(const int16_t *table, cm_lanes x) {
  const cm_lanes index = x >> 13 & 127, first = cm_look_up16(table, index);
  return (first * 8192 + (cm_look_up16(table + 1, index) - first) * (x & 8191)) >> 11;
}

CM_INLINE cm_lanes cm_true_log(const int16_t *table, cm_lanes rough) {
  return rough + cm_correction(table, rough);
}

CM_INLINE cm_lanes cm_power_of_two(const int16_t *table, cm_lanes log) {
  log = cm_lanes_clamp(log, -2 * CM_OCTAVE, 28 * CM_OCTAVE);
  const cm_lanes mantissa = cm_mantissa(log) - cm_correction(table, log);
  return (cm_lanes_down(mantissa * 512, 28 - (log >> CM_LOG_BITS)) + 1) >> 1;
}

#endif
