/* Depthwise convolution in bands of rows, each cut into strips as wide as the micro-kernel. */
#include "../include/cm_strips.h"

static void pad(uint32_t *to, int32_t pairs, uint32_t padding) {
  const uint32_t halves = cm_even_bytes(padding);
  for (; pairs > 0; pairs--, to += 4)
    to[0] = halves, to[1] = halves, to[2] = halves, to[3] = halves;
}

/* Readies `rows` for the strip whose first column is `x`, and fills in its pairs of padding alone.
 * Returns its first column inside the input, or -1 if it has none. */
static int32_t aim(const cm_depthwise_fused_layer *layer, cm_strip_rows *rows, uint32_t *staged,
                   int32_t x) {
  const int32_t pairs = layer->pairs, first = cm_clamp(-x, 0, 2 * pairs);
  const int32_t end = cm_clamp(layer->window.x.input - x, first, 2 * pairs);
  const int32_t before = first / 2, after = (end + 1) / 2;
  if (first == end) {
    pad(staged, rows->rows * pairs, rows->padding);
    return -1;
  }
  for (int32_t row = 0; after - before < pairs && row < rows->rows; row++) {
    pad(staged + 4 * row * pairs, before, rows->padding);
    pad(staged + 4 * (row * pairs + after), pairs - after, rows->padding);
  }
  rows->to = staged + 4 * before;
  rows->starts_padded = first & 1, rows->ends_padded = end & 1;
  rows->whole_pairs = end / 2 - (first + 1) / 2;
  return x + first;
}

CM_KERNEL void cm_depthwise_strips(const cm_depthwise_fused_layer *layer, const int8_t *input,
                                   int8_t *output, void *scratch, int32_t first_row, int32_t rows) {
  const cm_window *window = &layer->window;
  const cm_axis *x = &window->x, *y = &window->y;
  const int32_t words = 4 * layer->pairs, output_row = x->output * window->output_stride;
  uint32_t *const staged = (uint32_t *)scratch + layer->staged_offset / 4;
  cm_strip strip = cm_first_strip(layer, scratch);
  strip.advance = 4 * words * y->stride, strip.segment_advance = 4 * words * y->dilation;
  strip.output_step = window->output_stride, strip.output_advance = output_row;
  cm_strip_rows source;
  source.pixel_stride = window->input_stride, source.row_stride = x->input * window->input_stride;
  source.padding = (uint8_t)window->input_zero_point * 0x01010101u, source.pitch = 4 * words;

  for (cm_row row = cm_first_row(y, first_row); rows > 0;) {
    const int32_t band = cm_min(cm_min(rows, layer->tile), y->output - row.y);
    const int32_t start = row.y * y->stride - y->padding;
    const int32_t height = (band - 1) * y->stride + (y->kernel - 1) * y->dilation + 1;
    const int32_t top = cm_clamp(-start, 0, height),
                  bottom = cm_clamp(y->input - start, top, height);
    pad(staged, top * layer->pairs, source.padding);
    pad(staged + bottom * words, (height - bottom) * layer->pairs, source.padding);
    source.rows = bottom - top;
    int32_t aimed_at = -1, column = -1;
    strip.staged_bytes = band * strip.advance;
    const int32_t inside = (row.image_row + start + top) * source.row_stride;

    for (int32_t channel = 0; channel < window->output_channels; channel += 4) {
      const int32_t read_from = cm_take_channels(layer, channel, &strip, scratch);
      for (int32_t pixel = 0; pixel < x->output; pixel += layer->pixels) {
        /* A last strip that would be narrower computes some outputs again instead. */
        pixel = cm_max(0, cm_min(pixel, x->output - layer->pixels));
        if (pixel != aimed_at && source.rows) {
          column = aim(layer, &source, staged + top * words, pixel * x->stride - x->padding);
          aimed_at = pixel;
        }
        if (column >= 0) {
          source.from = input + (inside + column * source.pixel_stride + read_from);
          cm_stage_strip(&source);
        }
        strip.output = output + pixel * window->output_stride + channel;
        if (x->output < layer->pixels) {
          cm_filter_part(layer, &strip, band, x->output, scratch);
        } else {
          layer->filter(&strip);
        }
      }
    }
    cm_clamp_tile(layer, output, band * x->output);
    output += band * output_row, rows -= band, row.y += band - 1;
    cm_next_row(y, &row);
  }
}
