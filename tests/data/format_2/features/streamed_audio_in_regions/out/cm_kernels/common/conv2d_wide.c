/* Convolution and linear layers whose input, weights or output are int16. */
#include "../include/cm_staging.h"

typedef cm_wide_conv2d_layer conv2d_layer;

#define widths_of(layer) ((layer)->widths)
#define gemm_of(layer) ((layer)->gemm ? (layer)->gemm : (layer)->int8_gemm)
#define finish_tile(layer, tile, residual, ...) \
  ((void)(residual), (layer)->rescale.run(&(layer)->rescale, tile))

#include "../include/cm_conv2d_tiles.h"

CM_KERNEL void cm_conv2d_wide(const cm_wide_conv2d_layer *layer, const void *input, void *output,
                              void *scratch, int32_t first_row, int32_t rows) {
  convolve(layer, input, NULL, output, scratch, first_row, rows);
}
