/* An int8 matrix times an int16 vector, two rows at a time. */
#include "../include/cm_arithmetic.h"

#if CM_PORTABLE

#define STEP(k)                         \
  do {                                  \
    const int32_t x = at[k];            \
    CM_ACCUMULATE(first, x, above[k]);  \
    CM_ACCUMULATE(second, x, below[k]); \
  } while (0)

CM_KERNEL void cm_matvec(const int8_t *matrix, const int16_t *vector, int32_t *sums, int32_t rows,
                         int32_t depth) {
  const int16_t *const fours_end = vector + (depth & ~3), *const end = vector + depth;
  for (int32_t row = 0; row < rows; row += 2) {
    const int32_t next = cm_min(row + 1, rows - 1); /* an odd last row is its own partner */
    const int8_t *above = matrix + row * depth, *below = matrix + next * depth;
    const int16_t *at = vector;
    int32_t first = 0, second = 0;
    for (; at != fours_end; at += 4, above += 4, below += 4) {
      STEP(0);
      STEP(1);
      STEP(2);
      STEP(3);
    }
    for (; at != end; at++, above++, below++) STEP(0);
    sums[row] = first, sums[next] = second;
  }
}

#endif
