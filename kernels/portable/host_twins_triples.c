/* helium/triples_helium.S in plain C, for hosts. */
#include "../include/cm_micro.h"

#if !CM_ON_DEVICE

static void multiply(const cm_triples *tile) {
  const int32_t depth = tile->depth;
  for (int32_t pixel = 0; pixel < (tile->pixels + 2) / 3 * 3; pixel++) {
    const int8_t *patch = tile->base + tile->offsets[pixel];
    for (int32_t channel = 0; channel < tile->channels; channel++) {
      const int8_t *pair = tile->weights + channel / 2 * (8 + 2 * depth);
      const int8_t *weights = pair + 8 + channel % 2 * 16;
      uint32_t sum;
      __builtin_memcpy(&sum, pair + channel % 2 * 4, sizeof sum);
      for (int32_t k = 0; k < depth; k++) sum += (uint32_t)(patch[k] * weights[k + k / 16 * 16]);
      tile->sums[pixel * tile->channels + channel] = (int32_t)sum;
    }
  }
}

#define TWIN(name, ...) \
  CM_KERNEL void cm_##name(const cm_triples *tile) { multiply(tile); }
CM_HELIUM_TRIPLES(TWIN)

#endif
