/* 3x3 convolution by Winograd's F(2x2, 3x3), exactly, in integers.
 *
 * A tile of 2x2 outputs takes 16 products for each input channel, where its windows have 36. The
 * 4x4 inputs are transformed by sums alone. The compiler has transformed the weights, and scaled
 * them by 4 to keep them whole. Four tiles side by side make a strip, of 2 rows by 8 pixels.
 *
 * The transformed strip is [4][4 positions][pair of channels][4 tiles] words of two int16.
 */
#include "../include/cm_halves.h"
#include "../include/cm_window.h"

#define STRIP_PIXELS 8

/* Down one column of the strip's inputs. `rows` are its four pixels, and its four results are a
 * row of positions apart. */
static __attribute__((noinline)) void transform_column(const int8_t *const *rows, uint32_t *to,
                                                       int32_t channels) {
  const int8_t *a = rows[0], *b = rows[1], *c = rows[2], *d = rows[3], *const end = a + channels;
  uint32_t *to_1 = to + 8 * channels, *to_2 = to_1 + 8 * channels, *to_3 = to_2 + 8 * channels;
  do {
    const uint32_t second = cm_four_bytes(b), third = cm_four_bytes(c);
    const uint32_t first = cm_four_bytes(a), fourth = cm_four_bytes(d);
#define TRANSFORM(half, widened)                                    \
  {                                                                 \
    const uint32_t upper = widened(second), lower = widened(third); \
    to[half] = cm_halves_subtract(widened(first), lower);           \
    to_1[half] = cm_halves_add(upper, lower);                       \
    to_2[half] = cm_halves_subtract(lower, upper);                  \
    to_3[half] = cm_halves_subtract(upper, widened(fourth));        \
  }
    TRANSFORM(0, cm_even_bytes)
    TRANSFORM(4, cm_odd_bytes)
    a += 4, b += 4, c += 4, d += 4, to += 8, to_1 += 8, to_2 += 8, to_3 += 8;
  } while (a != end);
}

/* Along one row of positions, in place. Position 0 holds each tile's first column and position 1
 * its second, and the strip's last two columns start position 2. */
static __attribute__((noinline)) void transform_row(uint32_t *first, int32_t channels) {
  uint32_t *second = first + 2 * channels, *third = second + 2 * channels;
  uint32_t *fourth = third + 2 * channels, *const end = second;
  do {
    uint32_t c = third[0], d = third[1];
#define TILE(t)                                 \
  {                                             \
    const uint32_t a = first[t], b = second[t]; \
    first[t] = cm_halves_subtract(a, c);        \
    second[t] = cm_halves_add(b, c);            \
    third[t] = cm_halves_subtract(c, b);        \
    fourth[t] = cm_halves_subtract(b, d);       \
    c = a, d = b;                               \
  }
    TILE(3)
    TILE(2)
    TILE(1)
    TILE(0)
    first += 4, second += 4, third += 4, fourth += 4;
  } while (first != end);
}

/* `rows` point to the four input rows, or are NULL in the padding. */
static void transform_strip(const cm_window *window, const int8_t *const *rows, int32_t x,
                            const int8_t *padding, uint32_t *transformed) {
  const int32_t channels = window->input_channels;
  for (int32_t column = 0; column < STRIP_PIXELS + 2; column++, x++) {
    const int8_t *pixels[4] = {padding, padding, padding, padding};
    if ((uint32_t)x < (uint32_t)window->x.input) {
      const int32_t offset = x * window->input_stride;
      if (rows[0]) pixels[0] = rows[0] + offset;
      if (rows[1]) pixels[1] = rows[1] + offset;
      if (rows[2]) pixels[2] = rows[2] + offset;
      if (rows[3]) pixels[3] = rows[3] + offset;
    }
    const int32_t slot = column < STRIP_PIXELS ? (column & 1) * 2 * channels + column / 2
                                               : 4 * channels + (column & 1);
    transform_column(pixels, transformed + slot, channels);
  }
  for (int32_t row = 0; row < 4; row++) transform_row(transformed + row * 8 * channels, channels);
}

/* Takes one row of a strip from where the micro-kernel put it to the output. */
static void finish_row(const cm_conv2d_winograd_layer *layer, const cm_pixels *results,
                       const int8_t *residual, int8_t *output, int32_t pixel) {
  const cm_finishing *finishing = &layer->finishing;
  const int32_t stride = layer->window.output_stride;
  output += pixel * stride;
  if (finishing->clamps) cm_clamp_pixels(results, finishing->min, finishing->max);
  if (finishing->add) {
    residual += pixel * finishing->residual_stride;
    cm_add_residual(finishing, results, residual, output, stride);
  } else if (results->first != output) {
    const cm_block block = {1, results->count, results->channels, 0, results->stride, 0, stride};
    cm_copy_block(output, results->first, &block);
  }
}

CM_KERNEL void cm_conv2d_winograd(const cm_conv2d_winograd_layer *layer, const int8_t *input,
                                  const int8_t *residual, int8_t *output, void *scratch,
                                  int32_t first_row, int32_t rows) {
  const cm_window *window = &layer->window;
  const cm_axis *x = &window->x, *y = &window->y;
  const int32_t inputs = window->input_channels, outputs = window->output_channels;
  uint32_t *const transformed = scratch, *const sums = transformed + 32 * inputs;
  int8_t *const padding = (int8_t *)(sums + 128), *const staged = padding + inputs;
  cm_fill(padding, window->input_zero_point, inputs);
  cm_winograd strip = {transformed, layer->weights, sums, inputs, outputs, NULL, 0, 0};

  cm_row row = cm_first_row(y, first_row);
  for (int32_t done = 0, height; done < rows; done += height) {
    height = cm_min(cm_min(2, rows - done), y->output - row.y);
    const int8_t *input_rows[4];
    for (int32_t i = 0; i < 4; i++) {
      const int32_t at = row.y - y->padding + i;
      const int is_read = at >= 0 && at < y->input && i < height + 2;
      input_rows[i] =
          is_read ? input + (row.image_row + at) * x->input * window->input_stride : NULL;
    }
    for (int32_t pixel = 0; pixel < x->output; pixel += STRIP_PIXELS) {
      const int32_t width = cm_min(STRIP_PIXELS, x->output - pixel);
      const int32_t first = done * x->output + pixel;
      const int is_direct = height == 2 && width == STRIP_PIXELS && !layer->finishing.add;
      strip.output = is_direct ? output + first * window->output_stride : staged;
      strip.pixel_stride = is_direct ? window->output_stride : outputs;
      strip.row_stride = strip.pixel_stride * (is_direct ? x->output : STRIP_PIXELS);
      transform_strip(window, input_rows, pixel - x->padding, padding, transformed);
      layer->multiply(&strip);
      for (int32_t i = 0; i < height; i++) {
        const cm_pixels results = {strip.output + i * strip.row_stride, strip.pixel_stride, width,
                                   outputs};
        finish_row(layer, &results, residual, output, first + i * x->output);
      }
    }
    row.y += height - 1;
    cm_next_row(y, &row);
  }
}
