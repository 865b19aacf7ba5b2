/* The product of two activations, two rows by two columns, from operands that are widened once.
 *
 * Widening takes the zero points away, and interleaves the two of a pair word by word.
 */
#include "../include/cm_arithmetic.h"
#include "../include/cm_halves.h"
#include "../include/cm_kernels.h"

CM_INLINE void widen_four(uint32_t *to, uint32_t first, uint32_t second, uint32_t offsets) {
  to[0] = cm_halves_add_even(offsets, first), to[1] = cm_halves_add_even(offsets, second);
  to[2] = cm_halves_add_odd(offsets, first), to[3] = cm_halves_add_odd(offsets, second);
}

/* To the padded depth, with zeros. */
static void widen_pair(uint32_t *to, const int8_t *first, const int8_t *second, int32_t depth,
                       int32_t zero_point) {
  const uint32_t offsets = (uint16_t)-zero_point * 0x10001u;
  uint32_t *const end = to + ((depth + 7) & ~7);
  for (uint32_t *const words_end = to + (depth & ~3); to != words_end; to += 4) {
    widen_four(to, cm_four_bytes(first), cm_four_bytes(second), offsets);
    first += 4, second += 4;
  }
  for (int32_t left = depth & 3; to != end; to += 4, left = 0) {
    uint32_t upper = (uint8_t)zero_point * 0x01010101u, lower = upper;
    while (left--)
      upper = upper << 8 | (uint8_t)first[left], lower = lower << 8 | (uint8_t)second[left];
    widen_four(to, upper, lower, offsets);
  }
}

/* In assembly, since compilers break up the runs of loads that an M4 needs. At -O0, GCC 15 cannot
 * spare its ten registers. */
CM_INLINE void add_eight_deep(uint32_t *sums, const uint32_t *a, const uint32_t *b) {
#if CM_DSP && defined(__OPTIMIZE__)
#define TWO_DEEP(at)                                                        \
  "ldr %4, [%8, #" at "]\n\tldr %6, [%9, #" at "]\n\tldr %5, [%8, #4 + " at \
  "]\n\t"                                                                   \
  "ldr %7, [%9, #4 + " at                                                   \
  "]\n\tsmlad %0, %4, %6, %0\n\tsmlad %1, %5, %6, %1\n\t"                   \
  "smlad %2, %4, %7, %2\n\tsmlad %3, %5, %7, %3\n\t"
  uint32_t a0, a1, b0, b1;
  __asm__(TWO_DEEP("0") TWO_DEEP("8") TWO_DEEP("16") TWO_DEEP("24")
          : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3]), "=&r"(a0), "=&r"(a1),
            "=&r"(b0), "=&r"(b1)
          : "r"(a), "r"(b)
          : "memory");
#else
  for (int32_t k = 0; k < 8; k += 2) {
    for (int32_t i = 0; i < 4; i++)
      sums[i] = cm_add_half_products(sums[i], a[k + i % 2], b[k + i / 2]);
  }
#endif
}

CM_INLINE int8_t rescaled(uint32_t sum, int32_t multiplier, uint32_t rounding, int32_t shift) {
  return (int8_t)cm_saturated_half(cm_round_twice(sum << 1, multiplier, rounding) >> shift);
}

/* One pair of rows by `columns`. A row that is alone is its own partner. */
static __attribute__((noinline)) void multiply(const cm_matmul_fused_layer *layer,
                                               const uint32_t *rows, const uint32_t *b,
                                               int32_t columns, int8_t *upper, int8_t *lower) {
  const uint32_t *const end = rows + cm_round_up_to_8(layer->depth);
  for (;; upper += 2, lower += 2) {
    uint32_t sums[4] = {0, 0, 0, 0};
    const uint32_t *a = rows;
    do {
      add_eight_deep(sums, a, b);
      a += 8, b += 8;
    } while (a != end);
    const int32_t multiplier = layer->multiplier, shift = layer->shift;
    const uint32_t rounding = (uint32_t)layer->offset << shift;
    upper[0] = rescaled(sums[0], multiplier, rounding, shift);
    lower[0] = rescaled(sums[1], multiplier, rounding, shift);
    if (columns == 1) return;
    upper[1] = rescaled(sums[2], multiplier, rounding, shift);
    lower[1] = rescaled(sums[3], multiplier, rounding, shift);
    if ((columns -= 2) == 0) return;
  }
}

CM_KERNEL void cm_matmul_fused(const cm_matmul_fused_layer *layer, const int8_t *a, const int8_t *b,
                               int8_t *output, void *scratch) {
  const int32_t rows = layer->rows, columns = layer->columns, depth = layer->depth;
  const int32_t pair_words = cm_round_up_to_8(depth);
  uint32_t *const two_rows = scratch, *const tile = two_rows + pair_words;
  const cm_pixels all = {output, columns, layer->batches * rows, columns};
  for (int32_t batch = 0; batch < layer->batches; batch++) {
    for (int32_t first = 0; first < columns; first += layer->tile_columns) {
      const int32_t count = cm_min(layer->tile_columns, columns - first);
      for (int32_t i = 0; i < count; i += 2) {
        const int8_t *const column = b + (first + i) * depth;
        widen_pair(tile + i / 2 * pair_words, column, column + (i + 1 < count) * depth, depth,
                   layer->b_zero_point);
      }
      for (int32_t row = 0; row < rows; row += 2) {
        const int32_t next = row + (row + 1 < rows);
        widen_pair(two_rows, a + row * depth, a + next * depth, depth, layer->a_zero_point);
        multiply(layer, two_rows, tile, count, output + row * columns + first,
                 output + next * columns + first);
      }
    }
    a += rows * depth, b += columns * depth, output += rows * columns;
  }
  if (layer->clamps) cm_clamp_pixels(&all, layer->min, layer->max);
}
