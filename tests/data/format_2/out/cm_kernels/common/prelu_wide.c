/* PReLU where the input or the result is int16. */
#include "../include/cm_wide_lanes.h"

CM_INLINE void prelu(const void *parameters, const void *a, int32_t a_bytes, void *output,
                     int32_t output_bytes, int32_t count) {
  const cm_wide_prelu_parameters slopes = *(const cm_wide_prelu_parameters *)parameters;
  const int32_t zero_point = a_bytes == 1 ? slopes.input_zero_point : 0;
  CM_FOR_LANES(i, active, count) {
    const cm_lanes x = cm_raise(cm_load_at(a, i, a_bytes, active) - zero_point, a_bytes);
    const cm_lanes factor = cm_if_negative(x, cm_load32(slopes.negative_factors + i, active),
                                           cm_splat(slopes.positive_factor));
    cm_store_at(output, i, output_bytes, cm_narrow(cm_weigh(x, factor), &slopes.output), active);
  }
}
CM_UNARY_SPANS(prelu)
