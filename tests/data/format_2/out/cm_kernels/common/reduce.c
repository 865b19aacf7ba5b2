/* Sums and argmax along one axis. */
#include "../include/cm_arithmetic.h"
#include "../include/cm_kernels.h"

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
      for (int32_t i = 0; i < channels; i++) {
        *output++ = (int8_t)cm_to_output(sums[i] + offset, &scaling);
      }
    }
  }
}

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
