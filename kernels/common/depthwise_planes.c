/* Depthwise convolution of any shape on Helium: a strip of one line, sixteen channels at a time.
 *
 * A line is a row of the output, or its column where it has only one.
 */
#include "../include/cm_finishing.h"
#include "../include/cm_window.h"

/* The offset from the input that stands for padding. On a core it leads to the zero points. */
CM_INLINE int32_t padding_offset(const int8_t *zero_points, const int8_t *input) {
#if CM_ON_DEVICE
  return (int32_t)((uintptr_t)zero_points - (uintptr_t)input);
#else
  (void)zero_points, (void)input;
  return INT32_MIN;
#endif
}

/* An axis, and the bytes between its neighbours in the input. */
typedef struct {
  const cm_axis *axis;
  int32_t step;
} direction;

/* Lists, column by column, where a strip's positions lie. `corner` is the image's offset. */
CM_INLINE void list_strip(const cm_planes *strip, int32_t *offsets, direction along,
                          direction across, int32_t corner, int32_t line, int32_t first) {
  const int32_t height = across.axis->kernel;
  const int32_t start = first * along.axis->stride - along.axis->padding;
  const int32_t columns = (strip->pixels - 1) * along.axis->stride +
                          (along.axis->kernel - 1) * along.axis->dilation + 1;
  const int32_t left = cm_clamp(-start, 0, columns);
  const int32_t right = cm_clamp(along.axis->input - start, left, columns);
  const cm_taps taps = cm_taps_inside(across.axis, line);
  cm_list_offsets(offsets, strip->pitch, strip->padding, 0);
  corner += (start + left) * along.step + taps.position * across.step;
  for (int32_t row = taps.first; row < taps.end; row++) {
    int32_t *entry = offsets + left * height + row;
    for (int32_t i = 0, offset = corner; i < right - left; i++, offset += along.step) {
      entry[i * height] = offset;
    }
    corner += across.axis->dilation * across.step;
  }
}

CM_KERNEL void cm_depthwise_planes(const cm_planes_layer *layer, const int8_t *input,
                                   int8_t *output, void *scratch, int32_t first_row, int32_t rows) {
  const cm_window *window = &layer->window;
  const int32_t channels = window->input_channels;
  const direction x = {&window->x, window->input_stride};
  const direction y = {&window->y, window->x.input * window->input_stride};
  const int is_column = window->x.output == 1;
  const direction along = is_column ? y : x, across = is_column ? x : y;
  const int32_t span = (along.axis->kernel - 1) * along.axis->dilation + 1;
  int32_t *const offsets = (int32_t *)scratch + layer->offsets_offset / 4;
  int8_t *const zero_points = (int8_t *)scratch + layer->zero_points_offset;
  cm_fill(zero_points, window->input_zero_point, channels);
  cm_planes strip;
  strip.offsets = offsets;
  strip.planes = (int8_t *)scratch + layer->planes_offset;
  strip.sums = scratch;
  strip.step = along.axis->stride * across.axis->kernel;
  strip.padding = padding_offset(zero_points, input);
  strip.zero_point = window->input_zero_point;
  cm_sum_pairs sums;
  sums.sums = scratch;
  sums.bias = layer->bias;

  for (cm_row row = cm_first_row(&window->y, first_row);;) {
    const int32_t rows_in_line = is_column ? cm_min(rows, window->y.output - row.y) : 1;
    const int32_t end = is_column ? row.y + rows_in_line : window->x.output;
    for (int32_t pixel = is_column ? row.y : 0; pixel < end; pixel += strip.pixels) {
      strip.pixels = cm_min(layer->strip_pixels, end - pixel);
      strip.pitch = ((strip.pixels - 1) * strip.step + span * across.axis->kernel + 3) & ~3;
      list_strip(&strip, offsets, along, across, row.image_row * y.step, is_column ? 0 : row.y,
                 pixel);
      for (int32_t channel = 0; channel < channels; channel += 16) {
        sums.channels = strip.channels = cm_min(16, channels - channel);
        strip.input = input + channel;
        strip.weights = layer->weights + channel * layer->depth;
        layer->filter(&strip);
        sums.first_channel = channel;
        sums.output = output + channel;
        cm_finish_row(layer->finish_pairs, &layer->finish, &sums, strip.pixels,
                      window->output_stride);
      }
      output += strip.pixels * window->output_stride;
    }
    if ((rows -= rows_in_line) == 0) return;
    row.y += rows_in_line - 1;
    cm_next_row(&window->y, &row);
  }
}
