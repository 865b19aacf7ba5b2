/* Linear functions, sums, products and extremes, where an operand or the result is int16. */
#include "../include/cm_wide_lanes.h"

#if !CM_HELIUM

#if CM_DSP
#include "../dsp/cm_dsp.h"

/* Two sums, with their offsets, as a pair of int16. `limits` are pairs too. */
CM_INLINE void store_pair(int16_t *output, int32_t first, int32_t second, int32_t shift,
                          uint32_t lows, uint32_t highs) {
  const uint32_t pair = cm_saturated_pair(first >> shift, second >> shift);
  const uint32_t clamped = cm_min_halves(cm_max_halves(pair, lows), highs);
  __builtin_memcpy(output, &clamped, 4);
}
#endif

CM_INLINE void affine(const void *parameters, const void *a, int32_t a_bytes, void *output,
                      int32_t output_bytes, int32_t count) {
  const cm_affine_parameters line = *(const cm_affine_parameters *)parameters;
  int32_t i = 0;
#if CM_DSP
  const uint32_t lows = cm_pair_of(line.output.min), highs = cm_pair_of(line.output.max);
  for (; a_bytes + output_bytes == 4 && i + 1 < count; i += 2) {
    const uint32_t x = cm_word((const int16_t *)a + i);
    store_pair((int16_t *)output + i, cm_weigh_low(x, line.factor, line.output.offset),
               cm_weigh_high(x, line.factor, line.output.offset), line.output.shift, lows, highs);
  }
#endif
  for (; i < count; i++) {
    const int32_t x = cm_weigh(cm_raise(cm_load_at(a, i, a_bytes, 1), a_bytes), line.factor);
    cm_store_at(output, i, output_bytes, cm_narrow(x, &line.output), 1);
  }
}
CM_UNARY_SPANS(affine)

CM_INLINE void add(const void *parameters, const void *a, int32_t a_bytes, const void *b,
                   int32_t b_bytes, void *output, int32_t output_bytes, int32_t count) {
  const cm_wide_add_parameters sum = *(const cm_wide_add_parameters *)parameters;
  int32_t i = 0;
#if CM_DSP
  const uint32_t lows = cm_pair_of(sum.output.min), highs = cm_pair_of(sum.output.max);
  for (; a_bytes + b_bytes + output_bytes == 6 && i + 1 < count; i += 2) {
    const uint32_t x = cm_word((const int16_t *)a + i), y = cm_word((const int16_t *)b + i);
    store_pair((int16_t *)output + i,
               cm_weigh_low(y, sum.b_factor, cm_weigh_low(x, sum.a_factor, sum.output.offset)),
               cm_weigh_high(y, sum.b_factor, cm_weigh_high(x, sum.a_factor, sum.output.offset)),
               sum.output.shift, lows, highs);
  }
#endif
  for (; i < count; i++) {
    const int32_t x = cm_weigh(cm_raise(cm_load_at(a, i, a_bytes, 1), a_bytes), sum.a_factor);
    const int32_t y = cm_weigh(cm_raise(cm_load_at(b, i, b_bytes, 1), b_bytes), sum.b_factor);
    cm_store_at(output, i, output_bytes, cm_narrow(x + y, &sum.output), 1);
  }
}
CM_BINARY_SPANS(add)

CM_INLINE int32_t centred_at(const void *elements, int32_t i, int32_t bytes, int32_t zero_point) {
  return cm_load_at(elements, i, bytes, 1) - (bytes == 1 ? zero_point : 0);
}

CM_INLINE void mul(const void *parameters, const void *a, int32_t a_bytes, const void *b,
                   int32_t b_bytes, void *output, int32_t output_bytes, int32_t count) {
  const cm_mul_parameters factors = *(const cm_mul_parameters *)parameters;
  for (int32_t i = 0; i < count; i++) {
    const int32_t product = centred_at(a, i, a_bytes, factors.a_zero_point) *
                            centred_at(b, i, b_bytes, factors.b_zero_point);
    cm_store_at(output, i, output_bytes, cm_to_output(product, &factors.output), 1);
  }
}
CM_BINARY_SPANS(mul)

CM_INLINE void extreme(const int16_t *a, const int16_t *b, int16_t *output, int32_t count,
                       int is_max) {
  int32_t i = 0;
#if CM_DSP
  for (; i + 1 < count; i += 2) {
    const uint32_t x = cm_word(a + i), y = cm_word(b + i);
    const uint32_t pair = is_max ? cm_max_halves(x, y) : cm_min_halves(x, y);
    __builtin_memcpy(output + i, &pair, 4);
  }
#endif
  for (; i < count; i++) output[i] = (int16_t)(is_max ? cm_max(a[i], b[i]) : cm_min(a[i], b[i]));
}

CM_KERNEL void cm_wide_span_min_s16_s16_s16(const void *parameters, const void *a, const void *b,
                                            void *output, int32_t count) {
  (void)parameters;
  extreme(a, b, output, count, 0);
}

CM_KERNEL void cm_wide_span_max_s16_s16_s16(const void *parameters, const void *a, const void *b,
                                            void *output, int32_t count) {
  (void)parameters;
  extreme(a, b, output, count, 1);
}

#endif
