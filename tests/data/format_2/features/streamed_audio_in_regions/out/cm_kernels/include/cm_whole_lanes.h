/* More of cm_lanes.h, for arrays that are padded to whole vectors and so need no mask. */
#ifndef CM_WHOLE_LANES_H
#define CM_WHOLE_LANES_H

#include "cm_lanes.h"

#if CM_HELIUM
CM_INLINE cm_lanes cm_load_all16(const int16_t *p) { return vldrhq_s32(p); }
CM_INLINE void cm_store_all16(int16_t *p, cm_lanes x) { vstrhq_s32(p, x); }
CM_INLINE cm_lanes cm_wrapping_add(cm_lanes a, cm_lanes b) { return vaddq_s32(a, b); }
#else
CM_INLINE cm_lanes cm_load_all16(const int16_t *p) { return *p; }
CM_INLINE void cm_store_all16(int16_t *p, cm_lanes x) { *p = (int16_t)x; }
CM_INLINE cm_lanes cm_wrapping_add(cm_lanes a, cm_lanes b) {
  return (int32_t)((uint32_t)a + (uint32_t)b);
}
#endif

#endif
