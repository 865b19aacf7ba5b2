/* Softmax and log-softmax where the input or the result is int16. */
#include "../include/cm_kernels.h"
#include "../include/cm_reciprocal.h"
#include "../include/cm_wide_lanes.h"

#define OCTAVE_BITS 24
#define LOGARITHM_BITS 20

/* In Q30, of elements that lie `below` their row's maximum. */
CM_INLINE cm_lanes exponential(const cm_decay *decay, cm_lanes below) {
  const cm_lanes distance = cm_lanes_clamp(below, 0, decay->furthest) << decay->shift;
  const cm_lanes octaves = cm_lanes_min(cm_lanes_multiply_up(distance, cm_splat(decay->multiplier)),
                                        cm_splat(31 << OCTAVE_BITS));
  const cm_lanes fraction = (octaves & ((1 << OCTAVE_BITS) - 1)) << (31 - OCTAVE_BITS);
  cm_lanes y = cm_lanes_multiply_up(cm_splat(7335626), fraction) - 57148268;
  y = cm_lanes_multiply_up(y, fraction) + 257114661;
  y = cm_lanes_multiply_up(y, fraction) - 744171333;
  y = cm_lanes_multiply_up(y, fraction) + (1 << 30);
  return y >> (octaves >> OCTAVE_BITS);
}

/* A row's sum is mantissa * 2^(octaves - 30), with the mantissa from 2^30 to 2^31. */
typedef struct {
  int32_t largest, mantissa, octaves;
} row_summary;

CM_INLINE row_summary summarise(const cm_decay *decay, const void *row, int32_t bytes,
                                int32_t length) {
  const cm_region region = {1, length, 0, bytes, 1};
  int8_t narrow;
  int16_t wide;
  if (bytes == 1) {
    cm_region_max(row, &region, &narrow);
  } else {
    cm_region_max_s16(row, &region, &wide);
  }
  const int32_t largest = bytes == 1 ? narrow : wide;

  int64_t sum = 0;
  CM_FOR_LANES(i, active, length) {
    const cm_lanes below = largest - cm_load_at(row, i, bytes, active);
    sum = cm_add_to_total(sum, exponential(decay, below), active);
  }
  int32_t octaves = 0;
  for (; sum >> 31; sum >>= 1) octaves++;
  return (row_summary){largest, (int32_t)sum, octaves};
}

CM_INLINE void softmax(const cm_wide_softmax_layer *layer, const void *input, int32_t input_bytes,
                       void *output, int32_t output_bytes) {
  const cm_decay decay = layer->decay;
  const int32_t length = layer->length, output_bits = output_bytes == 1 ? 8 : 15;
  const int32_t zero_point = output_bytes == 1 ? INT8_MIN : 0;
  for (int32_t row = 0; row < layer->rows; row++) {
    const row_summary summary = summarise(&decay, input, input_bytes, length);
    const int32_t inverse = cm_reciprocal((summary.mantissa - (1 << 30)) * 2);
    const int32_t bits = cm_min(30 - output_bits + summary.octaves, 32);
    CM_FOR_LANES(i, active, length) {
      const cm_lanes below = summary.largest - cm_load_at(input, i, input_bytes, active);
      const cm_lanes share = cm_lanes_multiply_up(exponential(&decay, below), cm_splat(inverse));
      const cm_lanes y =
          cm_lanes_min(cm_round_right(share, bits), cm_splat((1 << output_bits) - 1));
      cm_store_at(output, i, output_bytes, y + zero_point, active);
    }
    input = (const int8_t *)input + length * input_bytes;
    output = (int8_t *)output + length * output_bytes;
  }
}

/* log2 of a row's sum, a bit at a time: squaring doubles the logarithm. */
static int32_t logarithm(row_summary summary) {
  uint32_t mantissa = (uint32_t)summary.mantissa;
  int32_t result = summary.octaves;
  for (int bit = 0; bit < LOGARITHM_BITS; bit++) {
    mantissa = (uint32_t)((uint64_t)mantissa * mantissa >> 30);
    const uint32_t carry = mantissa >> 31;
    result = 2 * result + (int32_t)carry;
    mantissa >>= carry;
  }
  return result;
}

CM_INLINE void log_softmax(const cm_wide_log_softmax_layer *layer, const void *input,
                           int32_t input_bytes, void *output, int32_t output_bytes) {
  const cm_wide_log_softmax_layer log = *layer;
  const cm_lanes factor = cm_splat(log.factor);
  for (int32_t row = 0; row < log.rows; row++) {
    const row_summary summary = summarise(&log.decay, input, input_bytes, log.length);
    const int64_t exact = (int64_t)logarithm(summary) * log.octave_step >> LOGARITHM_BITS;
    const int32_t log_sum = exact < (1 << 30) ? (int32_t)exact : 1 << 30; /* far past int16 */
    const cm_lanes top = cm_weigh(cm_raise(cm_splat(summary.largest), input_bytes), factor);
    const cm_lanes at_zero = -top - log_sum;
    CM_FOR_LANES(i, active, log.length) {
      const cm_lanes x = cm_raise(cm_load_at(input, i, input_bytes, active), input_bytes);
      const cm_lanes y = cm_narrow(cm_weigh(x, factor) + at_zero, &log.output);
      cm_store_at(output, i, output_bytes, y, active);
    }
    input = (const int8_t *)input + log.length * input_bytes;
    output = (int8_t *)output + log.length * output_bytes;
  }
}

CM_ROW_KERNELS(softmax)
CM_ROW_KERNELS(log_softmax)
