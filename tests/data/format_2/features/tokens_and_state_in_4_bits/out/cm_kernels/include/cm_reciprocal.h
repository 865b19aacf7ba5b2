/* The division in a softmax. */
#ifndef CM_RECIPROCAL_H
#define CM_RECIPROCAL_H

#include "cm_arithmetic.h"
#include "cm_halves.h"

/* 1 / (1 + x) in Q31, by three Newton-Raphson steps in Q29 from 48/17 - 32/17 d. */
static inline int32_t cm_reciprocal(int32_t x) {
  const int32_t half = (int32_t)(((uint32_t)x + (1u << 31)) >> 1);
  int32_t estimate = 1515870810 + cm_multiply(-1010580540, half);
  for (int step = 0; step < 3; step++) {
    const int32_t error = (1 << 29) - cm_multiply(estimate, half);
    estimate += cm_shift_left(cm_multiply(error, estimate), 2);
  }
  return cm_shift_left(estimate, 1);
}

/* An exponential times `inverse`, rounded to Q31 and again by `bits`, which is from 2 to 32. */
CM_INLINE int8_t cm_share(uint32_t x, int32_t inverse, int32_t bits) {
  /* A signed multiply takes the doubled inverse as 2^32 too small, unless it was under a half. */
  const uint32_t doubled = (uint32_t)inverse << 1;
  const int32_t share =
      cm_add_rounded_product((int32_t)x & (int32_t)doubled >> 31, doubled, (int32_t)x);
  return (int8_t)cm_saturated_half((share >> (bits - 1)) - 255);
}

#endif
