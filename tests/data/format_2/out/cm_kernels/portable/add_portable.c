/* The short form of add. */
#include "../include/cm_arithmetic.h"

#if CM_PORTABLE

CM_KERNEL void cm_span_add_short(const void *parameters, const int8_t *a, const int8_t *b,
                                 int8_t *output, int32_t count) {
  const cm_add_parameters add = *(const cm_add_parameters *)parameters;
  for (int32_t i = 0; i < count; i++) {
    const int32_t sum = a[i] * add.a_factor + b[i] * add.b_factor + add.offset;
    output[i] = (int8_t)cm_clamp(sum >> add.shift, INT8_MIN, INT8_MAX);
  }
}

#endif
