/* From int32 to outputs of either width. */
#include "../include/cm_levels.h"

CM_KERNEL void cm_write_scaled(const cm_scaling *scaling, int32_t bytes, const int32_t *values,
                               int32_t count, void *output) {
  const cm_scaling to = *scaling;
  CM_FOR_LANES(i, active, count) {
    const cm_lanes y = cm_lanes_to_output(cm_load32(values + i, active), &to);
    if (bytes == 2) {
      cm_store16((int16_t *)output + i, y, active);
    } else {
      cm_store((int8_t *)output + i, y, active);
    }
  }
}
