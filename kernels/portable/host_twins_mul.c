/* helium/mul_helium.S in plain C, for hosts. */
#include "../include/cm_arithmetic.h"

#if !CM_ON_DEVICE

CM_KERNEL void cm_span_mul_short(const void *parameters, const int8_t *a, const int8_t *b,
                                 int8_t *output, int32_t count) {
  const cm_mul_parameters *mul = parameters;
  for (int32_t i = 0; i < count; i++) {
    const int32_t product = (a[i] - mul->a_zero_point) * (b[i] - mul->b_zero_point);
    output[i] = (int8_t)cm_to_output(product, &mul->output);
  }
}

#endif
