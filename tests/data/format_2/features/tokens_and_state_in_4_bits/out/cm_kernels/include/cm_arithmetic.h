/* Fixed-point arithmetic. ops/arithmetic.py is the same in Python. */
#ifndef CM_ARITHMETIC_H
#define CM_ARITHMETIC_H

#include "cm_micro.h"

CM_INLINE int32_t cm_min(int32_t a, int32_t b) { return a < b ? a : b; }
CM_INLINE int32_t cm_max(int32_t a, int32_t b) { return a > b ? a : b; }
CM_INLINE int32_t cm_clamp(int32_t x, int32_t min, int32_t max) {
  return cm_min(cm_max(x, min), max);
}
CM_INLINE int32_t cm_round_up_to_8(int32_t x) { return (x + 7) & ~7; }

/* sum += a * b, where b is not needed again. Armv6-M computes in only eight registers. Left to
 * itself, a compiler loads ahead into the others, and spends a third of its time moving values. */
#if defined(__thumb__) && !defined(__thumb2__)
#define CM_ACCUMULATE(sum, a, b)                                             \
  do {                                                                       \
    int32_t product = (b);                                                   \
    __asm__ volatile(".syntax unified\n\tmuls %1, %2, %1\n\tadds %0, %0, %1" \
                     : "+l"(sum), "+l"(product)                              \
                     : "l"((int32_t)(a))                                     \
                     : "cc", "memory");                                      \
  } while (0)
#else
#define CM_ACCUMULATE(sum, a, b) ((sum) += (a) * (b))
#endif

/* x * multiplier / 2^31, with ties rounded up. */
CM_INLINE int32_t cm_multiply_signed(int32_t x, int32_t multiplier) {
  return (int32_t)(((int64_t)x * multiplier + (1 << 30)) >> 31);
}

/* The same, for a multiplier that is not negative. */
CM_INLINE int32_t cm_multiply(int32_t x, int32_t multiplier) {
#if defined(__thumb__) && !defined(__thumb2__)
  /* Armv6-M has no long multiply, and the library's costs three times these four products. */
  const int32_t x_high = x >> 16;
  const uint32_t x_low = (uint16_t)x;
  const uint32_t high = (uint32_t)multiplier >> 16, low = (uint16_t)multiplier;
  const int32_t cross = x_high * (int32_t)low;
  const uint32_t rest = x_low * high + (x_low * low >> 16) + (1u << 14) + (cross & 0x7FFF);
  return (int32_t)(2 * (uint32_t)x_high * high + (uint32_t)(cross >> 15) + (rest >> 15));
#else
  return cm_multiply_signed(x, multiplier);
#endif
}

/* x / 2^bits, with ties rounded away from zero, for x above INT32_MIN and bits up to 31. */
CM_INLINE int32_t cm_shift_right(int32_t x, int32_t bits) {
  if (bits == 0) return x;
  const int32_t halves = (x + (x >> 31)) >> (bits - 1);
  return (halves >> 1) + (halves & 1);
}

/* x * 2^bits, saturated. */
CM_INLINE int32_t cm_shift_left(int32_t x, int32_t bits) {
  const int32_t shifted = (int32_t)((uint32_t)x << bits);
  return shifted >> bits == x ? shifted : (x >> 31) ^ INT32_MAX;
}

/* x * multiplier * 2^(shift - 31), rounded twice as CMSIS-NN rounds it. */
CM_INLINE int32_t cm_scale(int32_t x, int32_t multiplier, int32_t shift) {
  if (shift >= 0) return cm_multiply(cm_shift_left(x, shift), multiplier);
  return cm_shift_right(cm_multiply(x, multiplier), -shift);
}

/* Clamping comes first, because adding the zero point could overflow. */
CM_INLINE int32_t cm_to_output(int32_t x, const cm_scaling *to) {
  const int32_t scaled = cm_scale(x, to->multiplier, to->shift);
  return cm_clamp(scaled, to->min - to->zero_point, to->max - to->zero_point) + to->zero_point;
}

#endif
