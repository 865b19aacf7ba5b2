/* The positions of a row's largest elements, with no scratch.
 *
 * An element and its position make one key, so no two keys are equal. Each pass then finds the key
 * that lies least far below the last one found. Those found already wrap round, to further than
 * any.
 */
#include "../include/cm_kernels.h"

#define POSITION_BITS 15
#define LAST_POSITION ((1 << POSITION_BITS) - 1)

#define DEFINE_RANKING(name, type)                                                         \
  CM_KERNEL void name(const cm_ranking_layer *layer, const type *input, int16_t *output) { \
    const int32_t count = layer->count, picks = layer->picks;                              \
    for (int32_t row = layer->rows; row > 0; row--, input += count) {                      \
      uint32_t bound = 1u << 30;                                                           \
      for (int32_t pick = 0; pick < picks; pick++) {                                       \
        uint32_t nearest = UINT32_MAX;                                                     \
        for (int32_t i = 0; i < count; i++) {                                              \
          const uint32_t key = ((uint32_t)input[i] << POSITION_BITS) + LAST_POSITION - i;  \
          const uint32_t below = bound - 1 - key;                                          \
          if (below < nearest) nearest = below;                                            \
        }                                                                                  \
        bound -= nearest + 1;                                                              \
        *output++ = (int16_t)(~bound & LAST_POSITION);                                     \
      }                                                                                    \
    }                                                                                      \
  }

DEFINE_RANKING(cm_ranking_s8, int8_t)
DEFINE_RANKING(cm_ranking_s16, int16_t)
