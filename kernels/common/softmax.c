/* Softmax and log-softmax. The compiler tabulates the exponential, so only the division is left. */
#include "../include/cm_kernels.h"
#include "../include/cm_lanes.h"
#include "../include/cm_reciprocal.h"

#if CM_DSP
#include "../dsp/cm_dsp_rows.h"
#endif

#define SUM_BITS 19 /* fraction bits of a row's sum */

/* A row's sum is (1 + fraction / 2^31) * 2^octaves. */
typedef struct {
  int32_t largest, fraction, octaves;
} row_summary;

CM_INLINE row_summary summary_of(int32_t largest, uint32_t sum, int32_t dropped_bits) {
  const int32_t headroom = __builtin_clz(sum | 1);
  return (row_summary){largest, (int32_t)((sum << headroom) & INT32_MAX),
                       31 - SUM_BITS - headroom + dropped_bits};
}

static row_summary summarise(const cm_softmax_layer *layer, const int8_t *row) {
#if CM_DSP
  const int32_t largest = cm_row_largest(row, layer->length);
  uint64_t sum = cm_row_exponentials(*layer, row, largest, 31 - SUM_BITS);
#else
  int8_t largest;
  const cm_region region = {1, layer->length, 0, 1, 1};
  cm_region_max(row, &region, &largest);

  uint64_t sum = 0;
  CM_FOR_LANES(i, active, layer->length) {
    const cm_lanes exponential = cm_look_up32(layer->exponentials, layer->exponential_count,
                                              (int32_t)largest - cm_load(row + i, active), active);
    sum += (uint32_t)cm_total(cm_round_right(exponential, 31 - SUM_BITS));
  }
#endif
  int32_t dropped = 0;
  for (; sum >> 32; sum >>= 1) dropped++;
  return summary_of(largest, (uint32_t)sum, dropped);
}

CM_KERNEL void cm_softmax(const cm_softmax_layer *layer, const int8_t *input, int8_t *output) {
  const int32_t length = layer->length;
  for (int32_t row = 0; row < layer->rows; row++, input += length, output += length) {
    const row_summary summary = summarise(layer, input);
    const cm_lanes inverse = cm_splat(cm_reciprocal(summary.fraction));
    const int32_t bits = cm_min(23 + summary.octaves, 32);
#if CM_DSP
    cm_row_shares(*layer, input, summary.largest, inverse, bits, output);
#else
    const int32_t *const table = layer->exponentials, size = layer->exponential_count;
    CM_FOR_LANES(i, active, length) {
      const cm_lanes below = summary.largest - cm_load(input + i, active);
      const cm_lanes share = cm_lanes_multiply(cm_look_up32(table, size, below, active), inverse);
      cm_store(output + i, cm_lanes_clamp(cm_round_right(share, bits), 0, 255) - 128, active);
    }
#endif
  }
}

/* Loads that follow one another overlap. */
CM_INLINE void look_up_four(const int32_t *table, const int8_t *row, int32_t *four) {
  const int32_t a = row[0], b = row[1], c = row[2], d = row[3];
  four[0] = table[a], four[1] = table[b], four[2] = table[c], four[3] = table[d];
}

CM_INLINE uint32_t in_sum(int32_t exponential) {
  return ((uint32_t)exponential + (1u << (30 - SUM_BITS))) >> (31 - SUM_BITS);
}

CM_INLINE uint32_t sum_by_table(const int32_t *table, const int8_t *row, int32_t length) {
  const int8_t *const end = row + length;
  uint32_t sum = 0;
  for (const int8_t *const fours_end = row + (length & ~3); row != fours_end; row += 4) {
    int32_t four[4];
    look_up_four(table, row, four);
    sum += in_sum(four[0]) + in_sum(four[1]) + in_sum(four[2]) + in_sum(four[3]);
  }
  while (row != end) sum += in_sum(table[*row++]);
  return sum;
}

static __attribute__((noinline)) void shares_by_table(const int32_t *table, const int8_t *row,
                                                      int32_t length, int32_t inverse, int32_t bits,
                                                      int8_t *output) {
  const int8_t *const end = row + length;
  for (const int8_t *const fours_end = row + (length & ~3); row != fours_end;
       row += 4, output += 4) {
    int32_t four[4];
    look_up_four(table, row, four);
    output[0] = cm_share(four[0], inverse, bits), output[1] = cm_share(four[1], inverse, bits);
    output[2] = cm_share(four[2], inverse, bits), output[3] = cm_share(four[3], inverse, bits);
  }
  while (row != end) *output++ = cm_share(table[*row++], inverse, bits);
}

/* A table for every int8 difference needs no check of its end, and a short row no wide sum. */
CM_KERNEL void cm_softmax_tabled(const cm_tabled_softmax_layer *layer, const int8_t *input,
                                 int8_t *output) {
  const int32_t length = layer->length;
  for (int32_t row = 0; row < layer->rows; row++, input += length, output += length) {
#if CM_DSP
    const int32_t largest = cm_row_largest(input, length);
#else
    int8_t largest;
    cm_region_max(input, &(cm_region){1, length, 0, 1, 1}, &largest);
#endif
    /* The place of 0, which is past the table's end if the whole row is negative. */
    const int32_t *const by_value =
        (const int32_t *)((uintptr_t)layer->exponentials + 4u * (uint32_t)(255 - largest));
    const row_summary summary = summary_of(largest, sum_by_table(by_value, input, length), 0);
    shares_by_table(by_value, input, length, cm_reciprocal(summary.fraction),
                    cm_min(23 + summary.octaves, 32), output);
  }
}

/* log2(1 + x) in Q16, a bit at a time: squaring doubles the logarithm. */
static int32_t logarithm(int32_t x) {
  uint32_t mantissa = ((uint32_t)x >> 16) + (1u << 15);
  int32_t result = 0;
  for (int bit = 0; bit < 16; bit++) {
    mantissa = mantissa * mantissa >> 15;
    const uint32_t carry = mantissa >> 16;
    result = 2 * result + (int32_t)carry;
    mantissa >>= carry;
  }
  return result;
}

CM_KERNEL void cm_log_softmax(const cm_softmax_layer *layer, const int8_t *input, int8_t *output) {
  const int32_t length = layer->length, step = layer->input_step;
  const int32_t zero_point = layer->output_zero_point;
  for (int32_t row = 0; row < layer->rows; row++, input += length, output += length) {
    const row_summary summary = summarise(layer, input);
    const int64_t octaves = summary.octaves * 65536 + logarithm(summary.fraction);
    const int64_t exact = octaves * layer->octave_step >> 16;
    const int32_t log_sum = exact < (1 << 25) ? (int32_t)exact : 1 << 25; /* far past int8 */
    CM_FOR_LANES(i, active, length) {
      const cm_lanes x = (cm_load(input + i, active) - summary.largest) * step - log_sum;
      cm_store(output + i, cm_lanes_clamp(cm_round_right(x, 16) + zero_point, INT8_MIN, INT8_MAX),
               active);
    }
  }
}
