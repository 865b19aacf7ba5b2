/* The walk over a pooling's windows, for elements of any width. */
#ifndef CM_POOLING_H
#define CM_POOLING_H

#include "cm_window.h"

#define CM_SUMS_AT_ONCE 32

/* One window along one axis: its elements inside the input, and its size with padding counted. */
typedef struct {
  int32_t position, count, padded_count;
} cm_extent;

static cm_extent cm_window_extent(const cm_axis *axis, int32_t output, int32_t counted_after) {
  if (axis->kernel == 0) {
    const int32_t start = output * axis->input / axis->output;
    const int32_t end = ((output + 1) * axis->input + axis->output - 1) / axis->output;
    return (cm_extent){start, end - start, end - start};
  }
  const cm_taps taps = cm_taps_inside(axis, output);
  const int32_t count = taps.end - taps.first, start = output * axis->stride - axis->padding;
  const int32_t padded = cm_min(axis->kernel, axis->input + counted_after - start);
  return (cm_extent){taps.position, count, counted_after < 0 ? count : padded};
}

/* Makes one output pixel from the window whose corner is `input`. */
typedef void cm_pool_fn(const cm_pool_layer *layer, const void *input, cm_region *region,
                        int32_t padded_count, void *output);

CM_INLINE void cm_pool(cm_pool_fn *reduce, const cm_pool_layer *layer, const int8_t *input,
                       int8_t *output, int32_t first_row, int32_t rows) {
  const cm_window *window = &layer->window;
  const int32_t row_stride = window->x.input * window->input_stride;
  cm_region region = {0, 0, window->y.dilation * row_stride,
                      window->x.dilation * window->input_stride, window->input_channels};
  cm_row row = cm_first_row(&window->y, first_row);
  if (window->y.kernel == 0) row.image_row = -cm_window_extent(&window->y, row.y, 0).position;
  for (; rows > 0; rows--, cm_next_row(&window->y, &row)) {
    const cm_extent y = cm_window_extent(&window->y, row.y, layer->counted_bottom);
    region.rows = y.count;
    for (int32_t pixel = 0; pixel < window->x.output; pixel++) {
      const cm_extent x = cm_window_extent(&window->x, pixel, layer->counted_right);
      region.columns = x.count;
      const int8_t *corner =
          input + ((row.image_row + y.position) * row_stride + x.position * window->input_stride);
      reduce(layer, corner, &region, y.padded_count * x.padded_count, output);
      output += window->output_stride;
    }
  }
}

#endif
