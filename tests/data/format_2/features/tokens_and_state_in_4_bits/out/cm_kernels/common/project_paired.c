/* A recurrent layer's projection on weights that families/fused_sequence.py has paired.
 *
 * The compiler has proved that no doubled sum overflows, and that no gate reaches its limit.
 */
#include "../include/cm_arithmetic.h"
#include "../include/cm_halves.h"

#if !CM_DSP
CM_KERNEL void cm_matvec_paired(const int8_t *matrix, const int16_t *vector, int32_t *sums,
                                int32_t rows, int32_t depth) {
  for (int32_t row = 0; row < rows; row++) {
    uint32_t sum = 0;
    for (int32_t k = 0; k < depth; k++) {
      const int8_t *pair = matrix + (row & ~3) * depth + (k & ~1) * 4 + (row & 2) * 2 + (k & 1) * 2;
      sum += (uint32_t)(vector[k] * (row & 1 ? pair[1] + (pair[0] < 0) : pair[0]));
    }
    sums[row] = (int32_t)sum;
  }
}
#endif

/* The rows and columns that are not in whole fours follow the others, row by row. */
static void add_the_rest(const int8_t *weights, const int16_t *vector, int32_t depth, int32_t *sums,
                         int32_t rows) {
  const int32_t paired_rows = depth < 4 ? 0 : rows & ~3;
  for (int32_t row = depth & 3 ? 0 : paired_rows; row < rows; row++) {
    uint32_t sum = row < paired_rows ? (uint32_t)sums[row] : 0;
    for (int32_t k = row < paired_rows ? depth & ~3 : 0; k < depth; k++) {
      sum += (uint32_t)(vector[k] * *weights++);
    }
    sums[row] = (int32_t)sum;
  }
}

/* To 25 bits. That changes nothing that the compiler wrote, and keeps any other weights from
 * overflowing the gates' arithmetic. */
CM_INLINE int32_t limited(int32_t x) {
#if CM_DSP
  __asm__("ssat %0, #25, %0" : "+r"(x));
  return x;
#else
  return cm_clamp(x, -(1 << 24), (1 << 24) - 1);
#endif
}

CM_INLINE int32_t gate_input(int32_t sum, int32_t multiplier, int32_t shift, int32_t bias) {
  const int32_t scaled =
      shift >= 0 ? cm_add_rounded_product(0, (uint32_t)sum << (shift + 1), multiplier)
                 : cm_round_twice((uint32_t)sum << 1, multiplier, 1u << ~shift) >> -shift;
  return limited(scaled) + bias;
}

/* Four at a time, with the sign of `shift` known where it is inlined. */
CM_INLINE void scale_alike(int32_t *gates, const int32_t *bias, int32_t count, int32_t multiplier,
                           int32_t shift) {
  int32_t *const end = gates + count;
  for (int32_t *const fours_end = gates + (count & ~3); gates != fours_end; gates += 4, bias += 4) {
#define SCALE_TWO(i)                                                                       \
  {                                                                                        \
    const int32_t first = gates[i], second = gates[i + 1], b0 = bias[i], b1 = bias[i + 1]; \
    gates[i] = gate_input(first, multiplier, shift, b0);                                   \
    gates[i + 1] = gate_input(second, multiplier, shift, b1);                              \
  }
    SCALE_TWO(0)
    SCALE_TWO(2)
  }
  for (; gates != end; gates++) *gates = gate_input(*gates, multiplier, shift, *bias++);
}

CM_KERNEL void cm_project_paired(const cm_projection *projection, const int16_t *vector,
                                 int32_t depth, int32_t *gates, int32_t count) {
  const cm_projection from = *projection;
  const int32_t paired = (count & ~3) * (depth & ~3);
  if (paired) cm_matvec_paired(from.weights, vector, gates, count & ~3, depth & ~3);
  if (paired != count * depth) add_the_rest(from.weights + paired, vector, depth, gates, count);
  if (from.per_channel) {
    for (int32_t i = 0; i < count; i++) {
      gates[i] = gate_input(gates[i], from.multiplier[i], from.shift[i], from.bias[i]);
    }
  } else if (from.shift[0] >= 0) {
    scale_alike(gates, from.bias, count, from.multiplier[0], from.shift[0]);
  } else {
    scale_alike(gates, from.bias, count, from.multiplier[0], from.shift[0]);
  }
}
