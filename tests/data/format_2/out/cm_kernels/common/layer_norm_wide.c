/* Layer normalisation where the input or the result is int16. */
#include "../include/cm_kernels.h"
#include "../include/cm_wide_lanes.h"

#define NORMALIZED_BITS 21

/* In Q29, of x from 1/4 to 1 in Q31: three Newton-Raphson steps from 2.2 - 4/3 x. */
static int32_t inverse_root(int32_t x) {
  int32_t estimate = 1181116006 - cm_multiply(x, 715827883);
  for (int step = 0; step < 3; step++) {
    const int32_t error = (1 << 27) - cm_multiply(cm_multiply(x, estimate), estimate);
    estimate += cm_multiply(error * 8, estimate);
  }
  return estimate;
}

CM_INLINE void layer_norm(const cm_wide_layer_norm_layer *layer, const void *input,
                          int32_t input_bytes, void *output, int32_t output_bytes) {
  const cm_wide_layer_norm_layer norm = *layer;
  const int32_t length = norm.length;
  for (int32_t row = 0; row < norm.rows; row++) {
    int32_t sum = 0;
    int64_t squares = 0;
    CM_FOR_LANES(i, active, length) {
      const cm_lanes x = cm_raise(cm_load_at(input, i, input_bytes, active), input_bytes);
      sum += cm_total(x);
      squares = cm_add_to_total(squares, x * x, active);
    }
    /* Bring the variance into [2^28, 2^30) by powers of four. */
    int64_t variance = length * squares - (int64_t)sum * sum + norm.epsilon;
    int32_t shift = NORMALIZED_BITS - 13;
    for (; variance >= 1 << 30; variance >>= 2) shift--;
    for (; variance < 1 << 28; variance *= 4) shift++;
    const int32_t inverse = inverse_root(2 * (int32_t)variance);

    CM_FOR_LANES(i, active, length) {
      const cm_lanes x = cm_raise(cm_load_at(input, i, input_bytes, active), input_bytes);
      const cm_lanes normalised =
          cm_lanes_scale(x * length - sum, cm_splat(inverse), cm_splat(shift));
      const cm_lanes y = cm_lanes_multiply(normalised, cm_load32(norm.gain + i, active)) +
                         cm_load32(norm.offset + i, active);
      const cm_lanes rounded = cm_round_right(y, norm.shift) + norm.output_zero_point;
      const cm_lanes clamped = cm_lanes_clamp(rounded, norm.output_min, norm.output_max);
      cm_store_at(output, i, output_bytes, clamped, active);
    }
    input = (const int8_t *)input + length * input_bytes;
    output = (int8_t *)output + length * output_bytes;
  }
}

CM_ROW_KERNELS(layer_norm)
