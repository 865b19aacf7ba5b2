/* Softmax, log-softmax and L2 normalisation, as TensorFlow Lite Micro rounds them.
 * ops/tflite/rows.py explains the arithmetic and its constants. */
#include "../include/cm_reciprocal.h"
#include "../include/cm_tflite.h"

#define ROOT_HALF 1518500250 /* in Q31 */

CM_INLINE cm_lanes between(const int16_t *knots, cm_lanes position) {
  position = cm_lanes_clamp(position, 0, 0xFFFF);
  const cm_lanes below = cm_look_up16(knots, position >> 7);
  const cm_lanes above = cm_look_up16(knots + 1, position >> 7);
  return below + (((above - below) * (position & 0x7F) + 64) >> 7);
}

CM_KERNEL void cm_tflite_softmax_16(const cm_tflite_softmax_16_layer *layer, const int16_t *input,
                                    int16_t *output) {
  const cm_tflite_softmax_16_layer p = *layer;
  const cm_region region = {1, p.length, 0, 2, 1};
  for (int32_t row = 0; row < p.rows; row++, input += p.length, output += p.length) {
    int16_t largest;
    cm_region_max_s16(input, &region, &largest);
    CM_FOR_LANES(i, active, p.length) {
      const cm_lanes below =
          cm_lanes_min(cm_load16(input + i, active) - (int32_t)largest, cm_splat(0));
      const cm_lanes scaled = cm_lanes_scale(below, cm_splat(p.multiplier), cm_splat(p.shift));
      cm_store16(output + i, between(p.exponentials, scaled + 0xFFFF), active);
    }
    int32_t total;
    cm_region_sum_s16(output, &region, &total);
    total = cm_max(total, 2);
    const int32_t zeros = __builtin_clz((uint32_t)total);
    const int32_t position = (((total << (zeros - 1) >> 13) + 1) >> 1) - (1 << 16);
    const cm_lanes inverse = between(p.reciprocals, cm_splat(position));
    CM_FOR_LANES(i, active, p.length) {
      const cm_lanes y = cm_round_right(cm_load16(output + i, active) * inverse, 31 - zeros);
      cm_store16(output + i, cm_lanes_min(y, cm_splat(INT16_MAX)), active);
    }
  }
}

CM_INLINE cm_lanes exponential(const cm_tflite_softmax_8_layer *layer, cm_lanes below,
                               cm_active active) {
  return cm_look_up32(layer->exponentials, layer->exponential_count, below, active);
}

/* Returns the sum of a row's exponentials, in Q19. */
static int32_t sum_of(const cm_tflite_softmax_8_layer *layer, const int8_t *row, int8_t *largest) {
  const cm_region region = {1, layer->length, 0, 1, 1};
  cm_region_max(row, &region, largest);
  const int32_t top = *largest;
  int32_t total = 0;
  CM_FOR_LANES(i, active, layer->length) {
    total +=
        cm_total(cm_round_right(exponential(layer, top - cm_load(row + i, active), active), 12));
  }
  return cm_max(total, 1 << 19);
}

CM_KERNEL void cm_tflite_softmax_8_to_16(const cm_tflite_softmax_8_layer *layer,
                                         const int8_t *input, int16_t *output) {
  const cm_tflite_softmax_8_layer p = *layer;
  for (int32_t row = 0; row < p.rows; row++, input += p.length, output += p.length) {
    int8_t largest;
    const uint32_t total = (uint32_t)sum_of(layer, input, &largest);
    const int32_t zeros = __builtin_clz(total), top = largest;
    const cm_lanes inverse = cm_splat(cm_reciprocal((int32_t)((total << zeros) & INT32_MAX)));
    CM_FOR_LANES(i, active, p.length) {
      const cm_lanes each = exponential(&p, top - cm_load(input + i, active), active);
      const cm_lanes y = cm_round_right(cm_lanes_multiply_up(each, inverse), 27 - zeros);
      cm_store16(output + i, cm_lanes_min(y, cm_splat(0xFFFF)) + INT16_MIN, active);
    }
  }
}

static int32_t times(int32_t a, int32_t b) { return cm_multiply_signed(a, b); }

