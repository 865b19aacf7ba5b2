/* Depthwise convolution in int8. */
#define CM_STAGES_ONLY_INT8
#include "../include/cm_staging.h"

typedef cm_depthwise_layer depthwise_layer;

#define widths_of(layer) CM_ALL_INT8
#define filter_of(layer) (layer)->filter

#include "../include/cm_depthwise_tiles.h"

CM_KERNEL void cm_depthwise_conv2d(const cm_depthwise_layer *layer, const int8_t *input,
                                   int8_t *output, void *scratch, int32_t first_row, int32_t rows) {
  convolve(layer, input, output, scratch, first_row, rows);
}
