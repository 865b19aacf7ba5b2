/* Convolution and linear layers in int8, on micro-kernels that rescale their own sums. */
#define CM_STAGES_ONLY_INT8
#include "../include/cm_staging.h"

typedef cm_conv2d_fused_layer conv2d_layer;

#define widths_of(layer) CM_ALL_INT8

#include "../include/cm_patches.h"

/* The micro-kernel reads to the padded depth, which for the last few would run past the input. */
static int32_t pixels_read_in_place(const conv2d_layer *layer, int32_t pixels) {
  int32_t excess = layer->depth - layer->group_inputs;
  for (; excess > 0 && pixels > 0; pixels--) excess -= layer->window.input_stride;
  return pixels;
}

/* A window as wide as a dense input is already a patch, as in a 1-D convolution. */
static int has_whole_rows(const conv2d_layer *layer) {
  const cm_window *window = &layer->window;
  return window->x.output == 1 && window->x.padding == 0 && window->x.kernel == window->x.input &&
         window->x.dilation == 1 && window->y.dilation == 1 &&
         window->input_stride == layer->group_inputs &&
         layer->depth == window->y.kernel * window->x.input * layer->group_inputs;
}

/* Sizes the next tile to a run of such windows and returns its first, or returns NULL. */
static const int8_t *whole_rows(const conv2d_layer *layer, const int8_t *input, position *at,
                                int32_t *pixels) {
  const cm_axis *y = &layer->window.y;
  const int32_t start = at->row.y * y->stride - y->padding, room = y->input - y->kernel - start;
  if (start < 0 || room < 0) {
    *pixels = cm_min(*pixels, 2); /* gather no more than the border needs */
    return NULL;
  }
  const int32_t row_bytes = layer->window.x.input * layer->group_inputs;
  const int8_t *const first = input + (at->row.image_row + start) * row_bytes;
  *pixels = cm_min(cm_min(*pixels, room / y->stride + 1), y->output - at->row.y);
  at->row.y += *pixels - 1;
  cm_next_row(y, &at->row);
  return first;
}

static void multiply(const conv2d_layer *layer, cm_fused *gemm) {
  if (layer->multiply_last && gemm->pixels & 1) {
    if (--gemm->pixels) layer->multiply(gemm);
    gemm->patches += gemm->pixels * gemm->patch_stride;
    gemm->output += gemm->pixels * gemm->output_stride;
    gemm->pixels = 1;
    layer->multiply_last(gemm);
  } else {
    layer->multiply(gemm);
  }
}

CM_KERNEL void cm_conv2d_fused(const cm_conv2d_fused_layer *layer, const int8_t *input,
                               const int8_t *residual, int8_t *output, void *scratch,
                               int32_t first_row, int32_t rows) {
  const cm_window *window = &layer->window;
  const cm_finishing *finishing = &layer->finishing;
  const int32_t pixels = rows * window->x.output, outputs = layer->group_outputs;
  const int32_t in_place = layer->pointwise ? pixels_read_in_place(layer, pixels) : 0;
  const int reads_rows = !layer->pointwise && has_whole_rows(layer);
  int8_t *const patches = (int8_t *)scratch + layer->patches_offset;
  cm_fused gemm;
  gemm.channels = outputs, gemm.depth = layer->depth, gemm.work = scratch;
  gemm.multiplier = layer->multiplier, gemm.shift = layer->shift, gemm.offset = layer->offset;
  gemm.output_stride = finishing->add ? outputs : window->output_stride;
  position next = {cm_first_row(&window->y, first_row), 0};

  for (int32_t pixel = 0, count; pixel < pixels; pixel += count) {
    count = cm_min(layer->tile_pixels, (pixel < in_place ? in_place : pixels) - pixel);
    const int8_t *const windows = reads_rows ? whole_rows(layer, input, &next, &count) : NULL;
    if (pixel >= in_place && !windows) count = cm_min(count, layer->gathered_pixels);
    const position first = next;
    for (int32_t group = 0; group < layer->groups; group++) {
      const int8_t *channels = input + group * layer->group_inputs;
      gemm.patches = patches, gemm.patch_stride = layer->depth;
      if (pixel < in_place) {
        gemm.patches = channels + pixel * window->input_stride;
        gemm.patch_stride = window->input_stride;
      } else if (windows) {
        gemm.patches = windows;
        gemm.patch_stride = window->y.stride * window->x.input * window->input_stride;
      } else if (layer->pointwise) {
        const cm_block block = {1, count,       layer->group_inputs, 0, window->input_stride,
                                0, layer->depth};
        cm_copy_block(patches, channels + pixel * window->input_stride, &block);
      } else {
        next = first;
        gather(layer, channels, &next, count, patches);
      }

      int8_t *const to = output + pixel * window->output_stride + group * outputs;
      const cm_pixels results = {finishing->add ? (int8_t *)scratch + layer->result_offset : to,
                                 gemm.output_stride, count, outputs};
      gemm.weights = layer->weights + group * layer->group_weight_bytes;
      gemm.output = results.first, gemm.pixels = count;
      multiply(layer, &gemm);
      if (finishing->clamps) cm_clamp_pixels(&results, finishing->min, finishing->max);
      if (finishing->add) {
        const int8_t *other = residual + pixel * finishing->residual_stride + group * outputs;
        cm_add_residual(finishing, &results, other, to, window->output_stride);
      }
    }
  }
}
