/* Bringing input into scratch, in the width that a micro-kernel reads. */
#ifndef CM_STAGING_H
#define CM_STAGING_H

#include "cm_kernels.h"

#define CM_ALL_INT8 ((cm_widths){1, 1, 1, 1})

/* `block->bytes` counts the input's. An input that is widened loses its zero point. */
CM_INLINE void cm_stage(int8_t *to, const int8_t *from, const cm_block *block,
                        const cm_window *window, cm_widths widths) {
#ifdef CM_STAGES_ONLY_INT8 /* an unoptimised build would keep the call, and fail to link */
  (void)window, (void)widths;
#else
  if (widths.input != widths.staged) {
    cm_widen_block((int16_t *)to, from, block, window->input_zero_point);
    return;
  }
#endif
  cm_copy_block(to, from, block);
}

CM_INLINE void cm_stage_padding(int8_t *to, int32_t bytes, const cm_window *window,
                                cm_widths widths) {
  cm_fill(to, widths.staged == 1 ? window->input_zero_point : 0, bytes);
}

#endif
