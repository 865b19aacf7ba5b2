/* Layer normalisation. */
#include "../include/cm_kernels.h"
#include "../include/cm_lanes.h"

#if CM_DSP
#include "../dsp/cm_dsp_rows.h"
#endif

static int32_t square_root(uint32_t x) {
  uint32_t root = 0;
  for (uint32_t bit = 1u << 14; bit; bit >>= 1) {
    if ((root + bit) * (root + bit) <= x) root += bit;
  }
  return (int32_t)root;
}

CM_KERNEL void cm_layer_norm(const cm_layer_norm_layer *layer, const int8_t *input,
                             int8_t *output) {
  const cm_layer_norm_layer norm = *layer;
  const int32_t length = norm.length;
  for (int32_t row = 0; row < norm.rows; row++, input += length, output += length) {
    int32_t sum = 0, squares = 0;
#if CM_DSP
    sum = cm_row_moments(input, length, &squares);
#else
    CM_FOR_LANES(i, active, length) {
      const cm_lanes x = cm_load(input + i, active);
      sum += cm_total(x);
      squares += cm_total(x * x);
    }
#endif
    /* Bring the variance into [2^28, 2^30) by powers of four, for a root of 15 bits. */
    int64_t variance = ((int64_t)length * squares - (int64_t)sum * sum) * 256 + norm.epsilon;
    int32_t shift = 6;
    for (; variance >= 1 << 30; variance >>= 2) shift--;
    for (; variance < 1 << 28; variance *= 4) shift++;
    const int32_t inverse = ((1 << 30) - 1) / square_root((uint32_t)variance) << 15;

#if CM_DSP
    if (shift < 0) {
      cm_row_normalised(&norm, input, sum, inverse, shift, 1, output);
    } else {
      cm_row_normalised(&norm, input, sum, inverse, shift, 0, output);
    }
    for (int32_t i = 0; norm.output_max - norm.output_min < 255 && i < length; i++) {
      output[i] = (int8_t)cm_clamp(output[i], norm.output_min, norm.output_max);
    }
#else
    CM_FOR_LANES(i, active, length) {
      const cm_lanes centred = cm_load(input + i, active) * length - sum;
      const cm_lanes normalised = cm_lanes_scale(centred, cm_splat(inverse), cm_splat(shift));
      const cm_lanes y = cm_lanes_multiply(normalised, cm_load32(norm.gain + i, active)) +
                         cm_load32(norm.offset + i, active);
      const cm_lanes rounded = cm_round_right(y, norm.shift) + norm.output_zero_point;
      cm_store(output + i, cm_lanes_clamp(rounded, norm.output_min, norm.output_max), active);
    }
#endif
  }
}
