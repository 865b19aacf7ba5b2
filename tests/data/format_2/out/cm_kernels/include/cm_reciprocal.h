/* The division in a softmax. */
#ifndef CM_RECIPROCAL_H
#define CM_RECIPROCAL_H

#include "cm_arithmetic.h"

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

#endif
