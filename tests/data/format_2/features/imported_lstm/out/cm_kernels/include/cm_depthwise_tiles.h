/* Depthwise convolution: stage a tile of one row's windows with their padding, filter, rescale.
 *
 * It is written once for every width. The file that includes it first defines the type
 * `depthwise_layer`, and `widths_of(layer)` and `filter_of(layer)`.
 */
#include "cm_staging.h"
#include "cm_window.h"

/* The part of the staged tile that comes from the input. */
typedef struct {
  int32_t top, bottom, left, right;
} area;

static void list_tap_offsets(const depthwise_layer *layer, int32_t *offsets) {
  const cm_window *window = &layer->window;
  const int32_t column = layer->tile_channels * widths_of(layer).staged;
  int32_t tap = 0;
  for (int32_t y = 0; y < window->y.kernel; y++) {
    for (int32_t x = 0; x < window->x.kernel; x++) {
      offsets[tap++] = y * layer->pitch + x * window->x.dilation * column;
    }
  }
  while (tap < layer->taps) offsets[tap++] = 0;
}

/* Stages `count` output channels from `first` on: each input channel several times over. */
static void stage_repeated(const depthwise_layer *layer, int8_t *to, const int8_t *from,
                           const cm_block *block, int32_t first, int32_t count) {
  const cm_widths widths = widths_of(layer);
  const int32_t times = layer->depth_multiplier, zero_point = layer->window.input_zero_point;
  for (int32_t channel = 0; channel < count; channel++) {
    const int8_t *source = from + (first + channel) / times * widths.input;
    if (CM_HELIUM) { /* which gathers and scatters single elements */
      cm_block one = *block;
      one.bytes = widths.input;
      cm_stage(to + channel * widths.staged, source, &one, &layer->window, widths);
      continue;
    }
    for (int32_t plane = 0; plane < block->planes; plane++) {
      const int8_t *restrict in = source + plane * block->from_plane;
      int8_t *restrict out = to + channel * widths.staged + plane * block->to_plane;
      const int32_t rows = block->rows, in_step = block->from_row, out_step = block->to_row;
      if (widths.staged == 1) {
        for (int32_t row = 0; row < rows; row++) out[row * out_step] = in[row * in_step];
      } else if (widths.input == 1) {
        for (int32_t row = 0; row < rows; row++) {
          *(int16_t *)(out + row * out_step) = (int16_t)(in[row * in_step] - zero_point);
        }
      } else {
        for (int32_t row = 0; row < rows; row++) {
          *(int16_t *)(out + row * out_step) = *(const int16_t *)(in + row * in_step);
        }
      }
    }
  }
}

CM_INLINE void convolve(const depthwise_layer *layer, const int8_t *input, int8_t *output,
                        void *scratch, int32_t first_row, int32_t rows) {
  const cm_window *window = &layer->window;
  const cm_axis *x = &window->x;
  const int32_t block = layer->tile_channels, row_stride = x->input * window->input_stride;
  const cm_widths widths = widths_of(layer);
  const int32_t column = block * widths.staged;
  int8_t *const staged = (int8_t *)scratch + layer->staged_offset;
  int32_t *const tap_offsets = (int32_t *)scratch + layer->taps_offset / 4;
  if (layer->taps_offset) list_tap_offsets(layer, tap_offsets);

  cm_filter filter = {staged, layer->pitch, NULL,       scratch, block, x->stride * column, 0,
                      0,      tap_offsets,  layer->taps};
  cm_tile tile = {scratch, block, NULL, window->output_stride, 0, 0, 0};
  cm_block copy;
  copy.from_plane = window->y.dilation * row_stride;
  copy.from_row = window->input_stride;
  copy.to_plane = layer->pitch;
  copy.to_row = column;
  const int contiguous =
      block * widths.input == window->input_stride && block == window->input_channels;
  area dirty = {-1, 0, 0, 0};

  for (cm_row row = cm_first_row(&window->y, first_row); rows > 0; rows--) {
    const cm_taps taps = cm_taps_inside(&window->y, row.y);
    for (int32_t pixel = 0; pixel < x->output; pixel += layer->tile_pixels) {
      tile.pixels = filter.pixels = cm_min(layer->tile_pixels, x->output - pixel);
      const int32_t start = pixel * x->stride - x->padding;
      const int32_t columns = (tile.pixels - 1) * x->stride + (x->kernel - 1) * x->dilation + 1;
      const area inside = {taps.first, taps.end, cm_max(0, -start),
                           cm_min(columns, x->input - start)};
      const int padded = inside.top > 0 || inside.bottom < window->y.kernel || inside.left > 0 ||
                         inside.right < columns;
      const int covers_dirty = inside.top <= dirty.top && inside.bottom >= dirty.bottom &&
                               inside.left <= dirty.left && inside.right >= dirty.right;
      /* Padding written for an earlier tile is still good unless input has been copied over it. */
      if (padded && !covers_dirty) {
        cm_stage_padding(staged, window->y.kernel * layer->pitch, window, widths);
      }
      if (padded || covers_dirty) {
        dirty = inside;
      } else {
        dirty.top = -1;
      }

      copy.planes = inside.bottom - inside.top;
      const int32_t width = inside.right - inside.left;
      for (int32_t channel = 0; channel < window->output_channels; channel += block) {
        tile.channels = filter.channels = cm_min(block, window->output_channels - channel);
        if (copy.planes > 0 && width > 0) {
          int8_t *to = staged + inside.top * layer->pitch + inside.left * column;
          const int8_t *from = input + ((row.image_row + taps.position) * row_stride +
                                        (start + inside.left) * window->input_stride);
          copy.rows = width;
          copy.bytes = tile.channels * widths.input;
          if (layer->depth_multiplier > 1) {
            stage_repeated(layer, to, from, &copy, channel, tile.channels);
          } else {
            if (contiguous) copy.rows = 1, copy.bytes = width * block * widths.input;
            cm_stage(to, from + channel * widths.input, &copy, window, widths);
          }
        }
        filter.weights = layer->weights + channel * layer->taps * widths.weight;
        filter_of(layer)(&filter);
        tile.first_channel = channel;
        tile.output = output + pixel * window->output_stride + channel * widths.output;
        layer->rescale.run(&layer->rescale, &tile);
      }
    }
    output += x->output * window->output_stride;
    cm_next_row(&window->y, &row);
  }
}
