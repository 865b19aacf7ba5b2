/* Depthwise convolution of up to 3x3 on Helium: a strip of one or two rows, sixteen channels a
 * time. */
#include "../include/cm_finishing.h"
#include "../include/cm_window.h"

/* Sets a row of the strip to the input's row `y`, or to padding if it is not wanted or not there.
 */
#define SET_ROW(n)                                                             \
  do {                                                                         \
    const int32_t y = top + (n) * window->y.dilation;                          \
    const int is_input = (n) < wanted && y >= 0 && y < window->y.input;        \
    strip.row##n = is_input ? input + (corner + y * row_stride) : zero_points; \
    strip.step##n = is_input ? window->input_stride : 0;                       \
  } while (0)

CM_KERNEL void cm_depthwise_squares(const cm_squares_layer *layer, const int8_t *input,
                                    int8_t *output, void *scratch, int32_t first_row,
                                    int32_t rows) {
  const cm_window *window = &layer->window;
  const cm_axis *x = &window->x;
  const int32_t channels = window->input_channels, row_stride = x->input * window->input_stride;
  const int32_t output_row = x->output * window->output_stride;
  int8_t *const zero_points = (int8_t *)scratch + layer->zero_points_offset;
  cm_fill(zero_points, window->input_zero_point, channels);
  cm_squares strip;
  strip.zero_point = window->input_zero_point;
  strip.staged = (int8_t *)scratch + layer->staged_offset;
  strip.sums = scratch;
  cm_sum_pairs sums;
  sums.sums = scratch;
  sums.bias = layer->bias;

  for (cm_row row = cm_first_row(&window->y, first_row);;) {
    const int has_two = x->stride == 1 && rows > 1 && row.y + 1 < window->y.output;
    const int32_t top = row.y * window->y.stride - window->y.padding;
    const int32_t wanted = window->y.kernel + has_two;
    for (int32_t pixel = 0; pixel < x->output; pixel += layer->strip_pixels) {
      const int32_t pixels = cm_min(layer->strip_pixels, x->output - pixel);
      const int32_t start = pixel * x->stride - x->padding;
      const int32_t columns = (pixels - 1) * x->stride + x->kernel;
      strip.left = cm_clamp(-start, 0, columns);
      strip.inside = cm_clamp(x->input - start, strip.left, columns) - strip.left;
      strip.right = columns - strip.left - strip.inside;
      strip.tiles = (pixels + layer->tile_pixels - 1) / layer->tile_pixels;
      const int32_t column = strip.inside ? start + strip.left : 0;
      const int32_t corner = row.image_row * row_stride + column * window->input_stride;
      SET_ROW(0);
      SET_ROW(1);
      SET_ROW(2);
      SET_ROW(3);
      sums.second_output = has_two ? output_row : 0;
      sums.output_step = window->output_stride;
      sums.pairs = pixels;
      for (int32_t channel = 0; channel < channels; channel += 16) {
        sums.channels = strip.channels = cm_min(16, channels - channel);
        sums.first_channel = strip.first_channel = channel;
        strip.weights = layer->weights + 16 * channel;
        layer->filter(&strip);
        sums.output = output + pixel * window->output_stride + channel;
        if (x->stride == 1) {
          layer->finish_pairs(&layer->finish, &sums);
        } else {
          cm_finish_row(layer->finish_pairs, &layer->finish, &sums, pixels, window->output_stride);
        }
      }
    }
    if ((rows -= 1 + has_two) == 0) return;
    output += output_row << has_two;
    row.y += has_two;
    cm_next_row(&window->y, &row);
  }
}
