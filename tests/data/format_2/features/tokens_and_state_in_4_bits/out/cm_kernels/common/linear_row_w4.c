/* A linear layer on one row, with 4-bit weights. */
#include "../include/cm_linear_row.h"

CM_KERNEL void cm_linear_row_w4(const cm_conv2d_layer *layer, const int8_t *input, int8_t *output,
                                void *scratch) {
  multiply_row(layer, input, output, scratch, (int8_t *)scratch + layer->work_offset, 2);
}
