/* Convolution as a matrix product: gather a tile of patches, multiply, rescale.
 *
 * It is written once for every width. The file that includes it first defines the type
 * `conv2d_layer`, and `widths_of(layer)`, `gemm_of(layer)` and `finish_tile`.
 */
#include "cm_staging.h"
#include "cm_window.h"

/* Reading flat windows in place takes more tiles, which pays from about these sizes on. */
#define WIDE_ROW 16
#define DEEP_PATCH 128

typedef struct {
  cm_row row;
  int32_t x;
} position;

/* Copies the part that lies inside the input of `count` windows with the same taps. */
CM_INLINE void copy_windows(const conv2d_layer *layer, const int8_t *from, int8_t *to,
                            int32_t count, int32_t rows, int32_t columns) {
  const cm_window *window = &layer->window;
  const cm_widths widths = widths_of(layer);
  const int32_t tap_bytes = layer->group_inputs * widths.input;
  const int32_t patch_tap = layer->group_inputs * widths.staged;
  const int32_t patch = layer->depth * widths.staged;
  const int32_t next_window = window->x.stride * window->input_stride;
  const int32_t next_column = window->x.dilation * window->input_stride;
  const int32_t next_row = window->y.dilation * window->x.input * window->input_stride;
  const int32_t patch_row = window->x.kernel * patch_tap;
  if (next_column == tap_bytes || columns == 1) {
    /* The inner loop is the cheap one, so it gets the longer count. */
    const int32_t bytes = columns * tap_bytes;
    const cm_block block =
        count >= rows ? (cm_block){rows, count, bytes, next_row, next_window, patch_row, patch}
                      : (cm_block){count, rows, bytes, next_window, next_row, patch, patch_row};
    cm_stage(to, from, &block, window, widths);
    return;
  }
  const cm_block block = {columns, count, tap_bytes, next_column, next_window, patch_tap, patch};
  for (int32_t row = 0; row < rows; row++) {
    cm_stage(to + row * patch_row, from + row * next_row, &block, window, widths);
  }
}

/* Writes the patches of the next `count` pixels, and moves `at` past them. */
static void gather(const conv2d_layer *layer, const int8_t *input, position *at, int32_t count,
                   int8_t *patches) {
  const cm_window *window = &layer->window;
  const cm_axis *x = &window->x;
  const cm_widths widths = widths_of(layer);
  const int32_t last_whole_start = x->input - 1 - (x->kernel - 1) * x->dilation;
  do {
    const cm_taps rows = cm_taps_inside(&window->y, at->row.y);
    const cm_taps columns = cm_taps_inside(x, at->x);
    const int32_t row_count = rows.end - rows.first, column_count = columns.end - columns.first;
    int32_t alike = 1;
    if (column_count == x->kernel) {
      alike = cm_min(count, x->output - at->x);
      while (columns.position + (alike - 1) * x->stride > last_whole_start) alike--;
    }
    if (column_count != x->kernel || row_count != window->y.kernel) {
      cm_stage_padding(patches, alike * layer->depth * widths.staged, window, widths);
    }
    if (row_count > 0 && column_count > 0) {
      const int32_t pixel = (at->row.image_row + rows.position) * x->input + columns.position;
      const int32_t tap = rows.first * x->kernel + columns.first;
      copy_windows(layer, input + pixel * window->input_stride,
                   patches + tap * layer->group_inputs * widths.staged, alike, row_count,
                   column_count);
    }
    patches += alike * layer->depth * widths.staged;
    count -= alike;
    at->x += alike;
    if (at->x == x->output) {
      at->x = 0;
      cm_next_row(&window->y, &at->row);
    }
  } while (count > 0);
}

/* How many pixels the micro-kernel may read where they are. It reads whole tiles to the padded
 * depth, which for the last few would run past the input. */
CM_INLINE int32_t pixels_read_in_place(const conv2d_layer *layer, int32_t pixels) {
  const cm_widths widths = widths_of(layer);
  if (!layer->pointwise || widths.input != widths.staged) return 0;
  int32_t excess = (layer->depth - layer->group_inputs) * widths.input;
  for (; excess > 0 && pixels > 0; pixels--) excess -= layer->window.input_stride;
  return layer->gemm_pixels == 1 ? pixels : pixels - pixels % layer->gemm_pixels;
}

/* A window one row high is already a patch, where it lies inside its row to the padded depth.
 * Sizes the next tile to a run of such windows and returns its first, or returns NULL. */
