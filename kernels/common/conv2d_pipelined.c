/* Convolution on Helium's pipelined matrix product, which finds each patch by an offset. */
#define CM_STAGES_ONLY_INT8
#include "../include/cm_finishing.h"
#include "../include/cm_staging.h"

typedef cm_pipelined_layer conv2d_layer;

#define widths_of(layer) CM_ALL_INT8

#include "../include/cm_patches.h"

/* Stages the input under `count` windows of one row, column by column, each with its kernel's rows
 * together. A window is then one run of bytes, and shares most of them with its neighbours. */
CM_INLINE void stage_strip(const conv2d_layer *layer, const int8_t *input, const position *at,
                           int32_t columns, int8_t *strip) {
  const cm_window *window = &layer->window;
  const int32_t channels = layer->group_inputs, column = window->y.kernel * channels;
  const int32_t start = at->x * window->x.stride - window->x.padding;
  const int32_t left = cm_clamp(-start, 0, columns);
  const int32_t right = cm_clamp(window->x.input - start, left, columns);
  const cm_taps taps = cm_taps_inside(&window->y, at->row.y);
  const int32_t rows = taps.end - taps.first, zero_point = window->input_zero_point;
  if (rows != window->y.kernel) {
    cm_fill(strip, zero_point, columns * column);
  } else {
    if (left > 0) cm_fill(strip, zero_point, left * column);
    if (right < columns) cm_fill(strip + right * column, zero_point, (columns - right) * column);
  }
  if (rows <= 0 || right == left) return;
  const int32_t step = window->input_stride, row_stride = window->x.input * step;
  const cm_block block = {rows, right - left, channels, window->y.dilation * row_stride,
                          step, channels,     column};
  cm_copy_block(strip + left * column + taps.first * channels,
                input + ((at->row.image_row + taps.position) * row_stride + (start + left) * step),
                &block);
}

/* Stages the next `count` pixels, a strip for each row, and moves `at` past them. */
CM_INLINE void stage_strips(const conv2d_layer *layer, const int8_t *input, position *at,
                            int32_t count, int8_t *strips, int32_t *offsets) {
  const cm_axis *x = &layer->window.x;
  const int32_t column = layer->window.y.kernel * layer->group_inputs;
  for (int32_t staged = 0; count > 0;) {
    const int32_t pixels = cm_min(count, x->output - at->x);
    const int32_t columns = (pixels - 1) * x->stride + x->kernel;
    stage_strip(layer, input, at, columns, strips + staged);
    offsets = cm_list_offsets(offsets, pixels, staged, x->stride * column);
    staged += columns * column;
    count -= pixels;
    at->x += pixels;
    if (at->x == x->output) {
      at->x = 0;
      cm_next_row(&layer->window.y, &at->row);
    }
  }
}

/* Writes outputs that need a residual added, or whose last unit is not whole, by way of scratch. */
static void finish_indirectly(const conv2d_layer *layer, const cm_triples *tile, int32_t channel,
                              const int8_t *residual, int8_t *output, int8_t *result) {
  const int32_t channels = cm_min(tile->channels, layer->window.output_channels - channel);
  const int32_t stride = layer->window.output_stride, room = tile->channels;
  cm_finish_sums(layer->finish_triples, &layer->finish, tile, channel, result, room);
  if (!layer->add) {
    const cm_block block = {1, tile->pixels, channels, 0, room, 0, stride};
    cm_copy_block(output, result, &block);
  } else if (stride == room && layer->residual_stride == room && channels == room) {
    layer->add_span(layer->add, result, residual + channel, output, tile->pixels * channels);
  } else {
    for (int32_t pixel = 0; pixel < tile->pixels; pixel++) {
      layer->add_span(layer->add, result + pixel * room,
                      residual + pixel * layer->residual_stride + channel, output + pixel * stride,
                      channels);
    }
  }
}

CM_INLINE void multiply_tile(const conv2d_layer *layer, cm_triples *tile, const int8_t *residual,
                             int8_t *output) {
  const int32_t outputs = layer->window.output_channels;
  int32_t channel = 0;
  do {
    tile->channels = cm_min(layer->tile_channels, cm_round_up_to_8(outputs) - channel);
    tile->weights = layer->weights + channel * (layer->depth + 4);
    layer->multiply(tile);
    if (layer->add || channel + tile->channels > outputs) {
      finish_indirectly(layer, tile, channel, residual, output + channel,
                        (int8_t *)tile->sums + layer->result_offset);
    } else {
      cm_finish_sums(layer->finish_triples, &layer->finish, tile, channel, output + channel,
                     layer->window.output_stride);
    }
    channel += layer->tile_channels;
  } while (channel < outputs);
}

CM_KERNEL void cm_conv2d_pipelined(const cm_pipelined_layer *layer, const int8_t *input,
                                   const int8_t *residual, int8_t *output, void *scratch,
                                   int32_t first_row, int32_t rows) {
  const cm_window *window = &layer->window;
  int32_t *const offsets = (int32_t *)scratch + layer->offsets_offset / 4;
  int8_t *const staged = (int8_t *)scratch + layer->staged_offset;
  cm_triples tile = {staged, 0, offsets, layer->depth, 0, NULL, scratch};
  position next = {cm_first_row(&window->y, first_row), 0};
  int32_t left = rows * window->x.output, listed = 0;
  /* The last few pixels of a pointwise layer are copied if their padded depth passes its end. */
  int32_t copied = 0;
  if (layer->patches == CM_PATCHES_IN_PLACE && layer->depth > layer->group_inputs) {
    const int32_t overrunning = (layer->depth - layer->group_inputs - 1) / window->input_stride + 1;
    copied = left - cm_max(left - overrunning, 0) / 3 * 3;
  }

  for (;;) {
    int32_t step = layer->depth;
    tile.pixels = cm_min(layer->tile_pixels, left);
    if (layer->patches == CM_PATCHES_IN_STRIPS) {
      stage_strips(layer, input, &next, tile.pixels, staged, offsets);
      listed = tile.pixels;
      offsets[listed] = offsets[listed + 1] = 0;
    } else if (layer->patches == CM_PATCHES_GATHERED) {
      gather(layer, input, &next, tile.pixels, staged);
    } else if (left > copied) {
      tile.pixels = cm_min(tile.pixels, left - copied);
      tile.base = input;
      step = window->input_stride;
    } else {
      tile.pixels = cm_min(left, 3);
      const cm_block block = {1, tile.pixels, layer->group_inputs, 0, window->input_stride, 0, step};
      cm_copy_block(staged, input, &block);
      tile.base = staged;
      listed = 0;
    }
    if (listed != tile.pixels) {
      listed = tile.pixels;
      cm_list_offsets(offsets, listed, 0, step);
      offsets[listed] = offsets[listed + 1] = 0;
    }
    multiply_tile(layer, &tile, residual, output);
    if ((left -= tile.pixels) == 0) return;
    output += tile.pixels * window->output_stride;
    if (layer->add) residual += tile.pixels * layer->residual_stride;
    if (layer->patches == CM_PATCHES_IN_PLACE) input += tile.pixels * window->input_stride;
  }
}
