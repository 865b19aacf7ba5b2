/* The product of two activations, a row at a time. */
#include "../include/cm_kernels.h"
#include "../include/cm_lanes.h"

CM_KERNEL void cm_matmul(const cm_matmul_layer *layer, const int8_t *a, const int8_t *b,
                         int8_t *output, void *scratch) {
  const int32_t columns = layer->columns, depth = layer->depth, room = cm_round_up_to_8(columns);
  const int32_t a_zero_point = layer->a_zero_point;
  int32_t *const sums = scratch, *const bias = sums + room;
  int16_t *const vector = (int16_t *)(bias + room);
  cm_rescale rescale = layer->rescale;
  rescale.bias = bias;
  cm_tile tile = {sums, room, output, columns, 1, columns, 0};

  for (int32_t batch = 0; batch < layer->batches; batch++, b += columns * depth) {
    for (int32_t row = 0; row < layer->rows; row++, a += depth, tile.output += columns) {
      int32_t total = -depth * a_zero_point;
      CM_FOR_LANES(i, active, depth) {
        const cm_lanes x = cm_load(a + i, active);
        total += cm_total(x);
        cm_store16(vector + i, x - a_zero_point, active);
      }
      /* b keeps its zero point, which adds the same to every sum of the row. */
      const cm_lanes correction = cm_splat(-total * layer->b_zero_point);
      CM_FOR_LANES(i, active, columns) { cm_store32(bias + i, correction, active); }
      cm_matvec(b, vector, sums, columns, depth);
      rescale.run(&rescale, &tile);
    }
  }
}
