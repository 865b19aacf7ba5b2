/* An int8 matrix times an int16 vector. */
#include "../include/cm_micro.h"

#if CM_PORTABLE

CM_KERNEL void cm_matvec(const int8_t *matrix, const int16_t *vector, int32_t *sums, int32_t rows,
                         int32_t depth) {
  for (int32_t row = 0; row < rows; row++, matrix += depth) {
    int32_t sum = 0;
    for (int32_t k = 0; k < depth; k++) sum += matrix[k] * vector[k];
    sums[row] = sum;
  }
}

#endif
