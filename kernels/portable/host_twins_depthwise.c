/* helium/squares_helium.S and helium/planes_helium.S in plain C, for hosts. */
#include "../include/cm_finishing.h"

#if !CM_ON_DEVICE

static int32_t square_input(const cm_squares *strip, int32_t row, int32_t column, int32_t channel) {
  const int8_t *const rows[] = {strip->row0, strip->row1, strip->row2, strip->row3};
  const int32_t steps[] = {strip->step0, strip->step1, strip->step2, strip->step3};
  column -= strip->left;
  if (column < 0 || column >= strip->inside) return strip->zero_point;
  return rows[row][column * steps[row] + strip->first_channel + channel];
}

static void squares(const cm_squares *strip, int32_t stride, int32_t columns) {
  const int32_t rows = stride == 1 ? 2 : 1;
  for (int32_t pixel = 0; pixel < strip->tiles * columns * rows; pixel++) {
    for (int32_t channel = 0; channel < strip->channels; channel++) {
      const int32_t place = cm_place_in_unit(channel);
      int32_t sum = 0;
      for (int32_t y = 0; y < 3; y++) {
        for (int32_t x = 0; x < 3; x++) {
          sum += square_input(strip, pixel % rows + y, pixel / rows * stride + x, channel) *
                 strip->weights[16 * place + 4 + 4 * x + y];
        }
      }
      strip->sums[16 * pixel + place] = sum;
    }
  }
}

#define SQUARES_TWIN(name, stride, columns) \
  CM_KERNEL void cm_##name(const cm_squares *strip) { squares(strip, stride, columns); }
CM_HELIUM_SQUARES(SQUARES_TWIN)

static void planes(const cm_planes *strip, int32_t depth) {
  for (int32_t channel = 0; channel < strip->channels; channel++) {
    const int32_t place = cm_place_in_unit(channel);
    int8_t *const plane = strip->planes + place * strip->pitch;
    const int8_t *const weights = strip->weights + place / 2 * 2 * depth + place % 2 * 16;
    for (int32_t i = 0; i < strip->pitch; i++) {
      const int32_t offset = strip->offsets[i];
      plane[i] =
          offset == strip->padding ? (int8_t)strip->zero_point : strip->input[offset + channel];
    }
    for (int32_t pixel = 0; pixel < strip->pixels; pixel++) {
      int32_t sum = 0;
      for (int32_t k = 0; k < depth; k++) {
        sum += plane[pixel * strip->step + k] * weights[k + k / 16 * 16];
      }
      strip->sums[16 * pixel + place] = sum;
    }
  }
}

#define PLANES_TWIN(name, depth) \
  CM_KERNEL void cm_##name(const cm_planes *strip) { planes(strip, depth); }
CM_HELIUM_PLANES(PLANES_TWIN)

#endif
