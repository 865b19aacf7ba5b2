/* The positions of a row's largest elements, with no scratch.
 *
 * An element and its position make one key, so no two keys are equal. Each pass then finds the key
 * that lies least far below the last one found. Those found already wrap round, to further than
 * any.
 */
#include "../include/cm_kernels.h"
#include "../include/cm_wide_lanes.h"

#define POSITION_BITS 15
#define LAST_POSITION ((1 << POSITION_BITS) - 1)

/* How far the nearest key lies below `top`. */
CM_INLINE uint32_t nearest_below(uint32_t top, const void *input, int32_t bytes, int32_t count) {
#if CM_HELIUM
  uint32x4_t nearest = vdupq_n_u32(UINT32_MAX);
  /* Not vidup, on which GCC 15 crashes at -O1. */
  uint32x4_t below_zero = (uint32x4_t){0, 1, 2, 3} + (top - LAST_POSITION);
  CM_FOR_LANES(i, active, count) {
    const uint32x4_t values = vreinterpretq_u32_s32(cm_load_at(input, i, bytes, active));
    nearest = vminq_m_u32(nearest, nearest, below_zero - (values << POSITION_BITS), active);
    below_zero += 4;
  }
  return vminvq_u32(UINT32_MAX, nearest);
#else
  uint32_t nearest = UINT32_MAX;
  for (int32_t i = 0; i < count; i++) {
    const uint32_t key =
        ((uint32_t)cm_load_at(input, i, bytes, 1) << POSITION_BITS) + LAST_POSITION - i;
    if (top - key < nearest) nearest = top - key;
  }
  return nearest;
#endif
}

#define DEFINE_RANKING(name, type)                                                         \
  CM_KERNEL void name(const cm_ranking_layer *layer, const type *input, int16_t *output) { \
    const int32_t count = layer->count, picks = layer->picks;                              \
    for (int32_t row = layer->rows; row > 0; row--, input += count) {                      \
      uint32_t bound = 1u << 30;                                                           \
      for (int32_t pick = 0; pick < picks; pick++) {                                       \
        bound -= nearest_below(bound - 1, input, sizeof(type), count) + 1;                 \
        *output++ = (int16_t)(~bound & LAST_POSITION);                                     \
      }                                                                                    \
    }                                                                                      \
  }

DEFINE_RANKING(cm_ranking_s8, int8_t)
DEFINE_RANKING(cm_ranking_s16, int16_t)
