/* A linear layer on one row, where setting up a convolution would cost as much as the products. */
#include "cm_arithmetic.h"
#include "cm_kernels.h"

CM_INLINE void multiply_row(const cm_conv2d_layer *layer, const int8_t *input, int8_t *output,
                            void *scratch, void *work, int32_t weights_a_byte) {
  const int32_t outputs = layer->group_outputs, step = layer->tile_channels;
  if (layer->depth != layer->group_inputs) { /* the micro-kernel reads to the padded depth */
    int8_t *const patch = (int8_t *)scratch + layer->patches_offset;
    const cm_block row = {1, 1, layer->group_inputs, 0, 0, 0, 0};
    cm_copy_block(patch, input, &row);
    input = patch;
  }
  cm_gemm gemm = {input, 0, layer->weights, layer->depth, scratch, step, 1, step, work};
  cm_tile tile = {scratch, step, output, 0, 1, step, 0};
  for (int32_t done = 0; done < outputs; done += step) {
    tile.channels = gemm.channels = cm_min(step, outputs - done);
    tile.first_channel = done;
    tile.output = output + done;
    layer->gemm(&gemm);
    layer->rescale.run(&layer->rescale, &tile);
    gemm.weights += gemm.channels * layer->depth / weights_a_byte;
  }
}
