/* Average and max pooling. */
#include "../include/cm_window.h"

#define SUMS_AT_ONCE 32

/* One window along one axis: its elements inside the input, and its size with padding counted. */
typedef struct {
  int32_t position, count, padded_count;
} extent;

static extent window_extent(const cm_axis *axis, int32_t output, int32_t counted_after) {
  if (axis->kernel == 0) {
    const int32_t start = output * axis->input / axis->output;
    const int32_t end = ((output + 1) * axis->input + axis->output - 1) / axis->output;
    return (extent){start, end - start, end - start};
  }
  const cm_taps taps = cm_taps_inside(axis, output);
  const int32_t count = taps.end - taps.first, start = output * axis->stride - axis->padding;
  const int32_t padded = cm_min(axis->kernel, axis->input + counted_after - start);
  return (extent){taps.position, count, counted_after < 0 ? count : padded};
}

static void average(const cm_pool_layer *layer, const int8_t *input, cm_region region,
                    int32_t padded_count, int8_t *output) {
  const int32_t channels = region.channels, zero_point = layer->window.input_zero_point;
  const int32_t divisor = layer->divisor ? layer->divisor : padded_count;
  const int32_t padding = (divisor - region.rows * region.columns) * zero_point;
  int32_t sums[SUMS_AT_ONCE];
  for (int32_t done = 0; done < channels; done += SUMS_AT_ONCE) {
    region.channels = cm_min(SUMS_AT_ONCE, channels - done);
    cm_region_sum(input + done, &region, sums);
    for (int32_t i = 0, count = region.channels; i < count; i++) {
      const int32_t sum = sums[i] + padding;
      const int32_t mean = (sum + (sum > 0 ? divisor / 2 : -(divisor / 2))) / divisor;
      output[done + i] = (int8_t)cm_clamp(mean, INT8_MIN, INT8_MAX);
    }
  }
}

CM_INLINE void pool(const cm_pool_layer *layer, const int8_t *input, int8_t *output,
                    int32_t first_row, int32_t rows, int averaging) {
  const cm_window *window = &layer->window;
  const int32_t row_stride = window->x.input * window->input_stride;
  cm_region region = {0, 0, window->y.dilation * row_stride,
                      window->x.dilation * window->input_stride, window->input_channels};
  cm_row row = cm_first_row(&window->y, first_row);
  if (window->y.kernel == 0) row.image_row = -window_extent(&window->y, row.y, 0).position;
  for (; rows > 0; rows--, cm_next_row(&window->y, &row)) {
    const extent y = window_extent(&window->y, row.y, layer->counted_bottom);
    region.rows = y.count;
    for (int32_t pixel = 0; pixel < window->x.output; pixel++) {
      const extent x = window_extent(&window->x, pixel, layer->counted_right);
      region.columns = x.count;
      const int8_t *corner =
          input + ((row.image_row + y.position) * row_stride + x.position * window->input_stride);
      if (averaging) {
        average(layer, corner, region, y.padded_count * x.padded_count, output);
      } else {
        cm_region_max(corner, &region, output);
      }
      output += window->output_stride;
    }
  }
}

CM_KERNEL void cm_max_pool2d(const cm_pool_layer *layer, const int8_t *input, int8_t *output,
                             int32_t first_row, int32_t rows) {
  pool(layer, input, output, first_row, rows, 0);
}

CM_KERNEL void cm_avg_pool2d(const cm_pool_layer *layer, const int8_t *input, int8_t *output,
                             int32_t first_row, int32_t rows) {
  pool(layer, input, output, first_row, rows, 1);
}
