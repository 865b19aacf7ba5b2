/* Walks element-wise operands in the longest spans that their strides allow. */
#include "../include/cm_kernels.h"

CM_KERNEL void cm_elementwise(const cm_elementwise_layer *layer, const int8_t *a, const int8_t *b,
                              int8_t *output, int32_t rows) {
  const cm_walk *walk = &layer->walk;
  int32_t spans = walk->width, count = walk->channels;
  if (!layer->per_pixel && walk->a_stride == count && walk->output_stride == count &&
      (!b || walk->b_stride == count)) {
    spans = 1;
    count *= walk->width;
    if (!b || walk->b_row_stride == count) count *= rows, rows = 1;
  }
  for (int32_t row = 0; row < rows; row++) {
    for (int32_t span = 0; span < spans; span++) {
      const int32_t pixel = row * walk->width + span;
      layer->span(layer->parameters, a + pixel * walk->a_stride,
                  b ? b + row * walk->b_row_stride + span * walk->b_stride : NULL,
                  output + pixel * walk->output_stride, count);
    }
  }
}
