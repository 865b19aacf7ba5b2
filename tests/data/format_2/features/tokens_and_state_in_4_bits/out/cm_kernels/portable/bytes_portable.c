/* Element-wise spans that stay in 8 bits. */
#include "../include/cm_arithmetic.h"

#if !CM_HELIUM

CM_KERNEL void cm_span_min(const void *parameters, const int8_t *a, const int8_t *b, int8_t *output,
                           int32_t count) {
  (void)parameters;
  for (int32_t i = 0; i < count; i++) output[i] = (int8_t)cm_min(a[i], b[i]);
}

CM_KERNEL void cm_span_max(const void *parameters, const int8_t *a, const int8_t *b, int8_t *output,
                           int32_t count) {
  (void)parameters;
  for (int32_t i = 0; i < count; i++) output[i] = (int8_t)cm_max(a[i], b[i]);
}

CM_KERNEL void cm_span_lookup(const void *parameters, const int8_t *a, const int8_t *b,
                              int8_t *output, int32_t count) {
  const int8_t *table = parameters;
  const uint8_t *index = (const uint8_t *)a;
  (void)b;
  for (; count >= 4; count -= 4, index += 4, output += 4) {
    output[0] = table[index[0]];
    output[1] = table[index[1]];
    output[2] = table[index[2]];
    output[3] = table[index[3]];
  }
  for (; count > 0; count--) *output++ = table[*index++];
}

#endif
