/* Depthwise convolution whose input, weights or output are int16. */
#include "../include/cm_staging.h"

typedef cm_wide_depthwise_layer depthwise_layer;

#define widths_of(layer) ((layer)->widths)
#define filter_of(layer) ((layer)->filter ? (layer)->filter : (layer)->int8_filter)

#include "../include/cm_depthwise_tiles.h"

CM_KERNEL void cm_depthwise_conv2d_wide(const cm_wide_depthwise_layer *layer, const void *input,
                                        void *output, void *scratch, int32_t first_row,
                                        int32_t rows) {
  convolve(layer, input, output, scratch, first_row, rows);
}
