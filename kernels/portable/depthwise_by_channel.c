/* A 3x3 depthwise convolution that stages nothing: a tile of pixels, one channel after another. */
#include "../include/cm_window.h"

/* Only an image's first row can lack the row above it, and only its last the row below. */
#define MOST_RUNS 3

/* Describes `rows` rows of one image from `row` on, in runs that have the same padding. */
static int32_t list_runs(const cm_window *window, cm_row row, int32_t rows, int32_t first_column,
                         int32_t columns, int32_t *sums, cm_channel_run *runs) {
  const cm_axis *x = &window->x, *y = &window->y;
  const int32_t pitch = x->input * window->input_stride;
  const int32_t left = first_column * x->stride - x->padding;
  const int32_t right = left + (columns - 1) * x->stride + 3;
  const int32_t start = cm_max(left, 0), end = cm_min(right, x->input);
  int32_t count = 0;
  for (int32_t middle = row.y * y->stride - y->padding + 1; rows > 0; rows--, middle += y->stride) {
    const int32_t above = middle > 0 ? pitch : 0, below = middle + 1 < y->input ? pitch : 0;
    if (count == 0 || runs[count - 1].above != above || runs[count - 1].below != below) {
      cm_channel_run *const run = &runs[count++];
      run->sums = sums;
      run->start = (row.image_row + middle) * pitch + start * window->input_stride;
      run->above = above;
      run->below = below;
      run->rows = 0;
      run->row_step = y->stride * pitch;
      run->row_bytes = (end - start) * window->input_stride;
      run->column_stride = window->input_stride;
      run->pads_left = start - left;
      run->pads_right = right - end;
      run->zero_point = window->input_zero_point;
    }
    runs[count - 1].rows++;
    sums += columns;
  }
  return count;
}

CM_KERNEL void cm_depthwise_by_channel(const cm_depthwise_by_channel_layer *layer,
                                       const int8_t *input, int8_t *output, void *scratch,
                                       int32_t first_row, int32_t rows) {
  const cm_window *window = &layer->window;
  const int32_t width = window->x.output;
  cm_tile tile = {scratch, 1, output, window->output_stride, 0, 1, 0};
  cm_channel_run runs[MOST_RUNS];
  for (cm_row row = cm_first_row(&window->y, first_row); rows > 0;) {
    const int32_t tall = cm_min(cm_min(layer->tile_rows, rows), window->y.output - row.y);
    for (int32_t column = 0; column < width; column += layer->tile_columns) {
      const int32_t wide = cm_min(layer->tile_columns, width - column);
      const cm_channel_run *end = runs + list_runs(window, row, tall, column, wide, scratch, runs);
      tile.pixels = tall * wide;
      for (int32_t channel = 0; channel < window->output_channels; channel++) {
        const cm_channel_run *run = runs;
        do {
          layer->filter(run, input + channel, layer->weights + 9 * channel);
        } while (++run != end);
        tile.first_channel = channel;
        tile.output = output + column * window->output_stride + channel;
        layer->rescale.run(&layer->rescale, &tile);
      }
    }
    output += tall * width * window->output_stride;
    rows -= tall;
    row.y += tall - 1;
    cm_next_row(&window->y, &row);
  }
}