static const int8_t *flat_windows(const conv2d_layer *layer, const int8_t *input, position *at,
                                  int32_t *pixels) {
  const cm_window *window = &layer->window;
  const int32_t element = widths_of(layer).input;
  const int32_t column = layer->group_inputs * element, step = window->x.stride * column;
  const int32_t row_bytes = window->x.input * column, tile = layer->gemm_pixels;
  const int32_t y = at->row.y * window->y.stride - window->y.padding;
  const int32_t start = at->x * step - window->x.padding * column;
  if (y < 0 || y >= window->y.input) return NULL;
  if (start < 0) { /* gather no more than the border needs */
    *pixels = cm_min(*pixels, (-start + tile * step - 1) / (tile * step) * tile);
    return NULL;
  }
  /* The row's last window is left to `gather`, which then moves on to the next row. */
  const int32_t inside = (row_bytes - start - layer->depth * element + step) / step;
  const int32_t count = cm_min(cm_min(inside, window->x.output - at->x - 1), *pixels) / tile * tile;
  if (count <= 0) return NULL;
  *pixels = count;
  at->x += count;
  return input + ((at->row.image_row + y) * row_bytes + start);
}

CM_INLINE void convolve(const conv2d_layer *layer, const int8_t *input, const int8_t *residual,
                        int8_t *output, void *scratch, int32_t first_row, int32_t rows) {
  const cm_window *window = &layer->window;
  const cm_widths widths = widths_of(layer);
  int8_t *const work = scratch;
  int8_t *const patches = work + layer->patches_offset;
  const int32_t pixels = rows * window->x.output;
  const int32_t in_place = pixels_read_in_place(layer, pixels);
  cm_gemm gemm;
  gemm.depth = layer->depth;
  gemm.sums = scratch;
  gemm.sums_stride = layer->tile_channels;
  gemm.work = work + layer->work_offset;
  cm_tile tile;
  tile.sums = scratch;
  tile.sums_stride = layer->tile_channels;
  tile.output_stride = window->output_stride;
  position next = {cm_first_row(&window->y, first_row), 0};
  const int flat = window->y.kernel == 1 && window->x.kernel > 1 && window->x.dilation == 1 &&
                   widths.input == widths.staged &&
                   window->input_stride == layer->group_inputs * widths.input &&
                   window->x.output >= WIDE_ROW && layer->depth >= DEEP_PATCH;

  for (int32_t pixel = 0; pixel < pixels; pixel += tile.pixels) {
    tile.pixels = pixel < in_place ? cm_min(layer->tile_pixels, in_place - pixel)
                                   : cm_min(layer->gathered_pixels, pixels - pixel);
    const int8_t *const windows = flat ? flat_windows(layer, input, &next, &tile.pixels) : NULL;
    gemm.pixels = tile.pixels;
    const position first = next;
    for (int32_t group = 0; group < layer->groups; group++) {
      const int8_t *channels = input + group * layer->group_inputs * widths.input;
      gemm.patches = patches;
      gemm.patch_stride = layer->depth * widths.staged;
      if (pixel < in_place) {
        gemm.patches = channels + pixel * window->input_stride;
        gemm.patch_stride = window->input_stride;
      } else if (windows) {
        gemm.patches = windows;
        gemm.patch_stride = window->x.stride * window->input_stride;
      } else if (layer->pointwise) {
        const cm_block block = {1,
                                tile.pixels,
                                layer->group_inputs * widths.input,
                                0,
                                window->input_stride,
                                0,
                                layer->depth * widths.staged};
        cm_stage(patches, channels + pixel * window->input_stride, &block, window, widths);
      } else {
        next = first;
        gather(layer, channels, &next, tile.pixels, patches);
      }

      for (int32_t done = 0; done < layer->group_outputs; done += layer->tile_channels) {
        tile.channels = gemm.channels = cm_min(layer->tile_channels, layer->group_outputs - done);
        gemm.weights = layer->weights + group * layer->group_weight_bytes +
                       done * layer->depth * widths.weight;
        gemm_of(layer)(&gemm);

        const int32_t channel = group * layer->group_outputs + done;
        tile.first_channel = group * cm_round_up_to_8(layer->group_outputs) + done;
        tile.output = output + pixel * window->output_stride + channel * widths.output;
        finish_tile(layer, &tile, residual, pixel, channel, work);
      }
    }
  }
}
