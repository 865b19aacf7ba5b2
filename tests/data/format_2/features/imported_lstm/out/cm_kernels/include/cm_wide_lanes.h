/* Lanes for kernels whose elements are int8 or int16. `bytes` is an element's size, and costs
 * nothing where it is a constant. ops/affine.py explains raising, weighing and narrowing. */
#ifndef CM_WIDE_LANES_H
#define CM_WIDE_LANES_H

#include "cm_lanes.h"

#if CM_HELIUM

CM_INLINE cm_lanes cm_lanes_min(cm_lanes a, cm_lanes b) { return vminq_s32(a, b); }
CM_INLINE cm_lanes cm_lanes_max(cm_lanes a, cm_lanes b) { return vmaxq_s32(a, b); }
#define cm_lanes_multiply_up cm_lanes_multiply
CM_INLINE int64_t cm_add_to_total(int64_t total, cm_lanes x, cm_active a) {
  return vaddlvaq_p_s32(total, x, a);
}
CM_INLINE cm_lanes cm_weigh(cm_lanes x, cm_lanes factor) {
  return vqdmulhq_s32(x * (1 << 15), factor);
}

#else

#define cm_lanes_min cm_min
#define cm_lanes_max cm_max
#define cm_lanes_multiply_up cm_multiply /* cm_lanes_multiply, by what is not negative */
#define cm_add_to_total(total, x, active) ((total) + (x))
/* x * factor / 2^16, rounded down, for x of 16 bits. */
CM_INLINE cm_lanes cm_weigh(cm_lanes x, cm_lanes factor) {
#if CM_DSP
  __asm__("smulwb %0, %1, %0" : "+r"(x) : "r"(factor));
  return x;
#else
  return x * (factor >> 16) + (x * (factor & 0xFFFF) >> 16);
#endif
}

#endif

CM_INLINE cm_lanes cm_load_at(const void *elements, int32_t i, int32_t bytes, cm_active active) {
  if (bytes == 1) return cm_load((const int8_t *)elements + i, active);
  return cm_load16((const int16_t *)elements + i, active);
}

CM_INLINE void cm_store_at(void *elements, int32_t i, int32_t bytes, cm_lanes x, cm_active active) {
  if (bytes == 1) {
    cm_store((int8_t *)elements + i, x, active);
  } else {
    cm_store16((int16_t *)elements + i, x, active);
  }
}

CM_INLINE cm_lanes cm_raise(cm_lanes x, int32_t bytes) { return x * (bytes == 1 ? 1 << 7 : 1); }

CM_INLINE cm_lanes cm_narrow(cm_lanes x, const cm_narrowing *to) {
  return cm_lanes_clamp((x + to->offset) >> to->shift, to->min, to->max);
}

/* Defines cm_wide_span_NAME_sA_sOUT, or _sA_sB_sOUT, from an inline NAME that takes their bytes. */
#define CM_UNARY_SPAN(name, a_bits, output_bits)                                           \
  CM_KERNEL void cm_wide_span_##name##_s##a_bits##_s##output_bits(                         \
      const void *parameters, const void *a, const void *b, void *output, int32_t count) { \
    (void)b;                                                                               \
    name(parameters, a, a_bits / 8, output, output_bits / 8, count);                       \
  }
#define CM_BINARY_SPAN(name, a_bits, b_bits, output_bits)                                  \
  CM_KERNEL void cm_wide_span_##name##_s##a_bits##_s##b_bits##_s##output_bits(             \
      const void *parameters, const void *a, const void *b, void *output, int32_t count) { \
    name(parameters, a, a_bits / 8, b, b_bits / 8, output, output_bits / 8, count);        \
  }

/* For every mix of widths but int8 alone. */
#define CM_UNARY_SPANS(name) \
  CM_UNARY_SPAN(name, 8, 16) CM_UNARY_SPAN(name, 16, 8) CM_UNARY_SPAN(name, 16, 16)
#define CM_BINARY_SPANS(name)     \
  CM_BINARY_SPAN(name, 8, 8, 16)  \
  CM_BINARY_SPAN(name, 8, 16, 8)  \
  CM_BINARY_SPAN(name, 8, 16, 16) \
  CM_BINARY_SPAN(name, 16, 8, 8)  \
  CM_BINARY_SPAN(name, 16, 8, 16) \
  CM_BINARY_SPAN(name, 16, 16, 8) \
  CM_BINARY_SPAN(name, 16, 16, 16)

/* Likewise cm_NAME_sIN_sOUT, which works along the last axis. */
#define CM_ROW_KERNEL(name, input_bits, output_bits)                                             \
  CM_KERNEL void cm_##name##_s##input_bits##_s##output_bits(const cm_wide_##name##_layer *layer, \
                                                            const int##input_bits##_t *input,    \
                                                            int##output_bits##_t *output) {      \
    name(layer, input, input_bits / 8, output, output_bits / 8);                                 \
  }
#define CM_ROW_KERNELS(name) \
  CM_ROW_KERNEL(name, 8, 16) CM_ROW_KERNEL(name, 16, 8) CM_ROW_KERNEL(name, 16, 16)

#endif
