/* For generated code that calls kernels on a few rows at a time. */
#ifndef CM_ROWS_H
#define CM_ROWS_H

#include "cm_arithmetic.h"
#include "cm_kernels.h"

/* Drops a line buffer's first rows, by moving the `kept` rows after them to its start. */
static __attribute__((noinline, unused)) void cm_slide(int8_t *buffer, int32_t row_bytes,
                                                       int32_t dropped, int32_t kept) {
  const int32_t distance = dropped * row_bytes;
  const cm_block row = {1, 1, row_bytes, 0, 0, 0, 0};
  for (; distance > 0 && kept > 0; kept--, buffer += row_bytes) {
    cm_copy_block(buffer, buffer + distance, &row);
  }
}

#endif
