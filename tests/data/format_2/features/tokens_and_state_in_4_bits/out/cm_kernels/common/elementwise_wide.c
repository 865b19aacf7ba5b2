/* Walks element-wise operands of either width in the longest spans that their strides allow. */
#include "../include/cm_kernels.h"

CM_KERNEL void cm_elementwise_wide(const cm_wide_elementwise_layer *layer, const void *a,
                                   const void *b, void *output, int32_t rows) {
  const cm_walk *walk = &layer->walk;
  int32_t spans = walk->width, count = walk->channels;
  if (!layer->per_pixel && walk->a_stride == count * layer->a_bytes &&
      walk->output_stride == count * layer->output_bytes &&
      (!b || walk->b_stride == count * layer->b_bytes)) {
    spans = 1;
    count *= walk->width;
    if (!b || walk->b_row_stride == count * layer->b_bytes) count *= rows, rows = 1;
  }
  for (int32_t row = 0; row < rows; row++) {
    for (int32_t span = 0; span < spans; span++) {
      const int32_t pixel = row * walk->width + span;
      layer->span(layer->parameters, (const int8_t *)a + pixel * walk->a_stride,
                  b ? (const int8_t *)b + row * walk->b_row_stride + span * walk->b_stride : NULL,
                  (int8_t *)output + pixel * walk->output_stride, count);
    }
  }
}
