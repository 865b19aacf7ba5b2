/* Bilinear resizing. */
#include "../include/cm_arithmetic.h"
#include "../include/cm_kernels.h"
#include "../include/cm_lanes.h"

CM_INLINE void resize(const cm_resize_layer *layer, const int8_t *input, int8_t *output,
                      int ties_away) {
  const int32_t channels = layer->channels, row_stride = layer->input_width * channels;
  const int32_t one = 1 << CM_RESIZE_BITS;
  for (int32_t batch = 0; batch < layer->batches; batch++) {
    for (int32_t y = 0; y < layer->output_height; y++) {
      const int32_t *row = layer->row_taps + 3 * y;
      const int8_t *above = input + row[0] * row_stride, *below = input + row[1] * row_stride;
      for (int32_t x = 0; x < layer->output_width; x++, output += channels) {
        const int32_t *column = layer->column_taps + 3 * x;
        const int32_t left = column[0] * channels, right = column[1] * channels;
        const int32_t up = one - row[2], down = row[2], back = one - column[2], on = column[2];
        CM_FOR_LANES(i, active, channels) {
          const cm_lanes sum = cm_load(above + left + i, active) * (up * back) +
                               cm_load(above + right + i, active) * (up * on) +
                               cm_load(below + left + i, active) * (down * back) +
                               cm_load(below + right + i, active) * (down * on);
          cm_store(output + i,
                   cm_round_right(ties_away ? sum + (sum >> 31) : sum, 2 * CM_RESIZE_BITS), active);
        }
      }
    }
    input += layer->input_height * row_stride;
  }
}

CM_KERNEL void cm_resize_bilinear(const cm_resize_layer *layer, const int8_t *input,
                                  int8_t *output) {
  resize(layer, input, output, 0);
}

CM_KERNEL void cm_resize_bilinear_ties_away(const cm_resize_layer *layer, const int8_t *input,
                                            int8_t *output) {
  resize(layer, input, output, 1);
}
