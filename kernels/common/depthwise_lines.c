/* Depthwise convolution whose taps lie along one axis, at a stride of 1.
 *
 * Outputs that are a dilation apart share their inputs, and make a line with no dilation. Long
 * filters are cut into segments, each of which ends at the tap where the next one starts.
 */
#include "../include/cm_strips.h"

typedef cm_depthwise_fused_layer line_layer;

/* Four channels of some pixels, `step` bytes apart. Padding is one word, with a step of 0. */
typedef struct {
  const int8_t *first;
  int32_t step;
} column;

CM_INLINE void stage_pairs(uint32_t *to, column left, column right, int32_t count) {
  for (uint32_t *const last = to + 4 * (count - 1);; to += 4) {
    cm_stage_pair(to, cm_four_bytes(left.first), cm_four_bytes(right.first));
    if (to == last) break;
    left.first += left.step, right.first += right.step;
  }
}

/* Element i of a line is `step` * i bytes from `start`, if it is from `first` to `end`. */
typedef struct {
  int32_t start, step, first, end;
} line;

static __attribute__((noinline)) void stage_line(const line_layer *layer, uint32_t *to,
                                                 const int8_t *input, const line *from,
                                                 int32_t pairs) {
  const uint32_t zeros = (uint8_t)layer->window.input_zero_point * 0x01010101u;
  const column padding = {(const int8_t *)&zeros, 0};
  for (int32_t i = 0, alike; i < 2 * pairs; i += 2 * alike, to += 4 * alike) {
    const int has_left = i >= from->first && i < from->end;
    const int has_right = i + 1 >= from->first && i + 1 < from->end;
    column left = padding, right = padding;
    if (has_left) left = (column){input + (from->start + i * from->step), 2 * from->step};
    if (has_right) right = (column){input + (from->start + (i + 1) * from->step), 2 * from->step};
    const int32_t change = has_left ? from->end : i < from->first ? from->first : 2 * pairs;
    alike = has_left != has_right ? 1 : (change - i) / 2;
    stage_pairs(to, left, right, alike);
  }
}

/* Of a line of `count` outputs, the first of which is `output` along the axis. */
static line line_of(const cm_axis *axis, int32_t origin, int32_t stride, int32_t output,
                    int32_t count) {
  const int32_t position = output - axis->padding, dilation = axis->dilation;
  line from = {origin + position * stride, dilation * stride, 0, 0};
  from.first = (cm_max(-position, 0) + dilation - 1) / dilation;
  from.end = cm_min((axis->input - position + dilation - 1) / dilation, count + axis->kernel - 1);
  if (from.end <= from.first) from.first = from.end = 0;
  return from;
}

static void filter_line(const line_layer *layer, cm_strip strip, int32_t count, void *scratch) {
  const int32_t blocks = count / layer->pixels, rest = count - blocks * layer->pixels;
  strip.staged_bytes = blocks * strip.advance;
  if (blocks) layer->filter(&strip);
  if (rest) {
    strip.staged += strip.staged_bytes / 4, strip.staged_bytes = strip.advance;
    strip.output += blocks * strip.output_advance;
    cm_filter_part(layer, &strip, 1, rest, scratch);
  }
}

CM_KERNEL void cm_depthwise_lines(const cm_depthwise_fused_layer *layer, const int8_t *input,
                                  int8_t *output, void *scratch, int32_t first_row, int32_t rows) {
  const cm_window *window = &layer->window;
  const int is_vertical = window->x.kernel == 1;
  const cm_axis *axis = is_vertical ? &window->y : &window->x;
  const int32_t across = is_vertical ? window->x.output : 1, dilation = axis->dilation;
  const int32_t input_step = across * window->input_stride;
  const int32_t output_step = across * window->output_stride;
  const int32_t halo_pairs = layer->segments * (layer->taps / 2);
  uint32_t *const staged = (uint32_t *)scratch + layer->staged_offset / 4;
  cm_strip strip = cm_first_strip(layer, scratch);
  strip.advance = CM_PAIR_BYTES * layer->pixels / 2;
  strip.segment_advance = CM_PAIR_BYTES * (layer->taps / 2);
  strip.output_step = dilation * output_step;
  strip.output_advance = layer->pixels * strip.output_step;

  cm_row row = cm_first_row(&window->y, first_row);
  for (int32_t x = 0; rows > 0;) {
    const int32_t start = is_vertical ? row.y : x;
    int32_t length = cm_min(layer->tile * dilation, axis->output - start);
    if (is_vertical) length = cm_min(length, rows);
    const int32_t origin =
        (row.image_row + (is_vertical ? 0 : row.y)) * window->x.input * window->input_stride;

    for (int32_t channel = 0; channel < window->output_channels; channel += 4) {
      const int32_t read_from = cm_take_channels(layer, channel, &strip, scratch);
      for (int32_t phase = 0; phase < cm_min(dilation, length); phase++) {
        const int32_t count = (length - phase + dilation - 1) / dilation;
        const int32_t blocks = (count + layer->pixels - 1) / layer->pixels;
        line from = line_of(axis, origin + read_from, input_step, start + phase, count);
        for (int32_t i = 0; i < across; i++, from.start += window->input_stride) {
          stage_line(layer, staged, input, &from, blocks * layer->pixels / 2 + halo_pairs);
          strip.output = output + phase * output_step + i * window->output_stride + channel;
          filter_line(layer, strip, count, scratch);
        }
      }
    }
    cm_clamp_tile(layer, output, length * across);
    output += length * output_step;
    if (is_vertical) {
      rows -= length, row.y += length - 1;
      cm_next_row(&window->y, &row);
    } else if ((x += length) == axis->output) {
      rows--, x = 0;
      cm_next_row(&window->y, &row);
    }
  }
}
