/* Convolution and linear layers in int8, with a residual added on the way out. */
#define CM_STAGES_ONLY_INT8
#include "../include/cm_staging.h"

typedef cm_conv2d_layer conv2d_layer;

#define widths_of(layer) CM_ALL_INT8
#define gemm_of(layer) (layer)->gemm

static void rescale_and_add(const cm_conv2d_layer *layer, const cm_tile *tile,
                            const int8_t *residual, int8_t *result) {
  cm_tile staged = *tile;
  staged.output = result;
  staged.output_stride = tile->channels;
  layer->rescale.run(&layer->rescale, &staged);

  cm_span_fn *const add = layer->add_span;
  if (tile->output_stride == tile->channels && layer->residual_stride == tile->channels) {
    add(layer->add, result, residual, tile->output, tile->pixels * tile->channels);
    return;
  }
  for (int32_t pixel = 0; pixel < tile->pixels; pixel++) {
    add(layer->add, result + pixel * tile->channels, residual + pixel * layer->residual_stride,
        tile->output + pixel * tile->output_stride, tile->channels);
  }
}

CM_INLINE void finish_tile(const cm_conv2d_layer *layer, const cm_tile *tile,
                           const int8_t *residual, int32_t pixel, int32_t channel,
                           int8_t *scratch) {
  if (layer->add) {
    rescale_and_add(layer, tile, residual + pixel * layer->residual_stride + channel,
                    scratch + layer->result_offset);
  } else {
    layer->rescale.run(&layer->rescale, tile);
  }
}

#include "../include/cm_conv2d_tiles.h"

CM_KERNEL void cm_conv2d(const cm_conv2d_layer *layer, const int8_t *input, const int8_t *residual,
                         int8_t *output, void *scratch, int32_t first_row, int32_t rows) {
  convolve(layer, input, residual, output, scratch, first_row, rows);
}