/* From Q19 to Q26, for x of at least 1. */
static int32_t logarithm(int32_t x) {
  const int32_t middle = 1805811301, zeros = __builtin_clz((uint32_t)x);
  const int32_t other_zeros = __builtin_clz((uint32_t)times(x, ROOT_HALF)) - 1;
  const int32_t mantissa =
      cm_min(cm_shift_left(times(x << (zeros - 1), ROOT_HALF), 1), cm_shift_left(x, other_zeros));
  const int32_t quarter_octaves = cm_max(4 * (12 - zeros) + 1, 4 * (12 - other_zeros) - 1);
  const int32_t mean = (int32_t)(((uint32_t)mantissa + (uint32_t)middle + 1) >> 1);
  const int32_t offset = 2 * (mantissa - middle), square = times(offset, offset);
  const int32_t cubic = times(times(offset, square), 117049297);
  const int32_t inner = 1057819769 + offset + times(square, 127690142);
  const int32_t inverse = cm_reciprocal(times(mean, inner) + times(offset, 638450708));
  const int32_t rest = times(cm_shift_right(times(offset, mantissa) + cubic, 6), inverse);
  return 2 * (times(quarter_octaves * (1 << 23), 1488522236) + rest);
}

CM_KERNEL void cm_tflite_log_softmax(const cm_tflite_softmax_8_layer *layer, const int8_t *input,
                                     int8_t *output) {
  const cm_tflite_softmax_8_layer p = *layer;
  const cm_lanes lowest = cm_splat(-(1 << 30)); /* -16, which is past the output's range */
  for (int32_t row = 0; row < p.rows; row++, input += p.length, output += p.length) {
    int8_t largest;
    const int32_t log_sum = logarithm(sum_of(layer, input, &largest)), top = largest;
    CM_FOR_LANES(i, active, p.length) {
      const cm_lanes below = cm_load(input + i, active) - top;
      const cm_lanes scaled = cm_lanes_scale(below, cm_splat(p.multiplier), cm_splat(p.shift));
      const cm_lanes x = cm_if_negative(below + p.reach, lowest, cm_lanes_max(scaled, lowest));
      const cm_lanes y = 127 - cm_round_right(log_sum - x, 22);
      cm_store(output + i, cm_lanes_clamp(y, INT8_MIN, INT8_MAX), active);
    }
  }
}

/* The scaling by 128 / sqrt(x). */
static cm_scaling inverse_root(int32_t x) {
  cm_scaling scaling = {INT32_MAX, 7, 0, INT8_MIN, INT8_MAX};
  if (x <= 1) return scaling;
  const int32_t pairs = (__builtin_clz((uint32_t)x) - 1) / 2 - 1;
  const int32_t half = cm_shift_right((pairs < 0 ? x >> 2 : x << 2 * pairs) >> 1, 1);
  int32_t root = 1 << 28;
  for (int step = 0; step < 5; step++) {
    const int32_t cube = cm_shift_left(times(times(root, root), root), 6);
    root = cm_shift_left(times(root, 3 << 27) - times(half, cube), 3);
  }
  scaling.multiplier = times(root, ROOT_HALF) << cm_max(pairs - 11, 0);
  scaling.shift += cm_min(pairs - 11, 0);
  return scaling;
}

CM_KERNEL void cm_tflite_l2_norm(const cm_tflite_l2_norm_layer *layer, const int8_t *input,
                                 int8_t *output) {
  const int32_t length = layer->length, zero_point = layer->input_zero_point;
  for (int32_t row = 0; row < layer->rows; row++, input += length, output += length) {
    int64_t squares = 0;
    CM_FOR_LANES(i, active, length) {
      const cm_lanes x = cm_load(input + i, active) - zero_point;
      squares = cm_add_to_total(squares, x * x, active);
    }
    const cm_scaling scaling = inverse_root((int32_t)squares);
    CM_FOR_LANES(i, active, length) {
      const cm_lanes x = cm_load(input + i, active) - zero_point;
      cm_store(output + i, cm_lanes_to_output(x, &scaling), active);
    }
  }
}
