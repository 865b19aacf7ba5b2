/* Element-wise operators, as TensorFlow Lite Micro rounds them. */
#include "../include/cm_tflite.h"

CM_INLINE cm_lanes addend(cm_lanes x, const cm_addend *by, int32_t raised_bits) {
  const cm_lanes raised = (x - by->zero_point) * (1 << raised_bits);
  return cm_lanes_scale(raised, cm_splat(by->multiplier), cm_splat(by->shift)) * by->sign;
}

CM_INLINE void add(const void *parameters, const void *a, const void *b, void *output,
                   int32_t count, int32_t bytes, int32_t raised_bits, int squares) {
  const cm_tflite_add_parameters p = *(const cm_tflite_add_parameters *)parameters;
  CM_FOR_LANES(i, active, count) {
    const cm_lanes sum = addend(cm_load_at(a, i, bytes, active), &p.a, raised_bits) +
                         addend(cm_load_at(b, i, bytes, active), &p.b, raised_bits);
    cm_store_at(output, i, bytes, cm_lanes_to_output(squares ? sum * sum : sum, &p.output), active);
  }
}

CM_KERNEL void cm_span_tflite_add(const void *parameters, const int8_t *a, const int8_t *b,
                                  int8_t *output, int32_t count) {
  add(parameters, a, b, output, count, 1, CM_ADD_LEFT_SHIFT, 0);
}

CM_KERNEL void cm_span_tflite_square(const void *parameters, const int8_t *a, const int8_t *b,
                                     int8_t *output, int32_t count) {
  add(parameters, a, b, output, count, 1, 7, 1);
}

CM_KERNEL void cm_wide_span_tflite_add_s16_s16_s16(const void *parameters, const void *a,
                                                   const void *b, void *output, int32_t count) {
  add(parameters, a, b, output, count, 2, 15, 0);
}

CM_KERNEL void cm_wide_span_tflite_square_s16_s16_s16(const void *parameters, const void *a,
                                                      const void *b, void *output, int32_t count) {
  add(parameters, a, b, output, count, 2, 0, 1);
}

CM_KERNEL void cm_span_tflite_div(const void *parameters, const int8_t *a, const int8_t *b,
                                  int8_t *output, int32_t count) {
  const cm_tflite_div_parameters p = *(const cm_tflite_div_parameters *)parameters;
  for (int32_t i = 0; i < count; i++) {
    const int32_t above = a[i] - p.a_zero_point, below = b[i] - p.b_zero_point;
    const int32_t dividend = below < 0 ? -above : above;
    const uint32_t divisor = (uint32_t)cm_max(below < 0 ? -below : below, 1);
    const int32_t octaves = 31 - __builtin_clz(divisor);
    const int32_t headroom = __builtin_clz((uint32_t)(dividend ^ dividend >> 31) << 1 | 1);
    const int32_t inverse = p.reciprocals[(divisor << (7 - octaves)) - 128];
    const int32_t quotient = cm_multiply((int32_t)((uint32_t)dividend << headroom), inverse);
    cm_scaling to = p.output;
    const int32_t shift = to.shift - octaves - headroom;
    to.shift = cm_max(shift, -31);
    output[i] = (int8_t)cm_to_output(shift < -31 ? 0 : quotient, &to);
  }
}

CM_INLINE cm_lanes sloped(cm_lanes stored, cm_lanes factor, const cm_tflite_slopes *p) {
  const cm_scaling *to = &p->output;
  const cm_lanes x = stored - p->input_zero_point;
  const cm_lanes y =
      cm_lanes_scale(cm_if_negative(x, x * factor, x),
                     cm_if_negative(x, cm_splat(p->multiplier), cm_splat(to->multiplier)),
                     cm_if_negative(x, cm_splat(p->shift), cm_splat(to->shift)));
  const cm_lanes signed_y = cm_if_negative(x, y * p->sign, y);
  return cm_lanes_clamp(signed_y, to->min - to->zero_point, to->max - to->zero_point) +
         to->zero_point;
}

CM_INLINE void tflite_leaky(const void *parameters, const void *a, int32_t a_bytes, void *output,
                            int32_t output_bytes, int32_t count) {
  const cm_tflite_slopes p = *(const cm_tflite_slopes *)parameters;
  CM_FOR_LANES(i, active, count) {
    const cm_lanes y = sloped(cm_load_at(a, i, a_bytes, active), cm_splat(p.factor), &p);
    cm_store_at(output, i, output_bytes, y, active);
  }
}
CM_UNARY_SPAN(tflite_leaky, 16, 8)
CM_UNARY_SPAN(tflite_leaky, 16, 16)

CM_INLINE void tflite_prelu(const void *parameters, const void *a, int32_t a_bytes, const void *b,
                            int32_t b_bytes, void *output, int32_t output_bytes, int32_t count) {
  const cm_tflite_slopes p = *(const cm_tflite_slopes *)parameters;
  CM_FOR_LANES(i, active, count) {
    const cm_lanes factor = cm_load_at(b, i, b_bytes, active) + p.factor;
    const cm_lanes y = sloped(cm_load_at(a, i, a_bytes, active), factor, &p);
    cm_store_at(output, i, output_bytes, y, active);
  }
}
CM_BINARY_SPAN(tflite_prelu, 16, 8, 16)

CM_KERNEL void cm_span_tflite_prelu(const void *parameters, const int8_t *a, const int8_t *b,
                                    int8_t *output, int32_t count) {
  tflite_prelu(parameters, a, 1, b, 1, output, 1, count);
}

CM_INLINE void squash(const void *parameters, const int16_t *input, int16_t *output, int32_t count,
                      int is_tanh) {
  const cm_tflite_sigmoid_parameters p = *(const cm_tflite_sigmoid_parameters *)parameters;
  const int32_t half = (int32_t)((1u << p.shift) >> 1);
  CM_FOR_LANES(i, active, count) {
    const cm_lanes x = (cm_load16(input + i, active) * p.multiplier + half) >> p.shift;
    const cm_lanes y = is_tanh ? cm_tflite_tanh(p.knots, x) : cm_tflite_sigmoid(p.knots, x);
    cm_store16(output + i, y, active);
  }
}

CM_KERNEL void cm_wide_span_tflite_sigmoid_s16_s16(const void *parameters, const void *a,
                                                   const void *b, void *output, int32_t count) {
  (void)b;
  squash(parameters, a, output, count, 0);
}

CM_KERNEL void cm_wide_span_tflite_tanh_s16_s16(const void *parameters, const void *a,
                                                const void *b, void *output, int32_t count) {
  (void)b;
  squash(parameters, a, output, count, 1);
}

CM_KERNEL void cm_tflite_int32(const cm_tflite_int32_layer *layer, const void *input,
                               void *output) {
  const cm_tflite_int32_layer p = *layer;
  CM_FOR_LANES(i, active, p.count) {
    const cm_lanes x = p.input_bytes == 4
                           ? cm_load32((const int32_t *)input + i, active)
                           : cm_load_at(input, i, p.input_bytes, active) - p.input_zero_point;
    const cm_lanes scaled = cm_lanes_scale(x, cm_splat(p.multiplier), cm_splat(p.shift));
    const cm_lanes y = cm_lanes_clamp(scaled, p.min, p.max) + p.output_zero_point;
    if (p.output_bytes == 4) {
      cm_store32((int32_t *)output + i, y, active);
    } else {
      cm_store_at(output, i, p.output_bytes, y, active);
    }
  }
}
