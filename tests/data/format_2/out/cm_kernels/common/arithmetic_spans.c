/* Element-wise spans that work in 32 bits. */
#include "../include/cm_lanes.h"

CM_INLINE cm_lanes scale_addend(cm_lanes x, const cm_addend *addend) {
  return cm_lanes_scale((x - addend->zero_point) * (addend->sign * (1 << CM_ADD_LEFT_SHIFT)),
                        cm_splat(addend->multiplier), cm_splat(addend->shift));
}

CM_KERNEL void cm_span_add_long(const void *parameters, const int8_t *a, const int8_t *b,
                                int8_t *output, int32_t count) {
  const cm_add_parameters add = *(const cm_add_parameters *)parameters;
  CM_FOR_LANES(i, active, count) {
    const cm_lanes sum =
        scale_addend(cm_load(a + i, active), &add.a) + scale_addend(cm_load(b + i, active), &add.b);
    cm_store(output + i, cm_lanes_to_output(sum, &add.output), active);
  }
}

CM_KERNEL void cm_span_mul(const void *parameters, const int8_t *a, const int8_t *b, int8_t *output,
                           int32_t count) {
  const cm_mul_parameters mul = *(const cm_mul_parameters *)parameters;
  CM_FOR_LANES(i, active, count) {
    const cm_lanes product =
        (cm_load(a + i, active) - mul.a_zero_point) * (cm_load(b + i, active) - mul.b_zero_point);
    cm_store(output + i, cm_lanes_to_output(product, &mul.output), active);
  }
}

CM_KERNEL void cm_span_prelu(const void *parameters, const int8_t *a, const int8_t *b,
                             int8_t *output, int32_t count) {
  const cm_prelu_parameters prelu = *(const cm_prelu_parameters *)parameters;
  (void)b;
  CM_FOR_LANES(i, active, count) {
    const cm_lanes x = cm_load(a + i, active) - prelu.input_zero_point;
    const cm_lanes slope =
        cm_if_negative(x, cm_load32(prelu.slopes + i, active), cm_splat(prelu.positive_slope));
    const cm_lanes y = cm_round_right(x * slope, prelu.shift) + prelu.output_zero_point;
    cm_store(output + i, cm_lanes_clamp(y, INT8_MIN, INT8_MAX), active);
  }
}
