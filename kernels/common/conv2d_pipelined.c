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

static void add_by_pixels(const conv2d_layer *layer, const cm_triples *tile, int32_t channels,
                          const int8_t *result, const int8_t *residual, int8_t *output) {
  for (int32_t pixel = 0; pixel < tile->pixels; pixel++) {
    layer->add_span(layer->add, result + pixel * tile->channels,
                    residual + pixel * layer->residual_stride,
                    output + pixel * layer->window.output_stride, channels);
  }
}

/* Any tile. Outputs go by way of `result` if a residual is added, or their last unit is not whole.
 */
static __attribute__((noinline)) void run_passes(const conv2d_layer *layer, cm_triples tile,
                                                 const int8_t *residual, int8_t *output) {
  const int32_t outputs = layer->window.output_channels, stride = layer->window.output_stride;
  int8_t *const result = (int8_t *)tile.sums + layer->result_offset;
  for (int32_t first = 0; first < outputs; first += layer->tile_channels) {
    const int32_t channels = cm_min(layer->tile_channels, outputs - first);
    tile.channels = cm_round_up_to_8(channels);
    tile.weights = layer->weights + first * (layer->depth + 4);
    layer->multiply(&tile);
    if (!layer->add && channels == tile.channels) {
      cm_finish_sums(layer->finish_triples, &layer->finish, &tile, first, output + first, stride);
      continue;
    }
    cm_finish_sums(layer->finish_triples, &layer->finish, &tile, first, result, tile.channels);
    if (!layer->add) {
      const cm_block block = {1, tile.pixels, channels, 0, tile.channels, 0, stride};
      cm_copy_block(output + first, result, &block);
    } else if (stride == channels && layer->residual_stride == channels &&
               channels == tile.channels) {
      layer->add_span(layer->add, result, residual, output, tile.pixels * channels);
    } else {
      add_by_pixels(layer, &tile, channels, result, residual + first, output + first);
    }
  }
}

/* The usual tile is whole and takes one pass, and so needs no more than `sums`, worked out once. */
CM_INLINE void run_usual_tile(const conv2d_layer *layer, const cm_triples *tile,
                              cm_sum_triples *sums, const int8_t *residual, int8_t *output) {
  layer->multiply(tile);
  if (!layer->add) sums->output = output;
  layer->finish_triples(&layer->finish, sums);
  if (layer->add) {
    layer->add_span(layer->add, sums->output, residual, output, tile->pixels * tile->channels);
  }
}

CM_KERNEL void cm_conv2d_pipelined(const cm_pipelined_layer *layer, const int8_t *input,
                                   const int8_t *residual, int8_t *output, void *scratch,
                                   int32_t first_row, int32_t rows) {
  const cm_window *window = &layer->window;
  const int32_t outputs = window->output_channels;
  int32_t *const offsets = (int32_t *)scratch + layer->offsets_offset / 4;
  int8_t *const staged = (int8_t *)scratch + layer->staged_offset;
  cm_triples tile = {staged,  layer->tile_pixels, offsets, layer->depth,
                     outputs, layer->weights,     scratch};
  cm_sum_triples sums = cm_triples_of(&layer->finish, &tile, window->output_stride);
  sums.output = (int8_t *)scratch + layer->result_offset;
  const int is_dense = window->output_stride == outputs && layer->residual_stride == outputs;
  const int32_t usual_pixels =
      layer->tile_channels == outputs && (!layer->add || is_dense) ? tile.pixels : 0;
  position next = {cm_first_row(&window->y, first_row), 0};
  int32_t left = rows * window->x.output, listed = 0;
  /* The last few pixels of a pointwise layer are copied if their padded depth passes its end. */
  int32_t copied = 0;
  if (layer->patches == CM_PATCHES_IN_PLACE && layer->depth > layer->group_inputs) {
    const int32_t overrunning = (layer->depth - layer->group_inputs - 1) / window->input_stride + 1;
    copied = left - cm_max(left - overrunning, 0) / 3 * 3;
  }

  if (layer->patches == CM_PATCHES_IN_PLACE && !layer->add && usual_pixels) {
    /* Nothing changes from one of these tiles to the next but where it lies. */
    const int32_t input_step = usual_pixels * window->input_stride;
    const int32_t output_step = usual_pixels * window->output_stride;
    cm_list_offsets(offsets, usual_pixels, 0, window->input_stride);
    for (; left - copied >= usual_pixels; input += input_step, output += output_step) {
      tile.base = input;
      sums.output = output;
      layer->multiply(&tile);
      layer->finish_triples(&layer->finish, &sums);
      if ((left -= usual_pixels) == 0) return;
    }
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
      const cm_block block = {1, tile.pixels, layer->group_inputs, 0, window->input_stride,
                              0, step};
      cm_copy_block(staged, input, &block);
      tile.base = staged;
      listed = 0;
    }
    const int32_t pixels = tile.pixels;
    if (listed != pixels) {
      listed = pixels;
      cm_list_offsets(offsets, listed, 0, step);
      offsets[listed] = offsets[listed + 1] = 0;
    }
    if (pixels == usual_pixels) {
      run_usual_tile(layer, &tile, &sums, residual, output);
    } else {
      run_passes(layer, tile, residual, output);
    }
    if ((left -= pixels) == 0) return;
    output += pixels * window->output_stride;
    if (layer->add) residual += pixels * layer->residual_stride;
    if (layer->patches == CM_PATCHES_IN_PLACE) input += pixels * window->input_stride;
  }
}
