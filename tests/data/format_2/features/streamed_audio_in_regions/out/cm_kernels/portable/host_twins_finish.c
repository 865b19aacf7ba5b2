/* helium/finish_helium.S and helium/linear_helium.S in plain C, for hosts. */
#include "../include/cm_finishing.h"
#include "../include/cm_nibbles.h"

#if !CM_ON_DEVICE

typedef enum { FULL, CLAMPED, RECTIFIED, SIGNED } finish_kind;

static int64_t limited(int64_t x, int64_t low, int64_t high) {
  return x < low ? low : x > high ? high : x;
}

static int64_t rounded_product(int64_t x, int64_t factor) { return (x * factor + (1 << 30)) >> 31; }

static int8_t finished(const cm_finish *finish, finish_kind kind, int32_t sum, int32_t index) {
  int64_t x = rounded_product(sum, finish->multipliers[kind >= RECTIFIED ? index : 0]);
  if (kind >= RECTIFIED) {
    const int32_t bits = -finish->shifts[index];
    x = (x - (kind == SIGNED && x < 0) + ((int64_t)1 << (bits - 1))) >> bits;
  } else {
    x = rounded_product(x, finish->factor) + finish->offset;
  }
  if (kind == FULL) return (int8_t)limited(x, INT8_MIN, INT8_MAX);
  if (kind == SIGNED) x += finish->offset;
  return (int8_t)(limited(x, 0, UINT16_MAX - finish->ceiling) + finish->ceiling + finish->lift);
}

static void finish_triples(const cm_finish *finish, finish_kind kind, const cm_sum_triples *tile) {
  for (int32_t pixel = 0; pixel < 3 * tile->triples; pixel++) {
    const int32_t *sums = tile->sums + pixel * tile->sums_stride / 4;
    for (int32_t channel = 0; channel < 8 * tile->units; channel++) {
      const int32_t place = cm_place_in_unit(channel);
      tile->output[pixel * tile->output_stride + channel] =
          finished(finish, kind, sums[place], tile->first_channel + place);
    }
  }
}

static void finish_pairs(const cm_finish *finish, finish_kind kind, const cm_sum_pairs *tile) {
  for (int32_t pair = 0; pair < tile->pairs; pair++) {
    for (int32_t pixel = 1; pixel >= 0; pixel--) {
      int8_t *output = tile->output + pair * tile->output_step + pixel * tile->second_output;
      for (int32_t channel = 0; channel < tile->channels; channel++) {
        const int32_t place = cm_place_in_unit(channel), index = tile->first_channel + place;
        const uint32_t sum = (uint32_t)tile->sums[16 * (2 * pair + pixel) + place];
        output[channel] =
            finished(finish, kind, (int32_t)(sum + (uint32_t)tile->bias[index]), index);
      }
    }
  }
}

#define TWINS(name, kind)                                                                       \
  CM_KERNEL void cm_helium_finish_triples_##name(const cm_finish *to,                           \
                                                 const cm_sum_triples *tile) {                  \
    finish_triples(to, kind, tile);                                                             \
  }                                                                                             \
  CM_KERNEL void cm_helium_finish_pairs_##name(const cm_finish *to, const cm_sum_pairs *tile) { \
    finish_pairs(to, kind, tile);                                                               \
  }
TWINS(full, FULL)
TWINS(clamped, CLAMPED)
TWINS(rectified, RECTIFIED)
TWINS(signed, SIGNED)

static void linear(const cm_linear_units_layer *layer, const int8_t *input, int8_t *output,
                   int nibbles) {
  const int32_t steps = (layer->inputs + 15) / 16;
  for (int32_t channel = 0; channel < layer->outputs; channel++) {
    const int32_t place = cm_place_in_unit(channel);
    const int8_t *four = layer->weights + place / 4 * (16 + (64 >> nibbles) * steps);
    uint32_t sum = ((const uint32_t *)four)[place % 4];
    for (int32_t k = 0; k < layer->inputs; k++) {
      const int8_t *step = four + 16 + (k / 16 + 1) % steps * (64 >> nibbles);
      const int32_t weight = nibbles ? 16 * cm_nibble(step, 16, place % 4, k % 16, 4, 16, 0)
                                     : step[place % 4 * 16 + k % 16];
      sum += (uint32_t)(input[k] * weight);
    }
    output[channel] =
        finished(&layer->finish, layer->per_channel ? SIGNED : CLAMPED, (int32_t)sum, place);
  }
}

#define LINEAR_TWIN(name, only_steps, nibbles)                                      \
  CM_KERNEL void cm_##name(const cm_linear_units_layer *layer, const int8_t *input, \
                           int8_t *output) {                                        \
    linear(layer, input, output, nibbles);                                          \
  }
CM_HELIUM_LINEARS(LINEAR_TWIN)

#endif
