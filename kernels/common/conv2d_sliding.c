/* Convolution of int16 by windows three wide at stride 1: stage the columns under a tile of one
 * row's windows, slide along them, rescale. Kernel rows that lie in the padding are skipped. */
#include "../include/cm_window.h"

#define COLUMN_BYTES (2 * CM_SLIDING_PLANE)

CM_KERNEL void cm_conv2d_sliding(const cm_sliding_layer *layer, const void *input, void *output,
                                 void *scratch, int32_t first_row, int32_t rows) {
  const cm_window *window = &layer->window;
  const cm_axis *x = &window->x;
  const int32_t row_stride = x->input * window->input_stride,
                row_depth = 3 * window->input_channels;
  const int32_t planes = window->input_channels / CM_SLIDING_PLANE;
  const int32_t pitch = (layer->tile_pixels + 2) * COLUMN_BYTES;
  int8_t *const staged = (int8_t *)scratch + layer->staged_offset;
  int8_t *output_row = output;
  cm_sliding sliding = {
      staged, pitch, NULL, 0, window->y.kernel * row_depth, scratch, layer->tile_channels, 0, 0};
  cm_tile tile = {scratch, layer->tile_channels, NULL, window->output_stride, 0, 0, 0};
  cm_block copy = {planes, 0,           COLUMN_BYTES, COLUMN_BYTES, window->input_stride,
                   pitch,  COLUMN_BYTES};

  for (cm_row row = cm_first_row(&window->y, first_row); rows > 0; rows--) {
    const cm_taps taps = cm_taps_inside(&window->y, row.y);
    const int32_t rows_inside = taps.end - taps.first;
    sliding.depth = rows_inside * row_depth;
    for (int32_t pixel = 0; pixel < x->output; pixel += layer->tile_pixels) {
      tile.pixels = sliding.pixels = cm_min(layer->tile_pixels, x->output - pixel);
      const int32_t start = pixel - x->padding, left = cm_max(0, -start);
      copy.rows = cm_min(tile.pixels + 2, x->input - start) - left;
      const int meets_input = rows_inside > 0 && copy.rows > 0;
      if (meets_input) {
        if (copy.rows < tile.pixels + 2) cm_fill(staged, 0, rows_inside * planes * pitch);
        for (int32_t y = 0; y < rows_inside; y++) {
          const int32_t input_row = row.image_row + taps.position + y * window->y.dilation;
          const int32_t from = input_row * row_stride + (start + left) * window->input_stride;
          cm_copy_block(staged + y * planes * pitch + left * COLUMN_BYTES,
                        (const int8_t *)input + from, &copy);
        }
      } else {
        cm_fill(scratch, 0, 4 * tile.pixels * layer->tile_channels);
      }

      for (int32_t done = 0; done < window->output_channels; done += layer->tile_channels) {
        tile.channels = sliding.channels =
            cm_min(layer->tile_channels, window->output_channels - done);
        if (meets_input) {
          sliding.weights = layer->weights + done * sliding.full_depth + 2 * taps.first * row_depth;
          layer->slide(&sliding);
        }
        tile.first_channel = done;
        tile.output = output_row + pixel * window->output_stride + done * layer->output_bytes;
        layer->rescale.run(&layer->rescale, &tile);
      }
    }
    output_row += x->output * window->output_stride;
    cm_next_row(&window->y, &row);
  }
}
