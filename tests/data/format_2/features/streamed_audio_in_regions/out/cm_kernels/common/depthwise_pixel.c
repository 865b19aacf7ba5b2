/* A depthwise filter with one output pixel, as a streamed layer has. Each weight is used once, so
 * nothing is gained by gathering the input or by keeping weights in registers. */
#include "../include/cm_kernels.h"
#include "../include/cm_lanes.h"

/* `weights` has 8 for each tap. */
CM_INLINE void sum_8(const int8_t *x, int32_t stride, const int8_t *weights, int32_t taps,
                     int32_t *sums) {
#if CM_HELIUM
  int32x4x2_t total = {{vdupq_n_s32(0), vdupq_n_s32(0)}}; /* the even channels, and the odd */
  for (;; x += stride, weights += 8) {
    const int16x8_t a = vldrbq_s16(x), b = vldrbq_s16(weights);
    total.val[0] += vmullbq_int_s16(a, b);
    total.val[1] += vmulltq_int_s16(a, b);
    if (--taps == 0) break;
  }
  vst2q_s32(sums, total);
#else
  for (int32_t half = 0; half < 8; half += 4) {
    const int8_t *a = x + half, *b = weights + half;
    int32_t first = 0, second = 0, third = 0, fourth = 0;
    for (int32_t left = taps;; a += stride, b += 8) {
      first += a[0] * b[0];
      second += a[1] * b[1];
      third += a[2] * b[2];
      fourth += a[3] * b[3];
      if (--left == 0) break;
    }
    sums[half] = first, sums[half + 1] = second, sums[half + 2] = third, sums[half + 3] = fourth;
  }
#endif
}

CM_KERNEL void cm_depthwise_pixel(const cm_depthwise_pixel_layer *layer, const int8_t *input,
                                  int8_t *output, void *scratch) {
  const int32_t taps = layer->taps, stride = layer->input_stride, step = layer->tile_channels;
  const int8_t *weights = layer->weights;
  int32_t *const sums = scratch;
  cm_tile tile = {sums, step, output, 0, 1, step, 0};
  for (int32_t done = 0; done < layer->channels; done += step) {
    tile.channels = cm_min(step, layer->channels - done);
    tile.first_channel = done;
    tile.output = output + done;
    for (int32_t i = 0; i < tile.channels; i += 8, weights += 8 * taps) {
      sum_8(input + done + i, stride, weights, taps, sums + i);
    }
    layer->rescale.run(&layer->rescale, &tile);
  }
}
