/* Sums and argmax along one axis. */
#include "../include/cm_kernels.h"
#include "../include/cm_lanes.h"

#define SUMS_AT_ONCE 32

CM_KERNEL void cm_sum(const cm_reduce_layer *layer, const int8_t *input, int8_t *output) {
  const int32_t inner = layer->inner, offset = -layer->count * layer->input_zero_point;
  const cm_scaling scaling = layer->output;
  int32_t sums[SUMS_AT_ONCE];
  for (int32_t outer = 0; outer < layer->outer; outer++, input += layer->count * inner) {
    for (int32_t done = 0; done < inner; done += SUMS_AT_ONCE) {
      const int32_t channels = cm_min(SUMS_AT_ONCE, inner - done);
      const cm_region region = {1, layer->count, 0, inner, channels};
      cm_region_sum(input + done, &region, sums);
      CM_FOR_LANES(i, active, channels) {
        cm_store(output + i, cm_lanes_to_output(cm_load32(sums + i, active) + offset, &scaling),
                 active);
      }
      output += channels;
    }
  }
}

#if CM_HELIUM

/* Keys order by value, and then put the earlier position first. */
CM_INLINE cm_lanes key_of(cm_lanes value, cm_lanes position) {
  return value * (1 << 23) + ((1 << 23) - 1 - position);
}

CM_KERNEL void cm_argmax(const cm_reduce_layer *layer, const int8_t *input, int16_t *output) {
  const int32_t count = layer->count, inner = layer->inner;
  for (int32_t outer = layer->outer; outer > 0; outer--, input += count * inner, output += inner) {
    cm_lanes best = cm_splat(INT32_MIN);
    if (inner == 1) {
      CM_FOR_LANES(i, active, count) {
        const cm_lanes positions = vreinterpretq_s32_u32(vidupq_n_u32((uint32_t)i, 1));
        best = vmaxq_m_s32(best, best, key_of(cm_load(input + i, active), positions), active);
      }
      *output = (int16_t)~vmaxvq_s32(INT32_MIN, best);
      continue;
    }
    CM_FOR_LANES(column, active, inner) {
      best = cm_splat(INT32_MIN);
      for (int32_t i = 0; i < count; i++) {
        best = vmaxq_s32(best, key_of(cm_load(input + i * inner + column, active), cm_splat(i)));
      }
      cm_store16(output + column, ~best, active);
    }
  }
}

#else

CM_KERNEL void cm_argmax(const cm_reduce_layer *layer, const int8_t *input, int16_t *output) {
  const int32_t count = layer->count, inner = layer->inner;
  for (int32_t outer = 0; outer < layer->outer; outer++, input += count * inner) {
    for (int32_t column = 0; column < inner; column++) {
      int32_t best = 0, largest = input[column];
      for (int32_t i = 1; i < count; i++) {
        const int32_t value = input[i * inner + column];
        if (value > largest) best = i, largest = value;
      }
      *output++ = (int16_t)best;
    }
  }
}

#endif
