/* Reads rows at positions that depend on the data. */
#include "../include/cm_arithmetic.h"
#include "../include/cm_kernels.h"

CM_KERNEL void cm_take(const cm_take_layer *layer, const void *input, const int16_t *positions,
                       void *output) {
  const int32_t count = layer->count, picks = layer->picks, bytes = layer->row_bytes;
  const cm_block block = {.planes = 1, .rows = 1, .bytes = bytes};
  const int8_t *table = input;
  int8_t *to = output;
  for (int32_t outer = layer->outer; outer > 0; outer--, table += count * bytes) {
    for (int32_t pick = 0; pick < picks; pick++, to += bytes) {
      const int32_t given = *positions++;
      const int32_t position = given < 0 ? cm_max(given + count, 0) : cm_min(given, count - 1);
      const int8_t *from = table + position * bytes;
      if (bytes <= 2) {
        to[0] = from[0];
        to[bytes - 1] = from[bytes - 1];
      } else {
        cm_copy_block(to, from, &block);
      }
    }
  }
}
