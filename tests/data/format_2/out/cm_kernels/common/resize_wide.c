/* Bilinear resizing of int16. */
#include "../include/cm_kernels.h"
#include "../include/cm_lanes.h"

/* Between two pixels of a row, with CM_WIDE_RESIZE_BITS fraction bits. */
CM_INLINE cm_lanes between(const int16_t *left, const int16_t *right, int32_t weight,
                           cm_active active) {
  return cm_load16(left, active) * ((1 << CM_WIDE_RESIZE_BITS) - weight) +
         cm_load16(right, active) * weight;
}

CM_KERNEL void cm_resize_bilinear_s16(const cm_wide_resize_layer *layer, const int16_t *input,
                                      int16_t *output) {
  const int32_t channels = layer->channels, row_stride = layer->input_width * channels;
  for (int32_t batch = 0; batch < layer->batches; batch++) {
    for (int32_t y = 0; y < layer->output_height; y++) {
      const int32_t *row = layer->row_taps + 3 * y;
      const int16_t *above = input + row[0] * row_stride, *below = input + row[1] * row_stride;
      /* Negated, because Q31 holds -1 but not 1. */
      const cm_lanes up = cm_splat(-row[2] * (1 << (31 - CM_WIDE_RESIZE_BITS)));
      for (int32_t x = 0; x < layer->output_width; x++, output += channels) {
        const int32_t *column = layer->column_taps + 3 * x;
        const int32_t left = column[0] * channels, right = column[1] * channels, on = column[2];
        CM_FOR_LANES(i, active, channels) {
          const cm_lanes top = between(above + left + i, above + right + i, on, active);
          const cm_lanes bottom = between(below + left + i, below + right + i, on, active);
          const cm_lanes sum = top + cm_lanes_multiply(top - bottom, up);
          cm_store16(output + i, cm_round_right(sum, CM_WIDE_RESIZE_BITS), active);
        }
      }
    }
    input += layer->input_height * row_stride;
  }
}
