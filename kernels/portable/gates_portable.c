/* helium/gates_helium.S in plain C, for hosts. Sums wrap as they do there. */
#include "../include/cm_arithmetic.h"

#if !CM_HELIUM

CM_KERNEL void cm_helium_scale_gates(const cm_gate_inputs *gates) {
  for (int32_t i = 0; i < gates->count; i++) {
    const int32_t scale = gates->per_channel ? i : 0;
    const int32_t x = cm_scale(gates->sums[i], gates->multipliers[scale], gates->shifts[scale]);
    gates->results[i] = (int32_t)((uint32_t)x + (uint32_t)gates->addends[i]);
  }
}

CM_KERNEL void cm_helium_half_tanh(const int32_t *table, int32_t *values, int32_t count,
                                   int32_t left_shift) {
  for (int32_t i = 0; i < count; i++) {
    const int32_t x = cm_clamp((int32_t)((uint32_t)values[i] << left_shift), -0xFFFF, 0xFFFF);
    const int32_t magnitude = x < 0 ? -x : x, fraction = magnitude & 0xFF;
    const int32_t below = -(int16_t)table[magnitude >> 8], above = -(table[magnitude >> 8] >> 16);
    const int32_t y = below + (((above - below) * fraction + 128) >> 8);
    values[i] = x < 0 ? -y : y;
  }
}

#endif

#if !CM_ON_DEVICE

static void dots(const cm_dots *products, int32_t bytes) {
  const int32_t run = 16 / bytes;
  const int8_t *weights = products->weights;
  for (int32_t block = 0; block < products->blocks; block++) {
    uint32_t *const sums = (uint32_t *)products->sums + 6 * block;
    for (int32_t row = 0; row < 6; row++)
      sums[row] = bytes == 1 ? ((const uint32_t *)weights)[row] : 0;
    weights += bytes == 1 ? 6 * sizeof(int32_t) : 0;
    for (int32_t step = 0; step < products->steps; step++) {
      for (int32_t row = 0; row < 6; row++) {
        for (int32_t k = step * run; k < (step + 1) * run; k++) {
          const int32_t x = bytes == 1 ? ((const int8_t *)products->vector)[k]
                                       : ((const int16_t *)products->vector)[k];
          sums[row] += (uint32_t)(x * *weights++);
        }
      }
    }
  }
}

#define TWIN(name, bytes, only_steps) \
  CM_KERNEL void cm_##name(const cm_dots *products) { dots(products, bytes); }
CM_HELIUM_DOTS(TWIN)

#endif
