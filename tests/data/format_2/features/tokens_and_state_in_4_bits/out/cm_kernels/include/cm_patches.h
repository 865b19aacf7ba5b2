/* Gathers a convolution's windows into patches, with their padding.
 *
 * The file that includes it first defines `widths_of(layer)` and the type `conv2d_layer`, which has
 * a `window`, `group_inputs` and a padded `depth`.
 */
#include "cm_staging.h"
#include "cm_window.h"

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
