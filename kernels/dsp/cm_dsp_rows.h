/* The loops along a row of a softmax and of a layer normalisation, with the same bits as the plain
 * ones in common/. */
#ifndef CM_DSP_ROWS_H
#define CM_DSP_ROWS_H

#include "../include/cm_arithmetic.h"
#include "../include/cm_halves.h"
#include "../include/cm_kernels.h"
#include "../include/cm_reciprocal.h"
#include "cm_dsp.h"

CM_INLINE int32_t cm_row_largest(const int8_t *row, int32_t length) {
  const int8_t *const end = row + length;
  uint32_t four = 0x80808080u;
  for (const int8_t *const fours_end = row + (length & ~3); row != fours_end; row += 4)
    four = cm_max_bytes(four, cm_word(row));
  four = cm_max_bytes(four, four >> 16);
  int32_t largest = cm_max((int8_t)four, (int8_t)(four >> 8));
  while (row != end) largest = cm_max(largest, *row++);
  return largest;
}

CM_INLINE uint32_t cm_exponential(const cm_softmax_layer *layer, int32_t below) {
  return below < layer->exponential_count ? (uint32_t)layer->exponentials[below] : 0;
}

/* Of exponentials that are rounded by `bits`, which is at least 2. */
CM_INLINE uint64_t cm_row_exponentials(cm_softmax_layer layer, const int8_t *row, int32_t largest,
                                       int32_t bits) {
#define ROUNDED(below) ((cm_exponential(&layer, below) + (1u << (bits - 1))) >> bits)
  const int8_t *const end = row + layer.length;
  uint64_t sum = 0;
  for (const int8_t *const fours_end = row + (layer.length & ~3); row != fours_end; row += 4) {
    const int32_t a = row[0], b = row[1], c = row[2], d = row[3];
    sum +=
        ROUNDED(largest - a) + ROUNDED(largest - b) + ROUNDED(largest - c) + ROUNDED(largest - d);
  }
  for (; row != end; row++) sum += ROUNDED(largest - *row);
#undef ROUNDED
  return sum;
}

CM_INLINE void cm_row_shares(cm_softmax_layer layer, const int8_t *row, int32_t largest,
                             int32_t inverse, int32_t bits, int8_t *output) {
  for (const int8_t *const end = row + (layer.length & ~1); row != end; row += 2, output += 2) {
    const uint32_t a = cm_exponential(&layer, largest - row[0]);
    const uint32_t b = cm_exponential(&layer, largest - row[1]);
    output[0] = cm_share(a, inverse, bits), output[1] = cm_share(b, inverse, bits);
  }
  if (layer.length & 1) *output = cm_share(cm_exponential(&layer, largest - *row), inverse, bits);
}

/* Returns the sum. */
CM_INLINE int32_t cm_row_moments(const int8_t *row, int32_t length, int32_t *squares) {
  const int8_t *const end = row + length;
  uint32_t sum = 0, squared = 0;
  for (const int8_t *const fours_end = row + (length & ~3); row != fours_end; row += 4) {
    const uint32_t four = cm_word(row), even = cm_even_bytes(four), odd = cm_odd_bytes(four);
    sum = cm_add_half_products(sum, cm_halves_add(even, odd), 0x10001);
    squared = cm_add_half_products(cm_add_half_products(squared, even, even), odd, odd);
  }
  for (; row != end; row++) sum += (uint32_t)*row, squared += (uint32_t)(*row * *row);
  *squares = (int32_t)squared;
  return (int32_t)sum;
}

/* Nothing here can overflow, since `shift` came from this row's own variance. `is_down` says
 * whether it is negative, and is a constant where this is inlined. It leaves out the clamp. */
CM_INLINE void cm_row_normalised(const cm_layer_norm_layer *norm, const int8_t *row, int32_t sum,
                                 int32_t inverse, int32_t shift, int is_down, int8_t *output) {
  const int32_t *gain = norm->gain, *offset = norm->offset, up = is_down ? 1 : shift + 1;
  const int32_t last_shift = norm->shift - 1, last_offset = 2 * norm->output_zero_point + 1;
  const uint32_t factor = (uint32_t)norm->length << up, mean = (uint32_t)sum << up;
  int8_t *const end = output + norm->length;
  do {
    const uint32_t centred = (uint32_t)*row++ * factor - mean;
    const int32_t normalised = is_down ? cm_round_twice(centred, inverse, 1u << ~shift) >> -shift
                                       : cm_add_rounded_product(0, centred, inverse);
    int32_t y = cm_add_rounded_product(*offset++, (uint32_t)normalised << 1, *gain++) >> last_shift;
    __asm__("qadd %0, %0, %1" : "+r"(y) : "r"(last_offset));
    *output++ = (int8_t)cm_saturated_half(y);
  } while (output != end);
}

#endif
