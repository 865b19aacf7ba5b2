/* Convolution as a matrix product: gather a tile of patches, multiply, rescale.
 *
 * It is written once for every width. The file that includes it first defines the type
 * `conv2d_layer`, and `widths_of(layer)`, `gemm_of(layer)` and `finish_tile`.
 */
#include "cm_patches.h"

/* Reading flat windows in place takes more tiles, which pays from about these sizes on. */
#define WIDE_ROW 16
#define DEEP_PATCH 128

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
