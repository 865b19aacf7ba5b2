/* The product of two activations on Helium: some columns are packed as weights are, and then every
 * row goes through the pipelined matrix product. */
#include <stddef.h>

#include "../include/cm_finishing.h"
#include "../include/cm_kernels.h"
#include "../include/cm_whole_lanes.h"

/* The sum of `depth` bytes. Unless `to` is NULL, each sixteen go there too, `step` bytes apart and
 * the last padded with zeros. */
CM_INLINE int32_t sum_and_copy(const int8_t *from, int32_t depth, int8_t *to, int32_t step) {
  int32_t sum = 0;
#if CM_HELIUM
  do {
    const int8x16_t run = vldrbq_z_s8(from, vctp8q((uint32_t)depth));
    sum = vaddvaq_s8(sum, run);
    if (step) vstrbq_s8(to, run), to += step;
    from += 16;
  } while ((depth -= 16) > 0);
#else
  for (int32_t k = 0; k < (depth + 15) / 16 * 16; k++) {
    const int8_t value = k < depth ? from[k] : 0;
    sum += value;
    if (step) to[k / 16 * step + k % 16] = value;
  }
#endif
  return sum;
}

/* A column's bias takes a's zero point out of its sums. */
static void pack_columns(const cm_pipelined_matmul_layer *layer, const int8_t *b, int32_t columns,
                         int8_t *packed) {
  const int32_t depth = layer->depth, pair_bytes = 8 + 2 * layer->padded_depth;
  const int32_t a_zero_point = layer->a_zero_point, centre = depth * layer->b_zero_point;
  for (uint32_t column = 0; column < (uint32_t)columns; column++, b += depth) {
    const uint32_t place = (uint32_t)cm_place_in_unit((int32_t)column);
    int8_t *const pair = packed + (int32_t)(place / 2) * pair_bytes;
    const int32_t sum = sum_and_copy(b, depth, pair + 8 + place % 2 * 16, 32);
    ((int32_t *)pair)[place % 2] = (centre - sum) * a_zero_point;
  }
}

/* And this takes out b's, which adds the same to every sum of a row. */
CM_INLINE void centre_rows(const cm_pipelined_matmul_layer *layer, const cm_triples *tile,
                           const int8_t *a) {
  const int32_t depth = layer->depth, factor = -layer->b_zero_point;
  const int32_t rows = tile->pixels, channels = tile->channels;
  cm_lanes *sums = (cm_lanes *)tile->sums;
  for (int32_t row = 0; row < rows; row++, a += depth) {
    const cm_lanes correction = cm_splat(sum_and_copy(a, depth, NULL, 0) * factor);
    for (int32_t left = channels; left > 0; left -= 2 * CM_LANE_COUNT, sums += 2) {
      sums[0] = cm_wrapping_add(sums[0], correction);
      sums[1] = cm_wrapping_add(sums[1], correction);
    }
  }
}

CM_KERNEL void cm_matmul_pipelined(const cm_pipelined_matmul_layer *layer, const int8_t *a,
                                   const int8_t *b, int8_t *output, void *scratch) {
  const int32_t depth = layer->depth, padded = layer->padded_depth, columns = layer->columns;
  int32_t *const offsets = (int32_t *)scratch + layer->tile_rows * layer->tile_columns;
  int8_t *const packed = (int8_t *)(offsets + layer->tile_rows + 3);
  int8_t *const staged = (int8_t *)scratch + layer->staged_offset;
  int8_t *const result = (int8_t *)scratch + layer->result_offset;
  cm_triples tile = {staged, 0, offsets, padded, 0, packed, scratch};

  for (int32_t batch = 0; batch < layer->batches; batch++, a += layer->rows * depth) {
    for (int32_t first = 0; first < columns; first += layer->tile_columns) {
      const int32_t count = cm_min(layer->tile_columns, columns - first);
      pack_columns(layer, b + (batch * columns + first) * depth, count, packed);
      tile.channels = cm_round_up_to_8(count);
      for (int32_t row = 0; row < layer->rows; row += tile.pixels) {
        const int32_t rows = cm_min(layer->tile_rows, layer->rows - row);
        if (rows != tile.pixels) {
          tile.pixels = rows;
          cm_list_offsets(offsets, rows, 0, padded);
          offsets[rows] = offsets[rows + 1] = 0;
        }
        if (padded == depth) {
          tile.base = a + row * depth;
        } else {
          const cm_block block = {1, rows, depth, 0, depth, 0, padded};
          cm_copy_block(staged, a + row * depth, &block);
        }
        layer->multiply(&tile);
        if (layer->b_zero_point) centre_rows(layer, &tile, a + row * depth);
        int8_t *const to = output + (batch * layer->rows + row) * columns + first;
        if (count == tile.channels) {
          cm_finish_sums(layer->finish_triples, &layer->finish, &tile, 0, to, columns);
        } else {
          const cm_block block = {1, rows, count, 0, tile.channels, 0, columns};
          cm_finish_sums(layer->finish_triples, &layer->finish, &tile, 0, result, tile.channels);
          cm_copy_block(to, result, &block);
        }
      }
    }
  }
}
