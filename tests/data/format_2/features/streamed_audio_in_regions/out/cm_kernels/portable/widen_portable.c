/* Copying int8 runs into int16. */
#include "../include/cm_micro.h"

#if !CM_HELIUM

CM_KERNEL void cm_widen_block(int16_t *to, const int8_t *from, const cm_block *block,
                              int32_t zero_point) {
  for (int32_t plane = 0; plane < block->planes; plane++) {
    for (int32_t row = 0; row < block->rows; row++) {
      const int8_t *in = from + plane * block->from_plane + row * block->from_row;
      const int8_t *const end = in + block->bytes;
      int16_t *out = (int16_t *)((int8_t *)to + plane * block->to_plane + row * block->to_row);
      do {
        *out++ = (int16_t)(*in++ - zero_point);
      } while (in != end);
    }
  }
}

#endif
