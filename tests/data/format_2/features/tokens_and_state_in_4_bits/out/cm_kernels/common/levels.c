/* The logarithm or a power of wide sums. */
#include "../include/cm_levels.h"

CM_KERNEL void cm_write_levels(const cm_level *level, int32_t *values, const int32_t *offsets,
                               int32_t count, void *output) {
  /* In several short loops, each of which keeps its constants in registers. */
  if (offsets) {
    CM_FOR_LANES(i, active, count) {
      const cm_lanes sum =
          cm_rough_sum(cm_load32(values + i, active), cm_load32(offsets + i, active));
      cm_store32(values + i, sum, active);
    }
  } else {
    const cm_lanes offset = cm_splat(level->offsets[0]);
    CM_FOR_LANES(i, active, count) {
      cm_store32(values + i, cm_rough_sum(cm_load32(values + i, active), offset), active);
    }
  }
  const cm_level to = *level;
  CM_FOR_LANES(i, active, count) {
    const cm_lanes log = cm_true_log(to.to_logarithm, cm_load32(values + i, active));
    const cm_lanes x = (cm_lanes_greatest(log, cm_splat(to.floor)) - to.origin) * to.sign;
    cm_store32(values + i, cm_lanes_scale(x, cm_splat(to.multiplier), cm_splat(to.shift)), active);
  }
  if (to.is_power) {
    CM_FOR_LANES(i, active, count) {
      const cm_lanes log = cm_load32(values + i, active);
      cm_store32(values + i, cm_power_of_two(to.from_logarithm, log), active);
    }
  }
  CM_FOR_LANES(i, active, count) {
    const cm_lanes x = cm_load32(values + i, active);
    const cm_lanes y = cm_lanes_clamp(x, to.min - to.bias, to.max - to.bias) + to.bias;
    if (to.output_bytes == 2) {
      cm_store16((int16_t *)output + i, y, active);
    } else {
      cm_store((int8_t *)output + i, y, active);
    }
  }
}
