/* Average and max pooling, a run of like windows at a time. */
#include "../include/cm_pooling.h"

typedef void regions_fn(const int8_t *input, const cm_regions *regions, int8_t *output);

CM_INLINE void pool_runs(regions_fn *reduce, int divides, const cm_pool_layer *layer,
                         const int8_t *input, int8_t *output, int32_t first_row, int32_t rows) {
  const cm_window *window = &layer->window;
  const cm_axis *axis = &window->x;
  const int32_t row_stride = axis->input * window->input_stride;
  const int32_t last_whole_start = axis->input - 1 - (axis->kernel - 1) * axis->dilation;
  cm_regions run = {0};
  run.row_stride = window->y.dilation * row_stride;
  run.column_stride = axis->dilation * window->input_stride;
  run.channels = window->input_channels;
  run.input_step = axis->stride * window->input_stride;
  run.output_step = window->output_stride;
  cm_row row = cm_first_row(&window->y, first_row);
  if (window->y.kernel == 0) row.image_row = -cm_window_extent(&window->y, row.y, 0).position;
  for (; rows > 0; rows--, cm_next_row(&window->y, &row)) {
    const cm_extent y = cm_window_extent(&window->y, row.y, layer->counted_bottom);
    run.rows = y.count;
    for (int32_t pixel = 0; pixel < axis->output; pixel += run.count) {
      const cm_extent x = cm_window_extent(axis, pixel, layer->counted_right);
      run.columns = x.count;
      run.count = 1;
      if (x.count == axis->kernel) {
        run.count =
            cm_min((last_whole_start - x.position) / axis->stride + 1, axis->output - pixel);
      }
      if (divides) {
        const int32_t divisor = layer->divisor ? layer->divisor : y.padded_count * x.padded_count;
        run.padding = (divisor - run.rows * run.columns) * window->input_zero_point;
        /* A little too large, so that ties go away from zero. */
        run.reciprocal = divisor > 1 ? (int32_t)((1u << 31) / (uint32_t)divisor) + 1 : INT32_MAX;
      }
      reduce(
          input + ((row.image_row + y.position) * row_stride + x.position * window->input_stride),
          &run, output);
      output += run.count * window->output_stride;
    }
  }
}

CM_KERNEL void cm_max_pool2d_runs(const cm_pool_layer *layer, const int8_t *input, int8_t *output,
                                  int32_t first_row, int32_t rows) {
  pool_runs(cm_regions_max, 0, layer, input, output, first_row, rows);
}

CM_KERNEL void cm_avg_pool2d_runs(const cm_pool_layer *layer, const int8_t *input, int8_t *output,
                                  int32_t first_row, int32_t rows) {
  pool_runs(cm_regions_mean, 1, layer, input, output, first_row, rows);
}
