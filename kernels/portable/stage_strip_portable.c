/* dsp/stage_strip_dsp.S in plain C. */
#include "../include/cm_strips.h"

#if !CM_DSP

CM_KERNEL void cm_stage_strip(const cm_strip_rows *strip) {
  const int32_t stride = strip->pixel_stride, columns = 2 * strip->whole_pairs;
  for (int32_t row = 0; row < strip->rows; row++) {
    uint32_t *to = strip->to + row * strip->pitch / 4;
    const int8_t *const from = strip->from + row * strip->row_stride;
    int32_t x = strip->starts_padded;
    if (x) cm_stage_pair(to, strip->padding, cm_four_bytes(from)), to += 4;
    for (; x < strip->starts_padded + columns; x += 2, to += 4) {
      cm_stage_pair(to, cm_four_bytes(from + x * stride), cm_four_bytes(from + (x + 1) * stride));
    }
    if (strip->ends_padded) cm_stage_pair(to, cm_four_bytes(from + x * stride), strip->padding);
  }
}

#endif
