/* For generated code that calls kernels on a few rows at a time. */
#ifndef CM_ROWS_H
#define CM_ROWS_H

#include "cm_arithmetic.h"
#include "cm_kernels.h"

/* The first input row that an output row reads, both counted through the batch. */
CM_INLINE int32_t cm_first_input_row(const cm_axis *y, int32_t row) {
  const int32_t image = row / y->output, within = row % y->output;
  if (y->kernel == 0) return image * y->input + within * y->input / y->output;
  return image * y->input + cm_clamp(within * y->stride - y->padding, 0, y->input);
}

/* A line buffer holds rows [*first, end). Moves those from `kept` on to its start. */
static __attribute__((noinline, unused)) void cm_slide(int8_t *buffer, int32_t row_bytes,
                                                       int32_t *first, int32_t kept, int32_t end) {
  const int32_t dropped = (kept - *first) * row_bytes;
  const cm_block row = {1, 1, row_bytes, 0, 0, 0, 0};
  *first = kept;
  for (; dropped > 0 && kept < end; kept++, buffer += row_bytes) {
    cm_copy_block(buffer, buffer + dropped, &row);
  }
}

#endif
