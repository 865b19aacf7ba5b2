/* Between float and integers, rounding as PyTorch does. */
#include "../include/cm_arithmetic.h"
#include "../include/cm_kernels.h"

/* To the nearest integer, ties to even, without the maths library. NaN gives the lowest value. */
static int32_t round_to_even(float x) {
  if (!(x > -65536.0f)) return -65536;
  if (x > 65536.0f) return 65536;
  int32_t whole = (int32_t)x;
  if ((float)whole > x) whole--;
  const float fraction = x - (float)whole;
  return whole + (fraction > 0.5f || (fraction == 0.5f && (whole & 1)));
}

CM_KERNEL void cm_quantize(const cm_quantize_layer *layer, const float *input, void *output) {
  const float inverse = 1.0f / layer->scale;
  for (int32_t i = 0; i < layer->count; i++) {
    const int32_t value = round_to_even(input[i] * inverse) + layer->zero_point;
    if (layer->bytes == 1) {
      ((int8_t *)output)[i] = (int8_t)cm_clamp(value, INT8_MIN, INT8_MAX);
    } else {
      ((int16_t *)output)[i] = (int16_t)cm_clamp(value, INT16_MIN, INT16_MAX);
    }
  }
}

CM_KERNEL void cm_dequantize(const cm_quantize_layer *layer, const void *input, float *output) {
  for (int32_t i = 0; i < layer->count; i++) {
    const int32_t x = layer->bytes == 1 ? ((const int8_t *)input)[i] : ((const int16_t *)input)[i];
    output[i] = (float)(x - layer->zero_point) * layer->scale;
  }
}
