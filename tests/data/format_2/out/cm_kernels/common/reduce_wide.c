/* Sums and argmax along one axis, where the input or a sum is int16. */
#include "../include/cm_kernels.h"
#include "../include/cm_wide_lanes.h"

#define SUMS_AT_ONCE 32

CM_INLINE void store_sums(const cm_wide_sum_layer *layer, const int32_t *sums, int32_t offset,
                          int32_t count, void *output, int32_t first) {
  const cm_scaling scaling = layer->reduce.output;
  const int32_t bytes = layer->output_bytes;
  CM_FOR_LANES(i, active, count) {
    const cm_lanes y = cm_lanes_to_output(cm_load32(sums + i, active) + offset, &scaling);
    cm_store_at(output, first + i, bytes, y, active);
  }
}

CM_KERNEL void cm_sum_s8_wide(const cm_wide_sum_layer *layer, const int8_t *input, void *output) {
  const int32_t count = layer->reduce.count, inner = layer->reduce.inner;
  int32_t sums[SUMS_AT_ONCE];
  for (int32_t outer = 0; outer < layer->reduce.outer; outer++, input += count * inner) {
    for (int32_t done = 0; done < inner; done += SUMS_AT_ONCE) {
      const cm_region region = {1, count, 0, inner, cm_min(SUMS_AT_ONCE, inner - done)};
      cm_region_sum(input + done, &region, sums);
      store_sums(layer, sums, -count * layer->reduce.input_zero_point, region.channels, output,
                 outer * inner + done);
    }
  }
}

static void sum_in_blocks(const cm_wide_sum_layer *layer, const int16_t *input, cm_region region,
                          int32_t *sums) {
  const int32_t count = region.columns, bits = layer->dropped_bits;
  int32_t block[SUMS_AT_ONCE];
  for (int32_t start = 0; start < count; start += CM_SUM_BLOCK) {
    region.columns = cm_min(CM_SUM_BLOCK, count - start);
    cm_region_sum_s16(input + start * layer->reduce.inner, &region, block);
    CM_FOR_LANES(i, active, region.channels) {
      const cm_lanes part = cm_round_right(cm_load32(block + i, active), bits);
      cm_store32(sums + i, start ? cm_load32(sums + i, active) + part : part, active);
    }
  }
}

CM_KERNEL void cm_sum_s16(const cm_wide_sum_layer *layer, const int16_t *input, void *output) {
  const int32_t count = layer->reduce.count, inner = layer->reduce.inner;
  int32_t sums[SUMS_AT_ONCE];
  for (int32_t outer = 0; outer < layer->reduce.outer; outer++, input += count * inner) {
    for (int32_t done = 0; done < inner; done += SUMS_AT_ONCE) {
      const cm_region region = {1, count, 0, 2 * inner, cm_min(SUMS_AT_ONCE, inner - done)};
      if (layer->dropped_bits) {
        sum_in_blocks(layer, input + done, region, sums);
      } else {
        cm_region_sum_s16(input + done, &region, sums);
      }
      store_sums(layer, sums, 0, region.channels, output, outer * inner + done);
    }
  }
}

/* Keys order by value, and then put the earlier position first. */
CM_INLINE cm_lanes key_of(cm_lanes value, cm_lanes position) {
  return value * 65536 + (65535 - position);
}

CM_KERNEL void cm_argmax_s16(const cm_reduce_layer *layer, const int16_t *input, int16_t *output) {
  const int32_t count = layer->count, inner = layer->inner;
  for (int32_t outer = 0; outer < layer->outer; outer++, input += count * inner, output += inner) {
#if CM_HELIUM
    if (inner == 1) {
      int32_t best = INT32_MIN;
      CM_FOR_LANES(i, active, count) {
        const cm_lanes positions = vreinterpretq_s32_u32(vidupq_n_u32((uint32_t)i, 1));
        best = vmaxvq_p_s32(best, key_of(cm_load16(input + i, active), positions), active);
      }
      *output = (int16_t)~best;
      continue;
    }
#endif
    CM_FOR_LANES(column, active, inner) {
      cm_lanes best = cm_splat(INT32_MIN);
      for (int32_t i = 0; i < count; i++) {
        const cm_lanes x = cm_load16(input + i * inner + column, active);
        best = cm_lanes_max(best, key_of(x, cm_splat(i)));
      }
      cm_store16(output + column, ~best, active);
    }
  }
}
