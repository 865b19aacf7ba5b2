/* A linear layer on one row, where setting up a convolution would cost as much as the products. */
#include "../include/cm_kernels.h"

CM_KERNEL void cm_linear_fused(const cm_conv2d_fused_layer *layer, const int8_t *input,
                               int8_t *output) {
  const cm_fused gemm = {
      0,      0, layer->group_outputs, layer->depth, NULL,         layer->weights, input,
      output, 1, layer->multiplier,    layer->shift, layer->offset};
  layer->multiply(&gemm);
  if (layer->finishing.clamps) {
    const cm_pixels results = {output, 0, 1, layer->group_outputs};
    cm_clamp_pixels(&results, layer->finishing.min, layer->finishing.max);
  }
}
