/* Multiplies two activations, and rescales as the fused micro-kernels do: see families/fused.py. */
#include "../include/cm_halves.h"

#if CM_DSP || !CM_ON_DEVICE

CM_INLINE int8_t rescaled(int32_t doubled, const cm_fused_mul_parameters *mul) {
  const int32_t rounded =
      cm_round_twice((uint32_t)doubled, mul->multiplier, (uint32_t)mul->rounding);
  return (int8_t)cm_saturated_half(rounded >> mul->shift);
}

/* Of two channels, whose results go two bytes apart. */
CM_INLINE void multiply_pair(uint32_t a, uint32_t b, const cm_fused_mul_parameters *mul,
                             int8_t *output) {
  a = cm_halves_add(a, a);
  output[0] = rescaled((int16_t)a * (int16_t)b, mul);
  output[2] = rescaled(((int32_t)a >> 16) * ((int32_t)b >> 16), mul);
}

CM_KERNEL void cm_span_mul_fused(const void *parameters, const int8_t *a, const int8_t *b,
                                 int8_t *output, int32_t count) {
  const cm_fused_mul_parameters mul = *(const cm_fused_mul_parameters *)parameters;
  const uint32_t a_offsets = (uint32_t)mul.a_offsets, b_offsets = (uint32_t)mul.b_offsets;
  const int8_t *const end = a + count;
  for (const int8_t *const fours_end = a + (count & ~3); a != fours_end;
       a += 4, b += 4, output += 4) {
    const uint32_t four_a = cm_four_bytes(a), four_b = cm_four_bytes(b);
    multiply_pair(cm_halves_add_even(a_offsets, four_a), cm_halves_add_even(b_offsets, four_b),
                  &mul, output);
    multiply_pair(cm_halves_add_odd(a_offsets, four_a), cm_halves_add_odd(b_offsets, four_b), &mul,
                  output + 1);
  }
  while (a != end) {
    const int16_t x = (int16_t)(2 * (*a++ + a_offsets)), y = (int16_t)(*b++ + b_offsets);
    *output++ = rescaled(x * y, &mul);
  }
}

#endif
