/* What the fused micro-kernels leave undone: a clamp that is narrower than int8, and an add. */
#include "../include/cm_arithmetic.h"

#if CM_DSP
#include "../dsp/cm_dsp.h"
#endif

CM_KERNEL void cm_clamp_pixels(const cm_pixels *pixels, int32_t min, int32_t max) {
  const int is_dense = pixels->stride == pixels->channels;
  const int32_t runs = is_dense ? 1 : pixels->count;
  const int32_t bytes = is_dense ? pixels->count * pixels->channels : pixels->channels;
  for (int32_t run = 0; run < runs; run++) {
    int8_t *at = pixels->first + run * pixels->stride, *const end = at + bytes;
#if CM_DSP
    const uint32_t lows = (uint8_t)min * 0x01010101u, highs = (uint8_t)max * 0x01010101u;
    for (int8_t *const words_end = at + (bytes & ~3); at != words_end; at += 4) {
      const uint32_t four = cm_min_bytes(cm_max_bytes(cm_word(at), lows), highs);
      __builtin_memcpy(at, &four, 4);
    }
#endif
    for (; at != end; at++) *at = (int8_t)cm_clamp(*at, min, max);
  }
}

CM_KERNEL void cm_add_residual(const cm_finishing *finishing, const cm_pixels *results,
                               const int8_t *residual, int8_t *output, int32_t output_stride) {
  const int32_t channels = results->channels;
  if (results->stride == channels && output_stride == channels &&
      finishing->residual_stride == channels) {
    finishing->add_span(finishing->add, results->first, residual, output,
                        results->count * channels);
    return;
  }
  for (int32_t pixel = 0; pixel < results->count; pixel++) {
    finishing->add_span(finishing->add, results->first + pixel * results->stride,
                        residual + pixel * finishing->residual_stride,
                        output + pixel * output_stride, channels);
  }
}
