/* Where a sliding window meets its input. */
#ifndef CM_WINDOW_H
#define CM_WINDOW_H

#include "cm_arithmetic.h"
#include "cm_kernels.h"

/* The taps [first, end) of one window that fall inside the input, and where the first one falls. */
typedef struct {
  int32_t first, end, position;
} cm_taps;

CM_INLINE cm_taps cm_taps_inside(const cm_axis *axis, int32_t output) {
  cm_taps taps = {0, axis->kernel, output * axis->stride - axis->padding};
  int32_t last = taps.position + (axis->kernel - 1) * axis->dilation;
  for (; taps.position < 0; taps.position += axis->dilation) taps.first++;
  for (; last >= axis->input; last -= axis->dilation) taps.end--;
  return taps;
}

/* An output row, and where its image starts, in rows from the `input` that the kernel was given. */
typedef struct {
  int32_t y, image_row;
} cm_row;

CM_INLINE cm_row cm_first_row(const cm_axis *y, int32_t first_row) {
  while (first_row >= y->output) first_row -= y->output;
  const cm_row row = {first_row, -cm_clamp(first_row * y->stride - y->padding, 0, y->input)};
  return row;
}

CM_INLINE void cm_next_row(const cm_axis *y, cm_row *row) {
  if (++row->y == y->output) {
    row->y = 0;
    row->image_row += y->input;
  }
}

#endif
