/* A linear layer on one row, which Helium runs whole in one micro-kernel. */
#include "../include/cm_kernels.h"

CM_KERNEL void cm_linear_units(const cm_linear_units_layer *layer, const int8_t *input,
                               int8_t *output) {
  layer->run(layer, input, output);
}
