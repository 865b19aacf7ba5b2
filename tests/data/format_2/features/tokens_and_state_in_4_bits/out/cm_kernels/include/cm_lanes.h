/* Lanes of int32: four on Helium and one elsewhere, so that a simple loop is written once.
 * `+`, `-` and `*` work on them, also with an int32_t. Inactive lanes load as 0 and store nothing.
 */
#ifndef CM_LANES_H
#define CM_LANES_H

#include "cm_arithmetic.h"

#if CM_HELIUM
#include <arm_mve.h>

#define CM_LANE_COUNT 4
typedef int32x4_t cm_lanes;
typedef mve_pred16_t cm_active;

CM_INLINE cm_active cm_first_lanes(int32_t count) { return vctp32q((uint32_t)count); }
CM_INLINE cm_lanes cm_splat(int32_t x) { return vdupq_n_s32(x); }
CM_INLINE cm_lanes cm_load(const int8_t *p, cm_active a) { return vldrbq_z_s32(p, a); }
CM_INLINE cm_lanes cm_load16(const int16_t *p, cm_active a) { return vldrhq_z_s32(p, a); }
CM_INLINE cm_lanes cm_load32(const int32_t *p, cm_active a) { return vldrwq_z_s32(p, a); }
CM_INLINE void cm_store(int8_t *p, cm_lanes x, cm_active a) { vstrbq_p_s32(p, x, a); }
CM_INLINE void cm_store16(int16_t *p, cm_lanes x, cm_active a) { vstrhq_p_s32(p, x, a); }
CM_INLINE void cm_store32(int32_t *p, cm_lanes x, cm_active a) { vstrwq_p_s32(p, x, a); }
CM_INLINE cm_lanes cm_look_up16(const int16_t *table, cm_lanes index) {
  return vldrhq_gather_shifted_offset_s32(table, vreinterpretq_u32_s32(index));
}
/* 0 where the index is `size` or more. */
CM_INLINE cm_lanes cm_look_up32(const int32_t *table, int32_t size, cm_lanes index, cm_active a) {
  return vldrwq_gather_shifted_offset_z_s32(table, vreinterpretq_u32_s32(index),
                                            vcmpltq_m_n_s32(index, size, a));
}
CM_INLINE int32_t cm_total(cm_lanes x) { return vaddvq_s32(x); }
CM_INLINE cm_lanes cm_if_negative(cm_lanes x, cm_lanes then, cm_lanes otherwise) {
  return vpselq_s32(then, otherwise, vcmpltq_n_s32(x, 0));
}
CM_INLINE cm_lanes cm_lanes_clamp(cm_lanes x, int32_t min, int32_t max) {
  return vminq_s32(vmaxq_s32(x, vdupq_n_s32(min)), vdupq_n_s32(max));
}
CM_INLINE cm_lanes cm_lanes_multiply(cm_lanes x, cm_lanes by) { return vqrdmulhq_s32(x, by); }
CM_INLINE cm_lanes cm_round_right(cm_lanes x, int32_t bits) { return vrshlq_n_s32(x, -bits); }
CM_INLINE cm_lanes cm_lanes_scale(cm_lanes x, cm_lanes multiplier, cm_lanes shift) {
  const cm_lanes right = vminq_s32(shift, vdupq_n_s32(0));
  x = vqrdmulhq_s32(vqshlq_s32(x, shift - right), multiplier);
  /* VRSHL rounds ties up. Taking 1 from negative lanes first makes them round away from zero. */
  return vrshlq_s32(x + vshrq_n_s32(x & right, 31), right);
}

#else

#define CM_LANE_COUNT 1
typedef int32_t cm_lanes;
typedef int cm_active;

#define cm_first_lanes(count) 1
#define cm_splat(x) (x)
#define cm_load(p, active) ((void)(active), (int32_t)(p)[0])
#define cm_load16 cm_load
#define cm_load32 cm_load
#define cm_store(p, x, active) ((void)(active), *(p) = (int8_t)(x))
#define cm_store16(p, x, active) ((void)(active), *(p) = (int16_t)(x))
#define cm_store32(p, x, active) ((void)(active), *(p) = (x))
#define cm_total(x) (x)
#define cm_lanes_clamp cm_clamp
#define cm_lanes_multiply cm_multiply_signed
#define cm_lanes_scale cm_scale
CM_INLINE cm_lanes cm_look_up16(const int16_t *table, cm_lanes index) { return table[index]; }
CM_INLINE cm_lanes cm_look_up32(const int32_t *table, int32_t size, cm_lanes index, cm_active a) {
  return a && index < size ? table[index] : 0;
}
CM_INLINE cm_lanes cm_if_negative(cm_lanes x, cm_lanes then, cm_lanes otherwise) {
  return x < 0 ? then : otherwise;
}
/* x / 2^bits with ties rounded up, for bits from 1 to 32. */
CM_INLINE cm_lanes cm_round_right(cm_lanes x, int32_t bits) {
  const int32_t halves = x >> (bits - 1);
  return (halves >> 1) + (halves & 1);
}

#endif

/* A loop over `count` elements, with `i` the first of each group of lanes and `active` its mask. */
#define CM_FOR_LANES(i, active, count)                                                      \
  for (int32_t i = 0, active = 0; i < (count) && (active = cm_first_lanes((count) - i), 1); \
       i += CM_LANE_COUNT)

CM_INLINE cm_lanes cm_lanes_to_output(cm_lanes x, const cm_scaling *to) {
  x = cm_lanes_scale(x, cm_splat(to->multiplier), cm_splat(to->shift));
  return cm_lanes_clamp(x, to->min - to->zero_point, to->max - to->zero_point) + to->zero_point;
}

#endif
