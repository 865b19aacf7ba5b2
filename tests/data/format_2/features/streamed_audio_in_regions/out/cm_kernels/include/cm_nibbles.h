/* Where 4-bit weights lie, for the micro-kernels' twins on a host. */
#ifndef CM_NIBBLES_H
#define CM_NIBBLES_H

#include "cm_arithmetic.h"

/* Bytes are [channel / channels][k / run][channel % half][k % run], where `half` is of a block's
 * channels. The first half have the upper nibbles. An unsigned weight is stored plus 8. */
CM_INLINE int32_t cm_nibble(const int8_t *weights, int32_t depth, int32_t channel, int32_t k,
                            int32_t channels, int32_t run, int is_unsigned) {
  const int32_t half = channels / 2, block = channel / channels * half * depth;
  const uint8_t byte = (uint8_t)weights[block + (k / run * half + channel % half) * run + k % run];
  const int32_t nibble = channel % channels < half ? byte >> 4 : byte & 15;
  return (is_unsigned ? nibble : nibble ^ 8) - 8;
}

#endif
