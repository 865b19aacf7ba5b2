/* A linear layer on one row, with int8 weights. */
#include "../include/cm_linear_row.h"

CM_KERNEL void cm_linear_row(const cm_conv2d_layer *layer, const int8_t *input, int8_t *output,
                             void *scratch) {
  multiply_row(layer, input, output, scratch, scratch, 1);
}
